"""Converts depth images to the network's input: meters along the optical axis, 0 where invalid."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from cap_core.camera.intrinsics import Intrinsics
from cap_core.errors import CapError

_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}


@dataclass(frozen=True)
class RawDepth:
    """The fields of a `sensor_msgs/Image`. `step` is the length of a row in bytes, padding included."""

    height: int
    width: int
    encoding: str
    is_bigendian: bool
    step: int
    data: bytes | memoryview

    def decode_pixels(self) -> np.ndarray:
        """Return [height, width] in native byte order: uint16 millimeters or float32 meters (REP 118)."""
        if self.encoding not in _ENCODINGS:
            raise CapError(
                f"Unsupported depth encoding '{self.encoding}'. Publish 16UC1 (millimeters) or 32FC1 (meters), "
                "and check that the topic carries depth, not color."
            )
        dtype = np.dtype(_ENCODINGS[self.encoding]).newbyteorder(">" if self.is_bigendian else "<")
        byte_count = len(self.data)
        if (
            min(self.width, self.height) < 1
            or self.step < self.width * dtype.itemsize
            or byte_count < self.step * self.height
        ):
            raise CapError(
                f"Malformed depth image: {self.width}×{self.height} {self.encoding} pixels do not fit "
                f"{byte_count} bytes with step={self.step}. Correct its publisher."
            )
        view: np.ndarray = np.ndarray((self.height, self.width), dtype, self.data, strides=(self.step, dtype.itemsize))
        return np.require(view, dtype.newbyteorder("="), ["C", "A"])


class DepthResampler:
    """Resamples images from the `source` intrinsics to the `target` intrinsics, at the same camera pose.

    Sampling is nearest-neighbor, because the trainer casts one ray per pixel. Nothing is averaged, so holes and edges
    do not spread. Pixels outside the source's field of view are invalid.
    """

    def __init__(self, source: Intrinsics, target: Intrinsics) -> None:
        self.source = source
        columns = np.floor((np.arange(target.width) - target.cx) / target.fx * source.fx + source.cx + 0.5)
        rows = np.floor((np.arange(target.height) - target.cy) / target.fy * source.fy + source.cy + 0.5)
        self._map_x, self._map_y = np.meshgrid(columns.astype(np.float32), rows.astype(np.float32))
        self.coverage = float(
            np.mean((columns >= 0) & (columns < source.width)) * np.mean((rows >= 0) & (rows < source.height))
        )
        """The fraction of the target's pixels that are inside the source's field of view."""

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Resample one image.

        Args:
            pixels: [source.height, source.width], uint16 millimeters or float32 meters.

        Returns:
            float32 [target.height, target.width] in meters, 0 where invalid.
        """
        if pixels.shape != (self.source.height, self.source.width):
            raise CapError(
                f"The depth image is {pixels.shape[1]}×{pixels.shape[0]}, but its camera info describes "
                f"{self.source.width}×{self.source.height}. Use the camera info of the same stream."
            )
        return to_meters(cv2.remap(pixels, self._map_x, self._map_y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_CONSTANT))


def to_meters(pixels: np.ndarray) -> np.ndarray:
    """Convert uint16 millimeters or float32 meters, of any shape, to float32 meters with 0 where invalid."""
    if pixels.dtype == np.uint16:
        return pixels.astype(np.float32) / np.float32(1000)
    return np.where(np.isfinite(pixels) & (pixels > 0), pixels, np.float32(0))


def to_millimeters(pixels: np.ndarray, meters_per_unit: float) -> np.ndarray:
    """Convert depth in device units, of any shape, to uint16 millimeters. Values that overflow become 0 (invalid)."""
    millimeters = np.rint(pixels * np.float32(meters_per_unit * 1000))
    return np.where(millimeters <= np.iinfo(np.uint16).max, millimeters, 0).astype(np.uint16)
