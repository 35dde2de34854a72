"""Publishes depth as realsense-ros does, for the real camera and the simulated one."""

from __future__ import annotations

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC, Intrinsics
from cap_ros import conversion, qos


class DepthPublisher:
    """Publishes each image after its camera info, with the same stamp."""

    def __init__(self, node: Node) -> None:
        self._info_publisher = node.create_publisher(CameraInfo, CAMERA_INFO_TOPIC, qos.RELIABLE)
        self._image_publisher = node.create_publisher(Image, DEPTH_TOPIC, qos.RELIABLE)

    def has_subscribers(self) -> bool:
        """Return whether the image topic has a subscriber."""
        return bool(self._image_publisher.get_subscription_count())

    def publish(self, depth_mm: np.ndarray, camera: Intrinsics, time_s: float) -> None:
        """Publish one frame, uint16 [height, width] in millimeters."""
        self._info_publisher.publish(conversion.intrinsics_to_message(camera, time_s))
        self._image_publisher.publish(conversion.depth_to_message(depth_mm, time_s))
