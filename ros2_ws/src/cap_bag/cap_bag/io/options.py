"""Options that select the depth stream of a bag."""

from __future__ import annotations

from dataclasses import dataclass

from cap_core.camera.intrinsics import Intrinsics
from cap_core.errors import CapError
from cap_core.utils.settings import setting


@dataclass(frozen=True)
class DepthStreamOptions:
    """Overrides for depth stream discovery. They are needed only if the bag is ambiguous or lacks camera info."""

    depth_topic: str = setting("", "Depth image topic in the bag. Detected if unset.")
    camera_info_topic: str = setting("", "Camera info topic of the depth images. Detected if unset.")
    intrinsics: str = setting("", "FX,FY,CX,CY in pixels, used instead of a camera info topic.")

    def parse_intrinsics(self, width: int, height: int) -> Intrinsics:
        """Parse `intrinsics` for images of `width` × `height` pixels."""
        try:
            fx, fy, cx, cy = map(float, self.intrinsics.split(","))
        except ValueError:
            raise CapError(f"--intrinsics is '{self.intrinsics}'. Pass four numbers, as in 425,425,424,240.") from None
        return Intrinsics(width, height, fx, fy, cx, cy)
