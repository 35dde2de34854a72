"""Topic and service names, and QoS."""

from __future__ import annotations

from rclpy.qos import QoSProfile, ReliabilityPolicy

STEP = "/cap/step"
LATENT = "/cap/latent"
HEALTH = "/cap/health"
CONTROL = "/cap/control"
DEPTH_INPUT = "/cap/depth/input"
DEPTH_DENOISED = "/cap/depth/denoised"
CMD_VEL = "/cmd_vel"
DIAGNOSTICS = "/diagnostics"
JOINT_STATES = "/joint_states"
IMU = "/imu/data"
STOP_SERVICE = "/cap/stop"
DAMP_SERVICE = "/cap/damp"

RELIABLE = QoSProfile(depth=5, reliability=ReliabilityPolicy.RELIABLE)
"""For publishers: subscribers of either reliability connect."""


def best_effort(depth: int) -> QoSProfile:
    """For subscribers: publishers of either reliability connect, and nothing old is sent again."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
