"""Parameters of the node `camera`."""

from __future__ import annotations

from dataclasses import dataclass

from cap_core.utils.settings import require_range, setting


@dataclass(frozen=True)
class CameraConfig:
    """Parameters of the node `camera`."""

    serial: str = setting("", "Serial number of the RealSense; may be empty if only one is connected.")
    width: int = setting(480, "Depth image width, in pixels.")
    height: int = setting(270, "Depth image height, in pixels.")
    fps: int = setting(30, "Frame rate, in Hz. The D435i has no 10 Hz mode.")
    playback: str = setting("", "Path of a RealSense recording to play in a loop instead of using a camera.")

    def __post_init__(self) -> None:
        require_range("width", self.width, 1, 4096)
        require_range("height", self.height, 1, 4096)
        require_range("fps", self.fps, 10, 300)
