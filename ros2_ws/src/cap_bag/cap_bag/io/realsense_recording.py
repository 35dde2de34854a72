"""Writer for synthetic RealSense recordings, through librealsense's software device. It needs no camera."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyrealsense2 as rs

from cap_core.camera.intrinsics import Intrinsics
from cap_core.utils.process import LoopRate

FRAME_RATE_HZ = 30


def write_realsense_recording(
    path: Path, frames: np.ndarray, intrinsics: Intrinsics, meters_per_unit: float = 0.001
) -> None:
    """Record depth images as the RealSense Viewer does. This runs in real time, at `FRAME_RATE_HZ`.

    Args:
        path: The `.db3` file to write.
        frames: uint16 [frame_count, height, width], in units of `meters_per_unit`.
        intrinsics: The intrinsics of `frames`.
        meters_per_unit: The depth unit.
    """
    rs_intrinsics = rs.intrinsics()
    rs_intrinsics.width, rs_intrinsics.height = intrinsics.width, intrinsics.height
    rs_intrinsics.fx, rs_intrinsics.fy = intrinsics.fx, intrinsics.fy
    rs_intrinsics.ppx, rs_intrinsics.ppy = intrinsics.cx, intrinsics.cy
    rs_intrinsics.model = rs.distortion.brown_conrady
    stream = rs.video_stream()
    stream.type, stream.fmt, stream.bpp, stream.fps = rs.stream.depth, rs.format.z16, 2, FRAME_RATE_HZ
    stream.width, stream.height, stream.intrinsics = intrinsics.width, intrinsics.height, rs_intrinsics

    device = rs.software_device()
    sensor = device.add_sensor("Depth")
    profile = sensor.add_video_stream(stream, True)
    sensor.add_read_only_option(rs.option.depth_units, meters_per_unit)
    recorder = rs.recorder(str(path), device)
    sensor.open(profile)
    sensor.start(lambda _: None)
    loop_rate = LoopRate(1 / FRAME_RATE_HZ)
    for index, pixels in enumerate(frames):
        frame = rs.software_video_frame()
        frame.pixels, frame.stride, frame.bpp = pixels, 2 * intrinsics.width, 2
        frame.timestamp, frame.domain = 1000 * index / FRAME_RATE_HZ, rs.timestamp_domain.hardware_clock
        frame.frame_number = index
        frame.profile, frame.depth_units = profile.as_video_stream_profile(), meters_per_unit
        sensor.on_video_frame(frame)
        loop_rate.wait()
    sensor.stop()
    sensor.close()
    del recorder
