"""The paper's five depth-corruption channels (A.4) as one Warp kernel, for any number of cameras on GPU or CPU.

The kernel is stateless: the corruption of an image is a function of the episode's seed and the image's time.
"""

# Warp reads these annotations at run time, in a form that mypy rejects.
# mypy: disable-error-code="valid-type"

import logging
import math
from typing import Sequence, Tuple

import numpy as np
import warp as wp

from cap_core.camera.intrinsics import FAR_M, NEAR_M
from cap_core.robot.observation import DEPTH_SHAPE, TICK_PERIOD_S
from cap_sim.depth_noise.d435 import d435_kernel
from cap_sim.depth_noise.profiles import Severity

wp.config.log_level = logging.WARNING
wp.set_module_options({"enable_backward": False})

EPISODE_S = 20.0
MAX_PATCH_COUNT = 6
_PROBE_DEPTH_M = 16.0
"""Far enough past the far clip that no noise lowers it into the range of the fill values."""

SeverityVector = wp.types.vector(len(Severity._fields), wp.float32)
(
    _BIAS_STD,
    _NOISE_STD,
    _INVALID_PROBABILITY,
    _PATCH_SIZE,
    _PATCH_PROBABILITY,
    _EDGE_PROBABILITY,
    _EDGE_RATIO,
    _EDGE_FRAMES,
    _FAILURE_RATIO,
) = range(len(Severity._fields))
_EPISODE_STREAM, _FRAME_STREAM, _EDGE_STREAM, _ROW_STREAM = range(4)


@wp.func
def _init_rng(seed: int, stream: int, index: int) -> wp.uint32:
    return wp.rand_init(seed, 4 * index + stream)


@wp.func
def _select_fill_m(kind: float, value: float) -> float:
    """Map two uniform samples in [0, 1) to the near clip, the far clip or a depth between them, each with p = 1/3."""
    return wp.where(kind < 1.0 / 3.0, NEAR_M, wp.where(kind < 2.0 / 3.0, FAR_M, wp.lerp(NEAR_M, FAR_M, value)))


@wp.func
def _mask_row(row_m: wp.array(dtype=float), row: int, low: wp.vec2, high: wp.vec2, fill_m: float) -> None:
    """Set the pixels of `row_m` whose centers lie between the corners `low` and `high`, both (x, y) in pixels."""
    y = float(row) + 0.5
    if low[1] <= y and y < high[1]:
        for column in range(wp.max(int(wp.ceil(low[0] - 0.5)), 0), wp.min(int(wp.ceil(high[0] - 0.5)), row_m.shape[0])):
            row_m[column] = fill_m


