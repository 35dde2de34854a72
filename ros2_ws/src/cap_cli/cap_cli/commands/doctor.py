"""`cap doctor`."""

from __future__ import annotations

from dataclasses import dataclass

from cap_bringup.options import StackOptions
from cap_bringup.preflight.doctor import run_preflight_checks
from cap_core.diagnostics import Level
from cap_core.utils.cli import Command, CommandResult

_STATUS_KEYS = {Level.OK: "ok", Level.WARN: "warn", Level.ERROR: "fail", Level.STALE: "skipped"}


@dataclass(frozen=True)
class DoctorCommand(Command, StackOptions):
    """Check the computer, the robot and the camera, without sending motor commands.

    Pass the same options as to your launch. With --sim it checks a simulation that is already running.
    """

    def run(self) -> CommandResult:
        """Run the preflight checks. The exit code is 1 if any check fails."""
        statuses = run_preflight_checks(self)
        failure_count = sum(status.level is Level.ERROR for status in statuses)
        checks = [
            {"name": name, "status": _STATUS_KEYS[level], "message": message, "values": dict(values)}
            for name, level, message, values in statuses
        ]
        lines = ["{status:<9}{name:<20}{message}".format(**check) for check in checks]
        lines.append(f"{failure_count} of {len(checks)} checks failed." if failure_count else "No check failed.")
        return CommandResult({"ok": not failure_count, "checks": checks}, "\n".join(lines), int(failure_count > 0))
