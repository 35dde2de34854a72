"""The inverse of `build_proprio`: a robot state from which the controller rebuilds a given proprioception."""

from __future__ import annotations

import numpy as np

from cap_core.bundle.manifest import Manifest
from cap_core.robot import observation
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.unitree.remote import Remote
from cap_core.unitree.serialization import LowState
from cap_core.utils.rotation import compute_roll_pitch_rad, euler_to_quat


def apply_proprio(state: LowState, proprio: np.ndarray, manifest: Manifest) -> Remote:
    """Write the sensor values of `proprio` into `state`.

    The IMU's yaw is set to the heading error from which the controller derives the recorded yaw-rate command.

    Args:
        state: Modified in place. The waist and the arms get the bundle's hold pose.
        proprio: [45], in the layout of `cap_core.robot.observation`.
        manifest: Provides the hold pose, the heading gain and the command ranges.

    Returns:
        The remote state whose sticks produce the recorded linear velocity command.
    """
    state.gyro_rad_s[:] = proprio[observation.ANGULAR_VELOCITY]
    state.q_rad[:] = (*proprio[observation.JOINT_ANGLE], *manifest.control.hold_pose)
    state.dq_rad_s[:NUM_LEG_MOTORS] = proprio[observation.JOINT_VELOCITY]
    vx_m_s, vy_m_s, yaw_rate_rad_s = proprio[observation.COMMAND].tolist()
    roll_rad, pitch_rad = compute_roll_pitch_rad(proprio[observation.GRAVITY].tolist())
    state.quat_wxyz[:] = euler_to_quat(roll_rad, pitch_rad, -yaw_rate_rad_s / manifest.control.heading_gain)
    ranges = manifest.commands
    return Remote(
        left_y=_compute_stick_deflection(vx_m_s, ranges.vx_m_s),
        left_x=-_compute_stick_deflection(vy_m_s, ranges.vy_m_s),
    )


def _compute_stick_deflection(velocity_m_s: float, bounds_m_s: tuple[float, float]) -> float:
    full_scale_m_s = abs(bounds_m_s[velocity_m_s > 0])
    return velocity_m_s / full_scale_m_s if full_scale_m_s else 0.0
