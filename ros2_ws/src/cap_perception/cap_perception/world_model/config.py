"""Parameters of the node `world_model`."""

from __future__ import annotations

from dataclasses import dataclass

from cap_core.bundle.storage import BundleConfig
from cap_core.camera.intrinsics import DEPTH_TOPIC
from cap_core.robot.observation import PLAYBACK_RATE_RANGE
from cap_core.utils.settings import require_range, setting


@dataclass(frozen=True)
class WorldModelConfig(BundleConfig):
    """Parameters of the node `world_model`."""

    depth_topic: str = setting(
        "", f"Topic of the rectified depth images, 16UC1 or 32FC1; empty for {DEPTH_TOPIC}, or else the only one."
    )
    camera_info_topic: str = setting("", "Topic of the depth camera's CameraInfo; empty to detect it.")
    rate: float = setting(1.0, "Playback speed of a bag. Always 1 on a robot.")

    def __post_init__(self) -> None:
        require_range("rate", self.rate, *PLAYBACK_RATE_RANGE)
