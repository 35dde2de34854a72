"""The reasons for which a trial or a training episode ends."""

from __future__ import annotations

import enum


class TerminationReason(enum.IntEnum):
    """The values are stored in checkpoints, and `key` appears in JSON results and TensorBoard tags."""

    NONE = 0
    SUCCESS = 1
    FALL = 2
    OFF_COURSE = 3
    TIMEOUT = 4
    STALL = 5
    """Training only: the speed fell below a fraction of the command."""
    DIVERGED = 6
    """Trainer only: the physics state is not finite, or exceeds the velocity limits."""
    STOPPED = 7
    """Closed loop only: a timeout after a guard forced a stand."""

    @property
    def key(self) -> str:
        """The public spelling."""
        return _PUBLIC_KEYS[self]

    @classmethod
    def from_key(cls, key: str) -> TerminationReason:
        """Return the reason whose public spelling is `key`."""
        return {reason.key: reason for reason in cls}[key]


_PUBLIC_KEYS = {
    TerminationReason.NONE: "none",
    TerminationReason.SUCCESS: "success",
    TerminationReason.FALL: "fall",
    TerminationReason.OFF_COURSE: "off_course",
    TerminationReason.TIMEOUT: "timeout",
    TerminationReason.STALL: "stall",
    TerminationReason.DIVERGED: "blow_up",
    TerminationReason.STOPPED: "stopped",
}
