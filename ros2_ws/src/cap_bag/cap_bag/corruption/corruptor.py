"""Corrupts depth images of any resolution such that the resampled network input equals that of training.

The paper defines its corruption channels on the network's 64×48 grid. They are sampled on that grid, and each source
pixel takes the effect of its grid cell. Outside the trained field of view, the grid repeats in mirrored tiles.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from cap_bag.corruption.options import Corruption
from cap_core.camera.intrinsics import FAR_M, NEAR_M, Intrinsics
from cap_core.errors import CapError
from cap_sim.depth_noise.corruption import sample_corruption
from cap_sim.emulator.faults import sample_covered_image_mm

GLARE_AREA_FRACTION = 1 / 3
"""The fraction of the trained field of view that glare invalidates. It is chosen, not measured."""
MAX_TILES = 7
"""The limit per axis, which corresponds to a field of view of about 158°."""


def _map_to_cells(source: Intrinsics, trained: Intrinsics) -> np.ndarray:
    """Return each source pixel's flat index into an image of the `trained` camera, [source.height, source.width]."""
    rows = np.rint((np.arange(source.height) - source.cy) / source.fy * trained.fy + trained.cy)
    columns = np.rint((np.arange(source.width) - source.cx) / source.fx * trained.fx + trained.cx)
    indices = []
    for cells, size in ((rows, trained.height), (columns, trained.width)):
        if max(-cells[0], cells[-1] + 1 - size) > size * (MAX_TILES // 2):
            raise CapError(f"The field of view of {source} is too wide for a rectified camera. Check the intrinsics.")
        wrapped = cells.astype(int) % (2 * size)
        indices.append(np.minimum(wrapped, 2 * size - 1 - wrapped))
    return np.add.outer(indices[0] * trained.width, indices[1])


class Corruptor:
    """Corrupts the images of one stream, in order. The effects depend only on the seed and the image's time."""

    def __init__(self, corruption: Corruption, trained_intrinsics: Intrinsics) -> None:
        self._corruption, self._trained_intrinsics = corruption, trained_intrinsics
        self._source_intrinsics: Intrinsics | None = None
        self._cell_indices = np.zeros((0, 0), int)
        self._last_output: np.ndarray | None = None

    def __call__(
        self, time_s: float, pixels: np.ndarray, intrinsics: Intrinsics, meters_per_unit: float = 0.001
    ) -> np.ndarray | None:
        """Corrupt one image. Unaffected pixels keep their exact values.

        Args:
            time_s: The image's time from the start of the bag.
            pixels: [height, width], as uint16 depth units or float32 meters.
            intrinsics: The intrinsics of `pixels`.
            meters_per_unit: The depth unit of uint16 pixels.

        Returns:
            An image with the shape, dtype and unit of `pixels`, or None during a dropout.
        """
        faults = self._corruption.get_active_faults(time_s)
        if "dropout" in faults:
            return None
        if "freeze" not in faults or self._last_output is None or self._last_output.shape != pixels.shape:
            if self._corruption.channels or faults & {"cover", "glare"}:
                pixels = self._corrupt_frame(time_s, faults, pixels, intrinsics, meters_per_unit)
            self._last_output = pixels
        return self._last_output

    def _corrupt_frame(
        self, time_s: float, faults: set[str], pixels: np.ndarray, intrinsics: Intrinsics, meters_per_unit: float
    ) -> np.ndarray:
        if intrinsics != self._source_intrinsics:
            self._cell_indices = _map_to_cells(intrinsics, self._trained_intrinsics)
            self._source_intrinsics = intrinsics
        unit_m = np.float32(meters_per_unit if pixels.dtype == np.uint16 else 1)
        noise_m, fill_m = self._sample_effects(time_s, faults)
        result_m = fill_m.take(self._cell_indices)
        is_changed = result_m >= 0
        if "gaussian" in self._corruption.channels:
            depth_m = pixels * unit_m
            noisy_m = np.clip(depth_m + noise_m.take(self._cell_indices), NEAR_M, FAR_M)
            result_m = np.where(is_changed, result_m, noisy_m)
            is_changed |= (depth_m > 0) & (depth_m < np.inf)
        if pixels.dtype == np.uint16:
            result_m = np.rint(result_m / unit_m).clip(0, 2**16 - 1).astype(np.uint16)
        return np.where(is_changed, result_m, pixels)

    def _sample_effects(self, time_s: float, faults: set[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the noise and the fill values of `sample_corruption`, [48, 64] in meters, with `faults` filled in."""
        seed = self._corruption.seed
        noise_m, fill_m = sample_corruption(self._corruption.compute_severity(), seed, time_s)
        if "glare" in faults:
            fill_m[self._sample_glare_mask()] = 0
        if "cover" in faults:
            rng = np.random.default_rng([seed, round(1000 * time_s)])
            fill_m[:] = sample_covered_image_mm(fill_m.shape, rng) / 1000
        return noise_m, fill_m

    def _sample_glare_mask(self) -> np.ndarray:
        """Return a boolean [48, 64] mask of an ellipse that lies entirely within the trained field of view."""
        size = np.array([self._trained_intrinsics.width, self._trained_intrinsics.height])
        radius = math.sqrt(GLARE_AREA_FRACTION / math.pi)
        center = size * np.random.default_rng(self._corruption.seed).uniform(radius, 1 - radius, 2)
        box = (center.tolist(), (2 * radius * size).tolist(), 0.0)
        return cv2.ellipse(np.zeros(size[::-1].tolist(), np.uint8), box, (1,), -1) > 0
