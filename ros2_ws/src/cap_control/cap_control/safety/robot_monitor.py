"""Evaluates the guards on the robot's DDS topics. The motor link acts on the results, and `cap doctor` reports them.

To add a guard on the robot state, append a `Diagnostic` in `RobotMonitor.evaluate_guards`. The docstring of
`cap_control.safety` lists the other steps.
"""

from __future__ import annotations

import math

from cap_control.motor_link.state_subscriber import StateSubscriber
from cap_control.safety.arming_check import ArmingCheck
from cap_control.safety.motor_guards import MotorGuards
from cap_control.safety.responses import Diagnostic, Response
from cap_core.messages import SafetyCondition
from cap_core.robot import g1
from cap_core.utils.rotation import compute_tilt_rad

MAX_TILT_RAD = 1.0
"""Unitree's default, and the paper's threshold for a fall."""
MOTOR_CHECK_PERIOD_S = 0.019
"""The motor guards run in the first link cycle after this period, which is every 20 ms."""
REMOTE_TIMEOUT_S = 1.0
BATTERY_WARN_PERCENT, BATTERY_STAND_PERCENT = 20, 10
"""The first is Unitree's limit. The charge between the two is for walking back to the gantry."""
BATTERY_TIMEOUT_S = 5.0
WARNING_HOLD_S = 5.0
"""How long a transient fault remains reported."""

_REMOTE_TIMEOUT = Diagnostic(
    SafetyCondition.REMOTE, Response.STAND, "the remote has no signal", "Switch it on, or move closer to the robot."
)
_CORRUPT_STATE = Diagnostic(SafetyCondition.STATE, Response.WARN, "some robot states are corrupt", "Check the cable.")
_FOREIGN_STATE_PUBLISHER = Diagnostic(
    SafetyCondition.RIVAL,
    Response.WARN,
    "two programs write rt/lowstate",
    "Stop the simulator or the bag on the robot's domain.",
)
_BATTERY_TIMEOUT = Diagnostic(
    SafetyCondition.BATTERY, Response.WARN, "the battery's charge is unknown", "Check the battery's LEDs."
)


class RobotMonitor:
    """Turns the messages from the robot into diagnostics.

    Args:
        mode_machines: The G1 variants that the bundle supports.
        max_state_gap_s: A longer interval between two states causes a warning.
    """

    def __init__(self, mode_machines: tuple[int, ...], max_state_gap_s: float) -> None:
        self.state_subscriber = StateSubscriber()
        self.arming_check = ArmingCheck()
        self.motor_guards = MotorGuards()
        self.battery: tuple[float, int] | None = None
        """The receive time in s and the charge in percent of the latest battery message."""
        self._variants = {mode_machine: g1.get_variant(mode_machine) for mode_machine in mode_machines}
        self._max_state_gap_s = max_state_gap_s
        self._remote_received_s = self._last_gap_s = self._motors_checked_s = -math.inf
        self._motor_diagnostics: list[Diagnostic] = []

    @property
    def is_tilted(self) -> bool:
        """Whether the tilt of the pelvis exceeds `MAX_TILT_RAD`."""
        return compute_tilt_rad(self.state_subscriber.state.gravity) > MAX_TILT_RAD

    def on_state(self, now_s: float, payload: bytes, writer_id: int) -> bool:
        """Process a message from `rt/lowstate`. Returns True if it was accepted as the latest state."""
        previous_s = self.state_subscriber.received_s
        if not self.state_subscriber.on_message(now_s, payload, writer_id):
            return False
        if previous_s == -math.inf or any(self.state_subscriber.state.remote.data):
            self._remote_received_s = now_s
        if previous_s > -math.inf and now_s - previous_s > self._max_state_gap_s:
            self._last_gap_s = now_s
        return True

    def evaluate_guards(self, now_s: float) -> list[Diagnostic]:
        """Return the active faults.

        Call this at 50 Hz or more, because the motor guards measure how long a fault lasts. The motor link calls it in
        every 2 ms cycle, so a guard must not block.
        """
        subscriber, state = self.state_subscriber, self.state_subscriber.state
        if subscriber.received_s == -math.inf:
            return []
        variant, elapsed_s = self._variants.get(state.mode_machine), subscriber.received_s - self._motors_checked_s
        if variant and elapsed_s > MOTOR_CHECK_PERIOD_S:
            self._motor_diagnostics = self.motor_guards.update(state, variant, elapsed_s)
            self._motors_checked_s = subscriber.received_s
        diagnostics = list(self._motor_diagnostics)
        if subscriber.received_s - self._remote_received_s > REMOTE_TIMEOUT_S:
            diagnostics.append(_REMOTE_TIMEOUT)
        if now_s - subscriber.corrupt_received_s < WARNING_HOLD_S:
            diagnostics.append(_CORRUPT_STATE)
        elif now_s - self._last_gap_s < WARNING_HOLD_S:
            cause = f"the robot state paused for over {1000 * self._max_state_gap_s:.0f} ms"
            remedy = "Check the cable, and this computer's load."
            diagnostics.append(Diagnostic(SafetyCondition.STATE, Response.WARN, cause, remedy))
        if now_s - subscriber.foreign_received_s < WARNING_HOLD_S:
            diagnostics.append(_FOREIGN_STATE_PUBLISHER)
        if battery_fault := self._check_battery(now_s):
            diagnostics.append(battery_fault)
        if foreign_publisher := self.arming_check.check_foreign_publisher(now_s):
            diagnostics.append(foreign_publisher)
        return diagnostics

    def get_metrics(self) -> dict[str, float]:
        """Return the monitored values under their keys on `/diagnostics`."""
        state = self.state_subscriber.state
        return {
            "damaged_states": self.state_subscriber.corrupt_count,
            "hottest_casing_c": int(state.casing_c.max()),
            "hottest_winding_c": int(state.winding_c.max()),
            **({"battery_percent": self.battery[1]} if self.battery else {}),
        }

    def check_variant(self) -> str | None:
        """Return None if the bundle supports the robot's `mode_machine`, and otherwise the cause and the remedy."""
        if self.state_subscriber.state.mode_machine in self._variants:
            return None
        return (
            f"the robot reports mode_machine {self.state_subscriber.state.mode_machine}, and the bundle supports "
            f"{list(self._variants)}. Use a bundle trained for this robot."
        )

    def check_arming(self, now_s: float, diagnostics: list[Diagnostic]) -> str | None:
        """Return None if the robot may be armed, and otherwise the first cause and its remedy."""
        blocking_faults = (
            str(diagnostic)
            for diagnostic in diagnostics
            if diagnostic.response >= Response.STAND or diagnostic is _FOREIGN_STATE_PUBLISHER
        )
        return (
            self.check_variant()
            or ("the robot is not upright. Suspend it." if self.is_tilted else None)
            or self.arming_check.check_exclusive_control(now_s, self.state_subscriber.first_received_s)
            or next(blocking_faults, None)
        )

    def _check_battery(self, now_s: float) -> Diagnostic | None:
        received_s, percent = self.battery or (self.state_subscriber.first_received_s, 100)
        if percent <= BATTERY_WARN_PERCENT:
            response = Response.STAND if percent <= BATTERY_STAND_PERCENT else Response.WARN
            remedy = "Suspend the robot, and replace the battery."
            return Diagnostic(SafetyCondition.BATTERY, response, f"the battery is at {percent}%", remedy)
        if now_s - received_s > BATTERY_TIMEOUT_S:
            return _BATTERY_TIMEOUT
        return None
