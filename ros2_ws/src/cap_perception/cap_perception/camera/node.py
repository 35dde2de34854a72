"""The node `camera`: publishes the depth images of a RealSense."""

from __future__ import annotations

import contextlib
import time

from rclpy.node import Node

from cap_core.diagnostics import DiagnosticStatus, Level, RateMeter
from cap_core.utils.process import StopSignal
from cap_perception.camera.config import CameraConfig
from cap_perception.camera.realsense import RealSenseCamera
from cap_ros.depth_publisher import DepthPublisher
from cap_ros.node_runner import flush_log_events, publish_diagnostics, run_node, spin_in_background


def _run_camera(node: Node, config: CameraConfig, stop: StopSignal) -> None:
    publisher, camera = DepthPublisher(node), RealSenseCamera(config)
    frame_meter = RateMeter("frame", "age", time.monotonic())

    def get_statuses(now_s: float) -> list[DiagnosticStatus]:
        error, values = camera.error, frame_meter.collect_metrics(now_s)
        level = Level.ERROR if error else Level.OK if values["frame_rate_hz"] else Level.STALE
        message = error or ("Streaming." if level is Level.OK else "Waiting for frames.")
        return [DiagnosticStatus("camera", level, message, {**values, "usb": camera.usb_version})]

    publish_diagnostics(node, get_statuses)
    with contextlib.closing(camera), spin_in_background(node, stop):
        while not stop.requested:
            frame = camera.read_frame()
            if frame:
                publisher.publish(frame.depth_mm, frame.intrinsics, frame.stamp_s)
                frame_meter.record(time.time() - frame.stamp_s)
            flush_log_events(node, camera.log_events)


def main() -> None:
    """Run the node."""
    run_node("camera", CameraConfig, _run_camera)


if __name__ == "__main__":
    main()
