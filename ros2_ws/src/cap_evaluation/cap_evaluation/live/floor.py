"""Synthetic depth frames of a level floor. This module imports neither rclpy nor MuJoCo."""

from __future__ import annotations

import numpy as np

from cap_core.camera.intrinsics import Intrinsics
from cap_core.camera.preprocessing import to_millimeters
from cap_core.robot import g1
from cap_evaluation.latency import D435_480X270

CAMERA_HEIGHT_M = 1.25
NOISE_STD_M = 0.005


def make_floor_frames(count: int, camera: Intrinsics = D435_480X270) -> np.ndarray:
    """Return uint16 [count, height, width] noisy depth in millimeters, as seen by a standing robot's camera."""
    forward, _, up = np.moveaxis(camera.compute_rays(), -1, 0)
    depth_m = CAMERA_HEIGHT_M / (forward * np.sin(g1.CAMERA_PITCH_RAD) - up * np.cos(g1.CAMERA_PITCH_RAD))
    return to_millimeters(depth_m + np.random.default_rng(0).normal(0, NOISE_STD_M, (count, *depth_m.shape)), 1)
