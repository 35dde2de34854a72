"""Stop signals, loop timing, per-role locks and the environment of the stack's processes."""

from __future__ import annotations

import os
import signal
import socket
import time
from pathlib import Path
from typing import Mapping

from cap_core.errors import CapError

LAUNCHER_VARIABLE = "CAP_LAUNCHER"
"""The environment variable with the PID of the launch process, which a node must not outlive."""
DISCOVERY_VARIABLE = "CAP_DISCOVERY"
"""If this environment variable is `network`, the user's environment decides the range of ROS discovery."""


class StopSignal:
    """Sets `requested` on SIGINT, SIGTERM, SIGHUP or SIGQUIT, so that a loop can exit at a safe point.

    With `honor_nohup`, SIGHUP stays ignored if it already is.
    """

    def __init__(self, honor_nohup: bool = False) -> None:
        self.requested = False
        self.exit_code = 0
        """128 plus the signal number, as a shell reports it. It is 0 until a signal arrives."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if not (honor_nohup and number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN):
                signal.signal(number, self._handle_signal)

    def _handle_signal(self, number: int, _frame: object) -> None:
        self.requested, self.exit_code = True, 128 + number


class LoopRate:
    """Runs a loop at multiples of `period_s` plus `phase_s` on the monotonic clock, so processes stay synchronized.

    A late loop catches up by at most `max_backlog_s` plus one period. Older deadlines are skipped.
    """

    def __init__(self, period_s: float, phase_s: float = 0.0, max_backlog_s: float = 0.0) -> None:
        self._period_s, self._phase_s, self._max_backlog_s = period_s, phase_s, max_backlog_s
        self._cycle = self._compute_cycle(time.monotonic())

    def wait(self) -> None:
        """Sleep until the next deadline."""
        now_s = time.monotonic()
        self._cycle = max(self._cycle + 1, self._compute_cycle(now_s - self._max_backlog_s))
        remaining_s = self._cycle * self._period_s + self._phase_s - now_s
        if remaining_s > 0:
            time.sleep(remaining_s)

    def _compute_cycle(self, time_s: float) -> int:
        return int((time_s - self._phase_s) // self._period_s)


def acquire_role_lock(role: str, dds_domain: int) -> socket.socket:
    """Become this computer's only `role` on `dds_domain`, for as long as the returned socket is open.

    The kernel frees an abstract socket name when its owner dies, so a killed process leaves no stale lock.

    Raises:
        CapError: Another process holds the lock.
    """
    lock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        lock.bind(f"\0{_format_lock_name(role, dds_domain)}")
    except OSError:
        lock.close()
        raise CapError(
            f"Another {role} already runs on DDS domain {dds_domain} of this computer. Stop that launch first."
        ) from None
    return lock


def is_role_locked(role: str, dds_domain: int) -> bool:
    """Return whether a process holds the lock. This never binds it, so it cannot make `acquire_role_lock` fail."""
    return f" @{_format_lock_name(role, dds_domain)}\n".encode() in Path("/proc/net/unix").read_bytes()


def _format_lock_name(role: str, dds_domain: int) -> str:
    return f"cap {role} {dds_domain}"


def is_orphan() -> bool:
    """Return whether the launch process that started this process has died."""
    return int(os.environ.get(LAUNCHER_VARIABLE, os.getppid())) != os.getppid()


def get_localhost_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that restrict ROS discovery to localhost, for the `ROS_DISTRO` in `environment`."""
    if environment.get("ROS_DISTRO") in ("foxy", "galactic", "humble"):
        return {"ROS_LOCALHOST_ONLY": "1"}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
