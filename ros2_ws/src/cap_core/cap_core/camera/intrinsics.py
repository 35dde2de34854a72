"""The depth camera's topic names and pinhole model."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cap_core.errors import CapError
from cap_core.robot.observation import DEPTH_SHAPE
from cap_core.utils.public_keys import public_field

DEPTH_TOPIC = "/camera/camera/depth/image_rect_raw"
CAMERA_INFO_TOPIC = "/camera/camera/depth/camera_info"
"""The topic names of realsense-ros, so that this driver or a bag can replace the camera node."""
MAX_SIDE_PX = 16384


@dataclass(frozen=True)
class Intrinsics:
    """A rectified pinhole camera, in pixels. The center of the top-left pixel is (0, 0)."""

    width: int = public_field("width")
    height: int = public_field("height")
    fx: float = public_field("fx")
    fy: float = public_field("fy")
    cx: float = public_field("cx")
    cy: float = public_field("cy")

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy)))
        if not (finite and min(self.fx, self.fy) > 0):
            raise CapError(f"The depth camera is not calibrated: {self}. Publish calibrated camera info.")
        if not (0 < self.width <= MAX_SIDE_PX and 0 < self.height <= MAX_SIDE_PX):
            raise CapError(f"The depth camera is {self.width}×{self.height}. Use 1 to {MAX_SIDE_PX} pixels per side.")

    def compute_rays(self) -> np.ndarray:
        """Return each pixel's ray, [height, width, 3], in the camera frame (x forward, y left, z up).

        The x component is 1, so a ray multiplied by its pixel's depth is the 3D point.
        """
        rows, columns = np.indices((self.height, self.width))
        return np.stack([np.ones(rows.shape), (self.cx - columns) / self.fx, (self.cy - rows) / self.fy], axis=-1)


NETWORK_CAMERA = Intrinsics(DEPTH_SHAPE[1], DEPTH_SHAPE[0], fx=42.7, fy=42.7, cx=31.5, cy=23.5)
"""The intrinsics of the network's input: a 4:3 center crop of the D435i."""
NEAR_M, FAR_M = 0.2, 2.5
"""The depth range of the simulated camera and of depth corruption."""