@wp.kernel
def corrupt_kernel(
    depth_m: wp.array3d(dtype=float),
    severities: wp.array(dtype=SeverityVector),
    seeds: wp.array(dtype=int),
    times_s: wp.array(dtype=float),
    far_clip_m: float,
) -> None:
    """Corrupt and clip depth images in place. No random sample depends on the content of an image.

    Launch one thread for each (camera, row).

    Args:
        depth_m: [camera, row, column] unclipped depth. A pixel that is not positive is invalid, and becomes 0.
        severities: [camera] the fields of `Severity`.
        seeds: [camera] seed of each episode.
        times_s: [camera] time since the episode's start.
        far_clip_m: Upper limit of the output.
    """
    camera, row = wp.tid()
    row_m = depth_m[camera, row]
    size = wp.vec2(float(depth_m.shape[2]), float(depth_m.shape[1]))
    severity, seed, time_s = severities[camera], seeds[camera], times_s[camera]
    frame = int(wp.round(time_s * 1000.0))
    episode_rng = _init_rng(seed, _EPISODE_STREAM, 0)
    frame_rng = _init_rng(seed, _FRAME_STREAM, frame)
    row_rng = _init_rng(seed, _ROW_STREAM, frame * depth_m.shape[1] + row)

    # Gaussian noise, then salt and pepper. Pepper is an invalid pixel, which the network reads as the near clip.
    bias_m = severity[_BIAS_STD] * wp.randn(episode_rng)
    for column in range(row_m.shape[0]):
        noisy_m = row_m[column] + bias_m + severity[_NOISE_STD] * wp.randn(row_rng)
        value_m = wp.where(row_m[column] > 0.0, wp.clamp(noisy_m, NEAR_M, far_clip_m), 0.0)
        uniform = wp.randf(row_rng)
        if uniform < severity[_INVALID_PROBABILITY]:
            value_m = wp.where(uniform < 0.5 * severity[_INVALID_PROBABILITY], 0.0, FAR_M)
        row_m[column] = value_m

    # Patch occlusion.
    for _patch in range(MAX_PATCH_COUNT):
        if wp.randf(frame_rng) < severity[_PATCH_PROBABILITY]:
            center = wp.vec2(wp.randf(frame_rng) * size[0], wp.randf(frame_rng) * size[1])
            size_ratio = wp.vec2(wp.randf(frame_rng, 0.3, 1.0), wp.randf(frame_rng, 0.3, 1.0))
            half_size = 0.5 * severity[_PATCH_SIZE] * size_ratio
            patch_fill_m = _select_fill_m(wp.randf(frame_rng), wp.randf(frame_rng))
            _mask_row(row_m, row, center - half_size, center + half_size, patch_fill_m)

    # Edge occlusion: sampled once in half of the episodes, and again after each span of frames in the others.
    span = int(wp.floor(time_s / (TICK_PERIOD_S * wp.max(severity[_EDGE_FRAMES], 1.0))))
    span_rng = _init_rng(seed, _EDGE_STREAM, wp.where(wp.randf(episode_rng) < 0.5, 0, span))
    if wp.randf(span_rng) < severity[_EDGE_PROBABILITY]:
        side = wp.randi(span_rng, 0, 4)
        occluded_ratio = severity[_EDGE_RATIO] * wp.randf(span_rng, 0.5, 1.0) * wp.randf(frame_rng, 0.95, 1.05)
        low = wp.vec2(wp.where(side == 0, 1.0 - occluded_ratio, 0.0), wp.where(side == 1, 1.0 - occluded_ratio, 0.0))
        high = wp.vec2(wp.where(side == 2, occluded_ratio, 1.0), wp.where(side == 3, occluded_ratio, 1.0))
        fill_m = _select_fill_m(wp.randf(span_rng), wp.randf(span_rng))
        _mask_row(row_m, row, wp.cw_mul(low, size), wp.cw_mul(high, size), fill_m)

    # Full-frame failure: one interval in every EPISODE_S.
    failure_s = severity[_FAILURE_RATIO] * EPISODE_S
    since_failure_s = time_s % EPISODE_S - wp.randf(episode_rng) * (EPISODE_S - failure_s)
    if time_s >= 0.0 and since_failure_s >= 0.0 and since_failure_s < failure_s:
        _mask_row(row_m, row, wp.vec2(), size, _select_fill_m(wp.randf(episode_rng), wp.randf(episode_rng)))


def corrupt_depth(
    depth_m: np.ndarray,
    severities: Sequence[Severity],
    seeds: Sequence[int],
    times_s: Sequence[float],
    d435: bool = False,
    far_clip_m: float = FAR_M,
) -> np.ndarray:
    """Return a corrupted and clipped copy of `depth_m`, computed on the CPU.

    Args:
        depth_m: [camera, row, column] unclipped depth.
        severities: [camera] severity of each image.
        seeds: [camera] seed of each episode.
        times_s: [camera] time since the episode's start. Negative times have no full-frame failure.
        d435: Whether to apply the D435 artifacts first.
        far_clip_m: Upper limit of the output.
    """
    with wp.ScopedDevice("cpu"):
        images = wp.array(depth_m, dtype=float)
        seeds_and_times = wp.array(seeds, dtype=int), wp.array(times_s, dtype=float)
        if d435:
            wp.launch(d435_kernel, images.shape[:2], [images, wp.ones(len(seeds), dtype=wp.bool), *seeds_and_times])
        severity_vectors = wp.array(np.array(severities, np.float32), dtype=SeverityVector)
        wp.launch(corrupt_kernel, images.shape[:2], [images, severity_vectors, *seeds_and_times, far_clip_m])
        return np.array(images.numpy())


def sample_corruption(severity: Severity, seed: int, time_s: float) -> Tuple[np.ndarray, np.ndarray]:
    """Return what `corrupt_depth` does to each pixel of any image of the network's size.

    Returns:
        The bias plus noise that is added before the clip, and the value that replaces the pixel, or −1 if none does.
        Both are [48, 64], in meters. The first is undefined where a pixel is replaced.
    """
    probe_m = np.full((1, *DEPTH_SHAPE), _PROBE_DEPTH_M, np.float32)
    (image_m,) = corrupt_depth(probe_m, [severity], [seed], [time_s], far_clip_m=math.inf)
    return image_m - probe_m[0], np.where(image_m <= FAR_M, image_m, np.float32(-1))
