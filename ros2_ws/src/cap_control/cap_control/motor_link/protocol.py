"""The packets between the controller and the motor link. All times are on the computer's monotonic clock."""

from __future__ import annotations

import struct
from typing import Dict, List, NamedTuple, Optional, Tuple

import msgspec
import numpy as np

from cap_control.safety.responses import Diagnostic
from cap_core.robot.g1 import NUM_MOTORS

DAMPING_KD = 8.0
"""Unitree's value, in N·m·s/rad."""

_TARGETS_HEADER = struct.Struct("<dI?3x")


class JointTargets(NamedTuple):
    """The packet that the controller sends in every control step."""

    stamp_s: float
    arming_id: int
    """The link applies the targets only while this equals its own `LinkReport.arming_id`."""
    pd_targets: np.ndarray
    """float32 [3, 29]. The rows are the target angle in rad, kp in N·m/rad, and kd in N·m·s/rad."""
    damping_requested: bool = False
    """Makes the link disarm."""

    def encode(self) -> bytes:
        """Serialize the packet."""
        return _TARGETS_HEADER.pack(self.stamp_s, self.arming_id, self.damping_requested) + self.pd_targets.tobytes()

    @classmethod
    def decode(cls, packet: bytes) -> JointTargets:
        """Deserialize a packet."""
        stamp_s, arming_id, damping_requested = _TARGETS_HEADER.unpack_from(packet)
        pd_targets = np.frombuffer(packet, np.float32, offset=_TARGETS_HEADER.size).reshape(3, NUM_MOTORS)
        return cls(stamp_s, arming_id, pd_targets, damping_requested)


def make_damping_targets() -> np.ndarray:
    """Return `JointTargets.pd_targets` [3, 29] with kp = 0 and kd = `DAMPING_KD`."""
    pd_targets = np.zeros((3, NUM_MOTORS), np.float32)
    pd_targets[2] = DAMPING_KD
    return pd_targets


class LinkReport(NamedTuple):
    """The packet that the link sends in every cycle, which is also its heartbeat."""

    received_s: float
    """When the latest valid robot state arrived."""
    state_snapshot: bytes
    """That state, from `LowState.get_snapshot`."""
    arming_id: int
    """Increases each time the operator arms the link. It is 0 while the link is disarmed and ignores targets."""
    is_silent: bool
    """Whether the link has not yet started to send commands."""
    diagnostics: List[Diagnostic]
    arming_error: Optional[str]
    """Why the link would refuse to arm."""
    last_fault_event: Optional[Tuple[float, str]]
    """The time and the cause of the latest disarming."""
    metrics: Dict[str, float]

    def encode(self) -> bytes:
        """Serialize the packet."""
        return msgspec.msgpack.encode(self)

    @staticmethod
    def decode(packet: bytes) -> LinkReport:
        """Deserialize a packet."""
        return _REPORT_DECODER.decode(packet)


_REPORT_DECODER = msgspec.msgpack.Decoder(LinkReport)
