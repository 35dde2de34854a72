"""Reads depth frames from a RealSense camera or recording, and recovers from disconnections and stalls."""

from __future__ import annotations

import contextlib
import math
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyrealsense2 as rs

from cap_core.camera.intrinsics import Intrinsics
from cap_core.camera.preprocessing import to_millimeters
from cap_core.errors import CapError
from cap_core.utils.log_events import LogEventQueue
from cap_perception.camera import holders
from cap_perception.camera.config import CameraConfig

FIRST_FRAME_TIMEOUT_MS = 3000
STALL_TIMEOUT_MS = 500
"""With the period of `/diagnostics`, this reports an unplugged camera within 1 s."""
RETRY_DELAY_S = 0.5
FAILURES_BEFORE_RESET = 2
"""Reopening is tried first, because a hardware reset disconnects the camera for seconds."""
RECOVERY_FRAME_COUNT = 30
"""A stream that delivers this many frames clears the count of failures."""
MIN_RESET_INTERVAL_S = 15.0
_BUSY_ERRORS = ("busy", "failed to set power state")
"""Lowercase parts of the errors that the V4L2 and RSUSB backends raise when another process has the device."""


class DepthFrame(NamedTuple):
    """One depth image, stamped on the computer's wall clock."""

    stamp_s: float
    depth_mm: np.ndarray
    """uint16 [height, width]. Zero means no depth."""
    intrinsics: Intrinsics


def get_intrinsics(profile: rs.stream_profile) -> Intrinsics:
    """Return the pinhole intrinsics of a video stream."""
    native = profile.as_video_stream_profile().get_intrinsics()
    return Intrinsics(native.width, native.height, native.fx, native.fy, native.ppx, native.ppy)


def _get_device_info(device: rs.device, field: rs.camera_info) -> str:
    return str(device.get_info(field)) if device.supports(field) else ""


def _is_busy_error(error: Exception) -> bool:
    return any(text in str(error).lower() for text in _BUSY_ERRORS)


