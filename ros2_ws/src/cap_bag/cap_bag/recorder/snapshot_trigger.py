"""Detection of fault events: a moving robot is damped or forced to stand."""

from __future__ import annotations

from cap_core.messages import ControllerState, ControlRecord, SafetyCondition

CONTROLLER_TIMEOUT_S = 0.5
"""A controller that publishes no record for this long is considered stopped."""


class SnapshotTrigger:
    """Detects fault events in a sequence of control records."""

    def __init__(self) -> None:
        self.is_moving = False
        """Whether the robot was standing up or walking in the last record."""
        self._stop_reason = SafetyCondition.NONE

    def update(self, record: ControlRecord) -> str | None:
        """Return `damping` or `stand-CONDITION` if a fault event starts with `record`. These names are public."""
        was_moving, previous_stop_reason = self.is_moving, self._stop_reason
        self.is_moving, self._stop_reason = record.state >= ControllerState.STANDING_UP, record.stop_reason
        if was_moving and not self.is_moving:
            return "damping"
        if record.stop_reason not in (SafetyCondition.NONE, previous_stop_reason):
            return f"stand-{record.stop_reason.name.lower()}"
        return None
