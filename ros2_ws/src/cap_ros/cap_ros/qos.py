"""The QoS profiles of all publishers and subscribers."""

from __future__ import annotations

from rclpy.qos import QoSProfile, ReliabilityPolicy

RELIABLE = QoSProfile(depth=5, reliability=ReliabilityPolicy.RELIABLE)
"""The profile for publishers. It matches both reliable and best-effort subscribers."""


def make_best_effort_profile(depth: int) -> QoSProfile:
    """Return a profile for subscribers. It matches publishers of either reliability, and requests no retransmission."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
