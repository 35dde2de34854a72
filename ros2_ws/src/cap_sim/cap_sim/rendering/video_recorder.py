"""Colorizes depth images, draws text and encodes video. This module does not import MuJoCo."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Callable, Iterator

import cv2
import numpy as np

from cap_core.camera.intrinsics import FAR_M, NEAR_M
from cap_core.robot.observation import DEPTH_SHAPE
from cap_core.utils.files import atomic_write

PANEL_ZOOM, VIEW_WIDTH = 7, 592
PANEL_HEIGHT, PANEL_WIDTH = (PANEL_ZOOM * side for side in DEPTH_SHAPE)
"""In pixels. A video frame holds one view that is `VIEW_WIDTH` wide, and two depth panels of this size."""
_COLORMAP = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1].copy()
_COLORMAP[0] = 0


def colorize_depth(depth_m: np.ndarray, zoom: int = 1) -> np.ndarray:
    """Map [H, W] depth to [H × zoom, W × zoom, 3] uint8 RGB. Near is red, far is blue, and invalid is black."""
    color_index = 1 + 254 * np.clip((FAR_M - depth_m) / (FAR_M - NEAR_M), 0, 1)
    rgb = _COLORMAP.take(np.where(depth_m > 0, color_index, 0).astype(np.uint8), axis=0)
    return cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)


def draw_text(image: np.ndarray, text: str, left: int, baseline: int) -> np.ndarray:
    """Draw white text on an [H, W, 3] uint8 image in place, and return the image. Positions are in pixels."""
    return cv2.putText(image, text, (left, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)


def draw_title(panel: np.ndarray, text: str) -> np.ndarray:
    """Draw a title bar on an [H, W, 3] uint8 image in place, and return the image."""
    panel[:28] //= 3
    return draw_text(panel, text, 8, 20)


@contextlib.contextmanager
def open_video(path: Path, size: tuple[int, int], fps: float) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that appends a [height, width, 3] uint8 RGB frame to an H.264 video.

    `size` is (width, height). An existing file at `path` is replaced only once the video is complete.
    """
    import imageio_ffmpeg  # Imported lazily: the image functions do not need it.

    with atomic_write(path) as staging_path:
        options = ["-f", "mp4", "-preset", "veryfast", "-crf", "23"]
        encoder = imageio_ffmpeg.write_frames(str(staging_path), size, fps=fps, quality=None, output_params=options)
        with contextlib.closing(encoder):
            encoder.send(None)
            yield encoder.send