class RealSenseCamera:
    """Opens the device on the first read, and again after any error.

    A camera that still fails after reopening gets a hardware reset, unless another process has it open: the reset
    would end that process's stream.

    Args:
        config: The device and its depth mode.
        context: The librealsense context in which to find the device. By default, a new one.
    """

    def __init__(self, config: CameraConfig, context: rs.context | None = None) -> None:
        self.log_events = LogEventQueue()
        self.error: str | None = None
        """Why the last read failed, with the remedy."""
        self.usb_version = ""
        """The USB version of the open device's connection, such as "3.2"; empty if it has none."""
        self._config = config
        self._context = rs.context() if context is None else context
        self._pipeline: rs.pipeline | None = None
        self._frame_queue = rs.frame_queue(1)
        self._meters_per_unit = 0.0
        self._physical_port = ""
        self._resolved_device: rs.device | None = None
        """The live device of the latest attempt to stream, if it was found and supports the mode."""
        self._frame_count = 0
        self._failure_count = 0
        self._reset_time_s = -math.inf

    @property
    def device(self) -> rs.device | None:
        """The open device, or None while it is closed."""
        return self._pipeline.get_active_profile().get_device() if self._pipeline else None

    def read_frame(self) -> DepthFrame | None:
        """Wait for the next frame. On an error, log it and return None at once; the next call reopens the device."""
        if self.error:
            self._prepare_retry()
        try:
            frame = self._wait_for_frame()
        except (CapError, RuntimeError) as error:
            self._record_failure(error)
            return None
        self._frame_count += 1
        if self._frame_count >= RECOVERY_FRAME_COUNT:
            self._failure_count = 0
        self.error = None
        self.log_events.clear_fault("The camera is streaming.")
        return frame

    def find_holders(self) -> list[holders.Holder]:
        """Return the other processes that have this camera open."""
        return [] if self._config.playback else holders.find_holders(self._physical_port)

    def close(self) -> None:
        """Release the device."""
        pipeline, self._pipeline = self._pipeline, None
        if pipeline:
            with contextlib.suppress(RuntimeError):  # An unplugged device cannot be stopped.
                pipeline.stop()

    def _wait_for_frame(self) -> DepthFrame:
        timeout_ms = STALL_TIMEOUT_MS if self._pipeline else FIRST_FRAME_TIMEOUT_MS
        if not self._pipeline:
            self._start_pipeline()
        # After a disconnection, the pipeline's own wait methods try to reconnect for 15 s beyond their timeout.
        has_frame, frame = self._frame_queue.try_wait_for_frame(timeout_ms)
        if not has_frame:
            problem = "stopped sending frames" if self._frame_count else "opens, but sends no frames"
            raise CapError(f"The camera {problem}. Check its USB cable.")
        return self._convert_frame(frame.as_frameset().get_depth_frame() if frame.is_frameset() else frame)

    def _start_pipeline(self) -> None:
        config, stream_config = self._config, rs.config()
        self._resolved_device, self._frame_count = None, 0
        if config.playback:
            stream_config.enable_device_from_file(str(Path(config.playback).expanduser()), repeat_playback=True)
        else:
            stream_config.enable_device(self._select_serial())
        stream_config.enable_stream(rs.stream.depth, config.width, config.height, rs.format.z16, config.fps)
        pipeline, self._frame_queue = rs.pipeline(self._context), rs.frame_queue(1)
        if not config.playback:
            # `resolve` fails at once if the device has disappeared. Without its cached result, `start` waits for 15 s.
            self._resolved_device = stream_config.resolve(pipeline).get_device()
        device = pipeline.start(stream_config, self._frame_queue).get_device()
        self._pipeline = pipeline
        self._meters_per_unit = device.first_depth_sensor().get_depth_scale()
        self.usb_version = _get_device_info(device, rs.camera_info.usb_type_descriptor)

    def _select_serial(self) -> str:
        devices = {device.get_info(rs.camera_info.serial_number): device for device in self._context.query_devices()}
        if not devices and holders.find_usb_cameras():
            raise CapError(
                "A RealSense is on USB, but librealsense does not detect it. Install its udev rules; on JetPack 6, "
                "use its RSUSB build."
            )
        if not devices:
            raise CapError("No RealSense camera found. Plug it in.")
        matching_serials = [serial for serial in devices if self._config.serial in ("", serial)]
        if len(matching_serials) != 1:
            raise CapError(f"Set `serial` to the serial number of the head camera, one of: {', '.join(devices)}.")
        self._physical_port = _get_device_info(devices[matching_serials[0]], rs.camera_info.physical_port)
        return str(matching_serials[0])

    def _record_failure(self, error: Exception) -> None:
        camera_holders = self.find_holders()
        self.error = self._describe_error(error, camera_holders)
        self.log_events.set_fault(f"{self.error} Trying again.")
        is_stuck = self._resolved_device is not None and not camera_holders and not _is_busy_error(error)
        self._failure_count = self._failure_count + 1 if is_stuck else 0

    def _prepare_retry(self) -> None:
        """Release the device, and reset it if it is stuck. Either may block, so this runs after the error's report."""
        self.close()
        device, now_s = self._resolved_device, time.monotonic()
        is_stuck = self._failure_count >= FAILURES_BEFORE_RESET
        if device is not None and is_stuck and now_s - self._reset_time_s >= MIN_RESET_INTERVAL_S:
            self._failure_count, self._reset_time_s = 0, now_s
            try:
                device.hardware_reset()
                self.log_events.warn("The camera was stuck, so it was reset. It reconnects in a few seconds.")
            except RuntimeError as error:
                self.log_events.warn(f"The camera is stuck, and its reset failed ({error}). Reconnect its USB cable.")
        self._resolved_device = None
        time.sleep(RETRY_DELAY_S)

    def _convert_frame(self, frame: rs.depth_frame) -> DepthFrame:
        # Only the global time of a live camera is on this computer's clock.
        uses_host_clock = not self._config.playback and frame.frame_timestamp_domain == rs.timestamp_domain.global_time
        return DepthFrame(
            frame.timestamp / 1000 if uses_host_clock else time.time(),
            to_millimeters(np.asanyarray(frame.get_data()), self._meters_per_unit),
            get_intrinsics(frame.profile),
        )

    def _describe_error(self, error: Exception, camera_holders: list[holders.Holder]) -> str:
        config, holder_description = self._config, holders.describe_holders(camera_holders)
        mode = f"{config.width}×{config.height} depth at {config.fps} Hz"
        if isinstance(error, CapError):
            message = str(error)
        elif config.playback:
            message = f"Cannot play {config.playback} ({error}). Set `playback` to a RealSense recording of {mode}."
        elif not _is_busy_error(error):
            message = f"The camera failed ({error}). Check its USB cable, and that it supports {mode}."
        elif camera_holders:
            message = f"The camera is busy ({error})."
        else:  # A container cannot see the host's processes.
            message = (
                f"The camera is busy ({error}). Check that no other program is using it. On a G1, run "
                f"`{holders.STOP_SERVICE_COMMAND} {holders.HEAD_CAMERA_SERVICE}`."
            )
        return f"{message} {holder_description}".rstrip()
