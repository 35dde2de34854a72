"""Checks that no other program commands the motors."""

from __future__ import annotations

import math
from collections import deque

from cap_control.safety.responses import Diagnostic, Response
from cap_core.messages import SafetyCondition
from cap_core.unitree import remote
from cap_core.unitree.remote import Remote

MIN_IDLE_S = 1.0
"""`rt/lowcmd` must be observed without a foreign command for this long before arming."""
FACTORY_MODE_TIMEOUT_S = 1.5
"""Age at which a response of the motion switcher expires."""
FOREIGN_COMMAND_COUNT, FOREIGN_COMMAND_WINDOW_S = 3, 0.1
"""This many commands within the window indicate another controller. The link's next cycle overwrites a single one."""


class ArmingCheck:
    """Tracks whether the factory controller, the firmware's diagnostic pose or another process commands the motors."""

    def __init__(self) -> None:
        self._foreign_command_times_s = deque([-math.inf] * FOREIGN_COMMAND_COUNT, FOREIGN_COMMAND_COUNT)
        self._factory_mode: tuple[float, int, str] | None = None
        self.is_diagnostic_pose_active = False
        """True from L2+A until L2+B. The firmware does not report this mode, so it is inferred from the remote."""

    def on_remote(self, remote_state: Remote) -> None:
        """Record the chords that start and end the firmware's diagnostic pose."""
        if remote_state.is_held(remote.FACTORY_STOP):
            self.is_diagnostic_pose_active = False
        elif remote_state.is_held(remote.FACTORY_DIAGNOSTIC_POSE):
            self.is_diagnostic_pose_active = True

    def on_foreign_command(self, now_s: float) -> None:
        """Record a message on `rt/lowcmd` from another process."""
        self._foreign_command_times_s.append(now_s)

    def on_factory_mode(self, now_s: float, code: int, name: str) -> None:
        """Record the motion switcher's response to CheckMode. `name` is empty once the controller is released."""
        self._factory_mode = (now_s, code, name)

    def check_foreign_publisher(self, now_s: float) -> Diagnostic | None:
        """Return a diagnostic if another process has published `rt/lowcmd` within `MIN_IDLE_S`."""
        times_s = self._foreign_command_times_s
        if now_s - times_s[-1] >= MIN_IDLE_S:
            return None
        response = Response.DAMP if times_s[-1] - times_s[0] <= FOREIGN_COMMAND_WINDOW_S else Response.WARN
        return Diagnostic(SafetyCondition.RIVAL, response, "another program is writing rt/lowcmd", "Stop it.")

    def check_factory_controller(self, now_s: float) -> str | None:
        """Return None if the factory controller is known to be released, and otherwise the cause and the remedy."""
        if self._factory_mode is None or now_s - self._factory_mode[0] > FACTORY_MODE_TIMEOUT_S:
            return "the robot's motion switcher has not responded yet. Try again in a second."
        _, code, name = self._factory_mode
        if code != 0:
            return (
                f"the motion switcher failed with code {code}, so the factory controller may still be running. "
                "Restart the robot if this persists."
            )
        if name:
            return (
                f"the factory controller ('{name}') is running. Suspend the robot, "
                f"{remote.FACTORY_STOP_INSTRUCTION}, then hold L2+R2."
            )
        return None

    def check_exclusive_control(self, now_s: float, first_state_s: float) -> str | None:
        """Return None if no other program can be commanding the motors, and otherwise the cause and the remedy."""
        if error := self.check_factory_controller(now_s) or self.check_foreign_publisher(now_s):
            return str(error)
        if self.is_diagnostic_pose_active:
            return "L2+A makes the firmware hold its diagnostic pose. Suspend the robot, and press L2+B."
        if now_s - first_state_s < MIN_IDLE_S:
            return f"the link has monitored rt/lowcmd for less than {MIN_IDLE_S:g} s. Try again in a second."
        return None
