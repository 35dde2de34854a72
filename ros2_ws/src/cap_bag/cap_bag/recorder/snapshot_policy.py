"""Selection of the fault events that get a snapshot. An operator's ordinary stop gets none."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np

from cap_bag.recorder.snapshot_trigger import CONTROLLER_TIMEOUT_S, SnapshotTrigger
from cap_core.diagnostics import DiagnosticStatus
from cap_core.messages import ControllerState, ControlRecord, SafetyCondition
from cap_core.robot.observation import COMMAND, GRAVITY
from cap_core.utils.rotation import compute_tilt_rad

EMERGENCY_WINDOW_NS = 3 * 10**9
"""An operator's damping is an emergency stop if it follows a motion command or a tilt within this time."""
MAX_ORDINARY_TILT_RAD = 0.3
MAX_HEADING_HOLD_RAD_S = 0.1
"""The controller commands small yaw rates by itself, to hold the heading of a standing robot."""
OPERATOR_CAUSES = ("requested on the remote", "requested over ROS")
"""The values of `last_trip` on `/diagnostics` after an operator's damping."""
CAUSE_TIMEOUT_NS = 2 * 10**9
"""A damping whose cause is not reported within this time counts as a fault."""


class SnapshotEvent(NamedTuple):
    """A fault event to save. `name` is public: it ends the name of the snapshot's directory."""

    time_ns: int
    name: str


class SnapshotPolicy:
    """Each method takes the log time `now_ns`, and returns the event that now requires a snapshot, if any.

    Attributes:
        undecided_event: A damping of a stationary robot. Its cause arrives later, on `/diagnostics`.
    """

    def __init__(self) -> None:
        self.undecided_event: SnapshotEvent | None = None
        self._trigger = SnapshotTrigger()
        self._last_record: ControlRecord | None = None
        self._last_record_ns = 0
        self._last_motion_ns = -math.inf

    def on_control_record(self, now_ns: int, record: ControlRecord) -> SnapshotEvent | None:
        """Process a message from `/cap/control`."""
        was_moving, name = self._trigger.is_moving, self._trigger.update(record)
        if (was_moving or self._trigger.is_moving) and self._is_in_motion(record):
            self._last_motion_ns = now_ns
        self._last_record, self._last_record_ns = record, now_ns
        if name is None:
            return None
        event = SnapshotEvent(now_ns, name)
        if self._trigger.is_moving:
            if record.stop_reason is SafetyCondition.REQUEST:
                return None
            self._last_motion_ns = now_ns  # A damping that follows extends the snapshot of this forced stand.
            return event
        if now_ns - self._last_motion_ns <= EMERGENCY_WINDOW_NS:
            return event
        previous_event, self.undecided_event = self.undecided_event, event
        return previous_event

    def on_diagnostics(self, now_ns: int, statuses: Sequence[DiagnosticStatus]) -> SnapshotEvent | None:
        """Decide on `undecided_event` if `statuses` report its cause."""
        for status in statuses:
            event, age_s = self.undecided_event, status.values.get("last_trip_age_s")
            if (
                event
                and isinstance(age_s, float)
                and abs((now_ns - event.time_ns) / 1e9 - age_s) < CONTROLLER_TIMEOUT_S
            ):
                self.undecided_event = None
                return None if status.values.get("last_trip") in OPERATOR_CAUSES else event
        return None

    def on_timer(self, now_ns: int) -> SnapshotEvent | None:
        """Check the timeouts of the controller and of `undecided_event`."""
        if self._trigger.is_moving and now_ns - self._last_record_ns > 1e9 * CONTROLLER_TIMEOUT_S:
            self._trigger.is_moving = False
            return SnapshotEvent(now_ns, "controller-quiet")
        if self.undecided_event and now_ns - self.undecided_event.time_ns >= CAUSE_TIMEOUT_NS:
            event, self.undecided_event = self.undecided_event, None
            return event
        return None

    def on_shutdown(self, now_ns: int) -> SnapshotEvent | None:
        """A shutdown damps a robot that stands or walks. A crashed node may have caused it, so it counts as a fault."""
        return SnapshotEvent(now_ns, "launch-ended") if self._trigger.is_moving else self.undecided_event

    def _is_in_motion(self, record: ControlRecord) -> bool:
        """Return whether `record` has a velocity command, a stand-up motion or a large tilt."""
        vx_m_s, vy_m_s, yaw_rate_rad_s = record.proprio[COMMAND].tolist()
        is_standing_up = record.state is ControllerState.STANDING_UP and not (
            self._last_record and np.array_equal(record.target_rad, self._last_record.target_rad)
        )
        is_tilted = compute_tilt_rad(record.proprio[GRAVITY].tolist()) > MAX_ORDINARY_TILT_RAD
        return bool(vx_m_s or vy_m_s or abs(yaw_rate_rad_s) > MAX_HEADING_HOLD_RAD_S or is_standing_up or is_tilted)
