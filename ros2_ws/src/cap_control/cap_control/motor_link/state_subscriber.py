"""Validates the messages on `rt/lowstate`: a state must be intact, new, and from a single publisher."""

from __future__ import annotations

import math

from cap_core.unitree.serialization import DecodeError, LowState

WRITER_SWITCH_TIMEOUT_S = 1.0
"""Another publisher is accepted only after this long without a valid state. Any link has disarmed by then."""
NON_FINITE_ERROR = "values that are not finite"


class StateSubscriber:
    """Keeps the latest valid state. It contains the remote's buttons, so a second publisher's states are rejected."""

    def __init__(self) -> None:
        self.state = LowState()
        self.snapshot = self.state.get_snapshot()
        self.first_received_s = math.inf
        """When the first valid state from the current publisher arrived."""
        self.received_s = self.corrupt_received_s = self.foreign_received_s = -math.inf
        """When the latest valid state, the latest corrupt one, and the latest from another publisher arrived."""
        self.corrupt_count = 0
        self.error: str | None = None
        """Why the latest message was invalid."""
        self._writer_id: int | None = None
        self._tick_ms = -1

    def on_message(self, now_s: float, payload: bytes, writer_id: int) -> bool:
        """Validate a message. Returns True if it was accepted as the latest state."""
        if writer_id != self._writer_id and now_s - self.received_s < WRITER_SWITCH_TIMEOUT_S:
            self.foreign_received_s = now_s
            return False
        self.error = self._decode_and_validate(payload)
        if self.error:
            self.state.restore_snapshot(self.snapshot)
            self.corrupt_count, self.corrupt_received_s = self.corrupt_count + 1, now_s
            return False
        if self.state.tick_ms == self._tick_ms:  # A real G1 repeats some states, so they do not count as corrupt.
            self.state.restore_snapshot(self.snapshot)
            self.error = "a tick that does not advance"
            return False
        if writer_id != self._writer_id:
            self._writer_id, self.first_received_s = writer_id, now_s
        self._tick_ms, self.received_s, self.snapshot = int(self.state.tick_ms), now_s, self.state.get_snapshot()
        return True

    def describe_missing_state(self, interface: str, dds_domain: int) -> str:
        """Return why there is no valid state, with the remedy."""
        topic = f"rt/lowstate (interface {interface}, DDS domain {dds_domain})"
        if self.error is None:
            return f"No robot state on {topic}. Switch the robot on, and check the cable and `interface`."
        return (
            f"The state on {topic} is invalid: {self.error}. Check that a G1 is sending it, and that no simulator "
            "uses the same domain."
        )

    def _decode_and_validate(self, payload: bytes) -> str | None:
        """Decode `payload` into `self.state`. Returns the error, or None if the state is valid."""
        state = self.state
        try:
            state.decode(payload)
        except DecodeError as error:
            return str(error)
        if not math.isfinite(sum(sum(values.tolist()) for values in (state.q_rad, state.dq_rad_s, state.gyro_rad_s))):
            return NON_FINITE_ERROR
        quat_norm = math.hypot(*state.quat_wxyz.tolist())
        if not math.isfinite(quat_norm):
            return NON_FINITE_ERROR
        return None if abs(quat_norm - 1) < 0.1 else "an orientation that is not a unit quaternion"
