"""Estimates the camera's mount error, relative to the mount in training, from a plane fit of the floor.

The camera frame has x along the optical axis, y to the left and z up.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cap_core.bundle.manifest import CameraSpec
from cap_core.robot.g1 import NUM_MOTORS
from cap_core.robot.kinematics import FEET, TORSO, compute_link_poses
from cap_core.unitree.serialization import LowState
from cap_core.utils.rotation import wrap_angle

MAX_ANGLE_DEG, MAX_HEIGHT_M = 2.0, 0.02
"""The range of the mount randomization in training (Table A6)."""
MAX_STATIONARY_RAD_S = 0.1
"""Above this angular velocity, the robot moves too much between the image and the state sample."""
MIN_FLOOR_FRACTION, FLOOR_TOLERANCE_M = 1 / 3, 0.03
"""The floor must fill this fraction of the image with points within this distance of its plane."""

_ANKLE_HEIGHT_M = 0.035
_RANSAC_SAMPLES = 48
_TORSO_IN_PELVIS_M = compute_link_poses(np.eye(4)[0], np.zeros(NUM_MOTORS))[TORSO].position_m


class MountError(NamedTuple):
    """Measured minus trained values. Positive pitch points further down, and positive roll lowers the right side."""

    pitch_deg: float
    roll_deg: float
    height_m: float
    """Valid only while the robot stands on the fitted floor."""

    @property
    def angles_in_range(self) -> bool:
        """Whether both angles are within the trained range."""
        return max(abs(self.pitch_deg), abs(self.roll_deg)) <= MAX_ANGLE_DEG

    def describe_angles(self) -> str:
        """Format the angles, followed by the remedy if they are out of range."""
        text = f"pitch {self.pitch_deg:+.1f}°, roll {self.roll_deg:+.1f}° (trained within ±{MAX_ANGLE_DEG:.0f}°)."
        if self.angles_in_range:
            return text
        direction = "up" if self.pitch_deg > 0 else "down"
        remedy = f"Tilt the camera {direction}" if abs(self.pitch_deg) > MAX_ANGLE_DEG else "Level the camera"
        return f"{text} {remedy}, unless the floor ahead is not level."


def fit_floor(depth_m: np.ndarray, camera: CameraSpec) -> np.ndarray | None:
    """Fit the dominant plane with RANSAC, and refine it by least squares on inverse depth, which is linear in the rays.

    Args:
        depth_m: The network's input, [48, 64] in meters, 0 where invalid.
        camera: The intrinsics and the depth range of `depth_m`.

    Returns:
        The vector [3] from the camera to the plane's nearest point, in meters in the camera frame. None if the plane
        fills less than `MIN_FLOOR_FRACTION` of the image.
    """
    # Noisy pixels near the far clipping distance would also fit a plane.
    valid = (depth_m > camera.near_m) & (depth_m < 0.9 * camera.far_m)
    if valid.mean() < MIN_FLOOR_FRACTION:
        return None
    rays, depth_m = camera.intrinsics.compute_rays()[valid], depth_m[valid]
    points_m = rays * depth_m[:, None]
    triples = np.random.default_rng(0).integers(len(rays), size=(_RANSAC_SAMPLES, 3))
    planes = np.linalg.pinv(points_m[triples]).sum(axis=-1)  # Each satisfies plane · point = 1.
    inlier_masks = np.abs(planes @ points_m.T - 1) < FLOOR_TOLERANCE_M * np.linalg.norm(planes, axis=1, keepdims=True)
    inliers = inlier_masks[inlier_masks.sum(axis=1).argmax()]
    for _ in range(2):
        plane = np.linalg.lstsq(rays[inliers], 1 / depth_m[inliers], rcond=None)[0]
        inliers = np.abs(points_m @ plane - 1) < FLOOR_TOLERANCE_M * np.linalg.norm(plane)
    return plane / (plane @ plane) if inliers.sum() >= MIN_FLOOR_FRACTION * valid.size else None


def measure_mount(floor_m: np.ndarray, state: LowState, camera: CameraSpec) -> MountError:
    """Compare the fitted floor, assumed level, with the floor predicted from the IMU and the joint angles.

    Args:
        floor_m: The result of `fit_floor`, [3] in meters in the camera frame.
        state: The robot's state at the time of the image.
        camera: The mount in training.
    """
    poses = compute_link_poses(state.quat_wxyz, state.q_rad)
    torso = poses[TORSO]
    position_m = torso.position_m + torso.rotation @ (camera.position_in_pelvis_m - _TORSO_IN_PELVIS_M)
    height_m = position_m[2] - min(poses[foot].position_m[2] for foot in FEET) + _ANKLE_HEIGHT_M
    distance_m = float(np.linalg.norm(floor_m))
    # The camera is pitched about the torso's y axis, and then rolled about its optical axis, which preserves x.
    down_x, down_y, down_z = -torso.rotation[2]  # Gravity in the torso frame.
    normal_x, normal_y, normal_z = floor_m / distance_m  # Gravity in the camera frame.
    below_horizon_rad = math.asin(np.clip(normal_x / math.hypot(down_x, down_z), -1, 1))
    pitch_rad = below_horizon_rad - math.atan2(down_x, -down_z) - camera.pitch_rad
    expected_roll_rad = math.atan2(-down_y, math.hypot(down_x, down_z) * math.cos(below_horizon_rad))
    roll_rad = wrap_angle(math.atan2(-normal_y, -normal_z) - expected_roll_rad)
    return MountError(math.degrees(pitch_rad), math.degrees(roll_rad), distance_m - float(height_m))
