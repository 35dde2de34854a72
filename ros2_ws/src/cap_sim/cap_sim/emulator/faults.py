"""Fault injection for the simulated robot and its camera, to test how the stack responds."""

from __future__ import annotations

import numpy as np

from cap_core.unitree.motor_status import MotorStatus
from cap_core.unitree.remote import Remote
from cap_sim.config import FaultName
from cap_sim.emulator.firmware import Firmware

FAULT_RUN_UP_M = 2.0
"""With a fault, the robot starts this much farther back, so that it is at full speed when the fault occurs."""
PACKET_LOSS_PROBABILITY = 0.1
FALSE_MATCH_PROBABILITY, FALSE_MATCH_RANGE_MM = 0.05, (100, 4000)
"""A covered stereo camera returns no depth, except for false matches that differ in each frame."""

_LEFT_KNEE_INDEX = 3


def sample_covered_image_mm(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Sample a uint16 depth image of a covered camera, in millimeters."""
    is_false_match = rng.uniform(size=shape) < FALSE_MATCH_PROBABILITY
    return is_false_match * rng.integers(*FALSE_MATCH_RANGE_MM, shape, np.uint16)


class FaultInjector:
    """Alters or drops the messages between the robot and the stack. `active_fault` may be set at any time."""

    def __init__(self, seed: int) -> None:
        self.active_fault: FaultName = "none"
        self._rng = np.random.default_rng(seed)
        self._last_depth_mm: np.ndarray | None = None

    def should_deliver_packet(self) -> bool:
        """Sample whether the next packet is delivered."""
        return self.active_fault != "packet_loss" or self._rng.uniform() >= PACKET_LOSS_PROBABILITY

    def filter_frame(self, depth_mm: np.ndarray) -> np.ndarray | None:
        """Return the image that the camera sends for the uint16 [H, W] `depth_mm`, or None if it sends none."""
        if self.active_fault == "cover":
            return sample_covered_image_mm(depth_mm.shape, self._rng)
        if self.active_fault != "freeze":
            self._last_depth_mm = depth_mm
        return self._last_depth_mm if self.active_fault != "unplug" and self.should_deliver_packet() else None

    def encode_state(self, firmware: Firmware, time_s: float, remote_state: Remote) -> bytes | None:
        """Return the serialized `rt/lowstate` message, or None if it is dropped. Battery and motor faults persist."""
        if self.active_fault == "battery":
            firmware.battery_percent = 8
        elif self.active_fault == "heat":
            firmware.state.winding_c[_LEFT_KNEE_INDEX] = 112
        elif self.active_fault == "encoder":
            firmware.state.fault_code[_LEFT_KNEE_INDEX] = MotorStatus.OUTPUT_ENCODER_ERROR
        payload = firmware.encode_state(time_s, None if self.active_fault == "remote" else remote_state)
        return payload if self.active_fault != "state" and self.should_deliver_packet() else None
