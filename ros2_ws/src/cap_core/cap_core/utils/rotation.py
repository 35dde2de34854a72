"""Conversions between quaternions, rotation matrices, Euler angles and projected gravity.

Quaternions have unit length and rotate body-frame vectors into the world frame, whose z axis points up. Their order is
in the parameter's name. Euler angles are roll, pitch and yaw about the fixed x, y and z axes, applied in that order.
The control loops call the functions that take a `Sequence`, which are fastest on Python floats (`array.tolist()`).
"""

from __future__ import annotations

import math
from typing import Sequence, Tuple

import numpy as np

Vector3 = Tuple[float, float, float]


def quat_to_axes(quat_wxyz: Sequence[float]) -> tuple[Vector3, Vector3, Vector3]:
    """Return the body's x, y and z axes in the world frame: the columns of the rotation matrix."""
    w, x, y, z = quat_wxyz
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )


def quat_to_matrix(quat_wxyz: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return the body-to-world rotation matrix, float64 [3, 3], of a quaternion [4]."""
    return np.array(tuple(zip(*quat_to_axes(np.asarray(quat_wxyz, float).tolist()))))


def quat_to_euler(quat_wxyz: Sequence[float]) -> Vector3:
    """Return (roll, pitch, yaw) in rad."""
    return (*compute_roll_pitch_rad(project_gravity(quat_wxyz)), compute_heading_rad(quat_wxyz))


def euler_to_quat(roll_rad: float, pitch_rad: float, yaw_rad: float) -> tuple[float, float, float, float]:
    """Return the quaternion (w, x, y, z) of the Euler angles."""
    half_angles_rad = np.array([roll_rad, pitch_rad, yaw_rad]) / 2
    (cr, cp, cy), (sr, sp, sy) = np.cos(half_angles_rad), np.sin(half_angles_rad)
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def rotate_vectors(quat_xyzw: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Rotate vectors from the body frame into the world frame, with broadcasting.

    Args:
        quat_xyzw: [..., 4], scalar last as in Warp.
        vectors: [..., 3] in the body frame.

    Returns:
        [..., 3] in the world frame.
    """
    imaginary, real = quat_xyzw[..., :3], quat_xyzw[..., 3:]
    doubled_cross = 2 * np.cross(imaginary, vectors)
    return vectors + real * doubled_cross + np.cross(imaginary, doubled_cross)


def project_gravity(quat_wxyz: Sequence[float]) -> Vector3:
    """Return the unit gravity vector in the body frame. It is (0, 0, −1) for an upright body."""
    w, x, y, z = quat_wxyz
    return 2 * (w * y - x * z), -2 * (y * z + w * x), 2 * (x * x + y * y) - 1


def compute_tilt_rad(gravity: Sequence[float]) -> float:
    """Return the angle between the body's z axis and the vertical, from unit gravity [3] in the body frame."""
    _, _, gravity_z = gravity
    return math.acos(min(max(-gravity_z, -1.0), 1.0))


def compute_roll_pitch_rad(gravity: Sequence[float]) -> tuple[float, float]:
    """Return (roll, pitch) from gravity [3] in the body frame."""
    gravity_x, gravity_y, gravity_z = gravity
    return math.atan2(-gravity_y, -gravity_z), math.atan2(gravity_x, math.hypot(gravity_y, gravity_z))


def compute_heading_rad(quat_wxyz: Sequence[float]) -> float:
    """Return the yaw: the direction of the body's x axis, counterclockwise from the world's x axis."""
    w, x, y, z = quat_wxyz
    return math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def wrap_angle(angle_rad: float) -> float:
    """Wrap an angle to [−π, π]."""
    return math.remainder(angle_rad, math.tau)
