"""Rendering of a tick: thumbnails for the HTML report, and frames for the video."""

from __future__ import annotations

import base64
from typing import NamedTuple

import cv2
import numpy as np

from cap_bag.replay.session import TimelineSample
from cap_core.camera.preprocessing import to_meters
from cap_core.robot.observation import DEPTH_SHAPE
from cap_sim.rendering.video_recorder import (
    PANEL_HEIGHT,
    PANEL_WIDTH,
    PANEL_ZOOM,
    VIEW_WIDTH,
    colorize_depth,
    draw_text,
    draw_title,
)

PANEL_TITLES = ("raw depth", "network input", "denoised")
EXPERT_COLORS = ((78, 121, 167), (242, 142, 43), (89, 161, 79), (176, 122, 161))
MAX_THUMBNAILS = 400

_STATUS_BAR_HEIGHT = 48
VIDEO_SIZE = (VIEW_WIDTH + 2 * PANEL_WIDTH, PANEL_HEIGHT + _STATUS_BAR_HEIGHT)
_RAW_THUMBNAIL_SIZE = (176, 100)


class Thumbnail(NamedTuple):
    """The three panels of one tick, as data URLs. The report's script reads the fields by position."""

    time_s: float
    caption: str
    image_urls: list[str]


def render_thumbnail(sample: TimelineSample) -> Thumbnail:
    """Render `sample` at a low resolution, because a report embeds hundreds of thumbnails."""
    raw_url = _encode_data_url("jpeg", _render_raw_depth(sample, *_RAW_THUMBNAIL_SIZE))
    network_urls = [_encode_data_url("png", panel) for panel in _render_network_panels(sample, 1)]
    return Thumbnail(round(sample.tick.time_s, 2), _format_caption(sample), [raw_url, *network_urls])


def render_video_frame(sample: TimelineSample, show_state: bool) -> np.ndarray:
    """Render the three panels above a status bar with the time, the depth health and the expert weights.

    Args:
        sample: The tick to render.
        show_state: Whether the status bar also shows the controller state and the stop reason.

    Returns:
        A uint8 RGB image, [VIDEO_SIZE[1], VIDEO_SIZE[0], 3].
    """
    panels = [_render_raw_depth(sample, VIEW_WIDTH, PANEL_HEIGHT), *_render_network_panels(sample, PANEL_ZOOM)]
    status_bar, record = np.zeros((_STATUS_BAR_HEIGHT, VIDEO_SIZE[0], 3), np.uint8), sample.tick.records[-1]
    stop_text = f", stop: {record.stop_reason.name.lower()}" if record.stop_reason else ""
    state_text = f", {record.state.label}{stop_text}" if show_state else ""
    draw_text(status_bar, _format_caption(sample) + state_text, 8, 30)

    gauge_left, gauge_width = VIEW_WIDTH + 90, PANEL_WIDTH - 110
    draw_text(status_bar, "health", VIEW_WIDTH + 8, 30)
    status_bar[14:34, gauge_left : gauge_left + gauge_width] = 50
    status_bar[14:34, gauge_left : gauge_left + round(gauge_width * sample.result.depth_health.health)] = 220

    draw_text(status_bar, "experts", VIEW_WIDTH + PANEL_WIDTH + 8, 30)
    cumulative_weights = np.cumsum([0, *np.nan_to_num(sample.result.gates[-1])])
    edges = gauge_left + PANEL_WIDTH + np.rint(gauge_width * cumulative_weights).astype(int)
    for start, end, color in zip(edges, edges[1:], EXPERT_COLORS):
        status_bar[14:34, start:end] = color
    return np.vstack([np.hstack(list(map(draw_title, panels, PANEL_TITLES))), status_bar])


def _format_caption(sample: TimelineSample) -> str:
    depth_health = sample.result.depth_health
    return f"{sample.tick.time_s:.1f} s, {depth_health.status.name.lower()}, health {depth_health.health:.2f}"


def _render_raw_depth(sample: TimelineSample, width: int, height: int) -> np.ndarray:
    """Return the recorded image as uint8 RGB [height, width, 3], centered and with its aspect ratio preserved."""
    canvas_m, pixels = np.zeros((height, width), np.float32), sample.tick.pixels
    if pixels is not None:
        scale = min(height / pixels.shape[0], width / pixels.shape[1])
        row_count, column_count = (max(round(scale * size), 1) for size in pixels.shape)
        top, left = (height - row_count) // 2, (width - column_count) // 2
        resized = cv2.resize(pixels, (column_count, row_count), interpolation=cv2.INTER_NEAREST)
        canvas_m[top : top + row_count, left : left + column_count] = to_meters(resized)
    return colorize_depth(canvas_m)


def _render_network_panels(sample: TimelineSample, zoom: int) -> list[np.ndarray]:
    """Return the network input and the denoised image, each as uint8 RGB [48 × zoom, 64 × zoom, 3]."""
    input_m, denoised_m = sample.result.input_m, sample.result.denoised_m
    depths_m = (input_m, np.zeros(DEPTH_SHAPE) if denoised_m is None else denoised_m)
    return [colorize_depth(depth_m, zoom) for depth_m in depths_m]


def _encode_data_url(image_format: str, rgb: np.ndarray) -> str:
    encoded = cv2.imencode(f".{image_format}", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
    return f"data:image/{image_format};base64,{base64.b64encode(encoded.data).decode()}"
