"""Classifies whether a depth image shows the ground ahead.

Noise and holes leave some depth in every region of the image, from which the world model reconstructs the ground. An
occlusion leaves none. Health therefore counts the tiles that contain depth, not the pixels. The world model's
reconstruction is used twice: it gives the tiles in which ground should be in range, and the measured depth must
resemble it.
"""

from __future__ import annotations

import cv2
import numpy as np

from cap_core.messages import DepthStatus

MIN_HEALTH = 0.2
"""Training occludes at most three quarters of the image."""
MIN_DEPTH_M = 0.3
"""Anything closer is on the lens, or directly in front of it."""
TILE_SIZE_PX, MIN_TILE_FRACTION = 8, 0.1
"""A tile is valid if this fraction of its pixels has depth. The highest noise level in training leaves 0.4."""
MAX_BIAS_M, MAX_RESIDUAL_M = 0.6, 0.45
"""Limits on the common offset from the reconstruction, and on the median absolute error that remains without it.

The residual is about 0.25 m at the highest noise level in training, and 0.55 m for random depth.
"""
MIN_EXPECTED_FRACTION = 0.5
"""Lower bound on the denominator of the health, as a fraction of all tiles, for when little ground is expected."""


def classify_depth(depth_m: np.ndarray, denoised_m: np.ndarray | None, far_m: float) -> tuple[DepthStatus, float]:
    """Classify one depth image.

    Args:
        depth_m: The preprocessed image, float32 [48, 64]. Zero means no depth.
        denoised_m: The world model's reconstruction [48, 64], or None to use the image alone.
        far_m: The far limit of the trained depth range.

    Returns:
        The status, and the health in [0, 1].
    """
    has_depth = (depth_m > MIN_DEPTH_M) & ~_find_constant_regions(depth_m)
    in_range = has_depth & (depth_m < far_m)
    valid_tiles = _compute_tile_fractions(in_range) >= MIN_TILE_FRACTION
    if denoised_m is None:
        health, residual_m = float(valid_tiles.mean()), 0.0
    else:
        far_tiles = ~valid_tiles & (_compute_tile_fractions(has_depth) >= MIN_TILE_FRACTION)
        expected_tiles = _compute_tile_fractions(denoised_m < far_m - MAX_BIAS_M) >= 0.5
        # Out-of-range tiles are informative too, as over a gap, but each one where ground is expected cancels one.
        far_fraction = max((far_tiles & ~expected_tiles).mean() - (far_tiles & expected_tiles).mean(), 0.0)
        expected_fraction = max(float((valid_tiles | expected_tiles).mean()), MIN_EXPECTED_FRACTION)
        health = min(float(valid_tiles.mean() + far_fraction) / expected_fraction, 1.0)
        has_enough_tiles = valid_tiles.mean() >= MIN_HEALTH / 2
        residual_m = _compute_residual_m((depth_m - denoised_m)[in_range]) if has_enough_tiles else 0.0
    if health < MIN_HEALTH:
        return DepthStatus.GARBLED if has_depth.mean() > 0.5 else DepthStatus.COVERED, health
    return (DepthStatus.CLEAR, health) if residual_m <= MAX_RESIDUAL_M else (DepthStatus.GARBLED, 0.0)


def _find_constant_regions(depth_m: np.ndarray) -> np.ndarray:
    """Return the mask [48, 64] of the pixels in any 3×3 block of one value.

    Ground never has a constant depth in a tilted camera, so such blocks come from a driver's hole filling.
    """
    kernel = np.ones((3, 3), np.uint8)
    block_centers = cv2.morphologyEx(depth_m, cv2.MORPH_GRADIENT, kernel) == 0
    return cv2.dilate(block_centers.view(np.uint8), kernel) > 0


def _compute_tile_fractions(mask: np.ndarray) -> np.ndarray:
    """Return the mean of `mask` [48, 64] over each tile, [6, 8]."""
    return mask.reshape(-1, TILE_SIZE_PX, mask.shape[1] // TILE_SIZE_PX, TILE_SIZE_PX).mean(axis=(1, 3))


def _compute_residual_m(errors_m: np.ndarray) -> float:
    """Return the median absolute value of `errors_m` [N], after removing a bias of up to `MAX_BIAS_M`."""
    bias_m = np.clip(np.median(errors_m), -MAX_BIAS_M, MAX_BIAS_M)
    return float(np.median(np.abs(errors_m - bias_m)))
