"""Latches a forced stand until its cause has cleared and the operator resumes."""

from __future__ import annotations

from cap_control.safety.responses import Diagnostic, Response
from cap_core.messages import SafetyCondition
from cap_core.utils.log_events import LogEventQueue

STOP_REQUEST = Diagnostic(
    SafetyCondition.REQUEST, Response.STAND, "a stop was requested over ROS", "Check why it was requested."
)


class VelocityLimiter:
    """While `stop_reason` is set, the policy keeps balancing with a zero velocity command."""

    def __init__(self, log_events: LogEventQueue) -> None:
        self.stop_reason: Diagnostic | None = None
        """The latched cause of the stand."""
        self.active_fault: Diagnostic | None = None
        """A cause that is currently present, and prevents resuming."""
        self._log_events = log_events

    def latch_stop(self, reason: Diagnostic) -> None:
        """Force a stand. Any other reason replaces a latched BLIND, because the operator can override BLIND."""
        if self.stop_reason is None or (
            self.stop_reason.condition is SafetyCondition.BLIND and reason.condition is not SafetyCondition.BLIND
        ):
            self.stop_reason = reason
            self._log_events.warn(f"Standing: {reason} Then press A to resume.")

    def update(self, robot_fault: Diagnostic | None, depth_fault: Diagnostic | None, blind_override: bool) -> None:
        """Process one control step's faults. `blind_override` is True while the operator holds R1."""
        previous_fault, self.active_fault = self.active_fault, robot_fault or (None if blind_override else depth_fault)
        if self.active_fault:
            self.latch_stop(self.active_fault)
        elif self.stop_reason and self.stop_reason.condition is SafetyCondition.BLIND and blind_override:
            self.stop_reason = None
            self._log_events.info("Resuming. The blindness guard is overridden while R1 is held.")
        elif self.stop_reason and previous_fault:
            self._log_events.info("The fault has cleared. Center the sticks, and press A to resume.")

    def try_resume(self) -> None:
        """Clear the latch on the operator's request, unless a fault is still active."""
        self.stop_reason = self.active_fault
        if self.stop_reason:
            self._log_events.warn(f"Not resuming: {self.stop_reason}")
        else:
            self._log_events.info("Resuming. The remote has control.")
