"""Subscribes to the depth stream that `DepthTopicSelector` chooses from the ROS graph."""

from __future__ import annotations

import functools
import time
from typing import Any, Callable

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC
from cap_core.utils.log_events import LogEventQueue
from cap_perception.depth_selection import DepthTopicSelector
from cap_ros import conversion, qos
from cap_ros.node_runner import create_steady_timer, flush_log_events, resolve_topic

GRAPH_POLL_PERIOD_S = 0.5
IMAGE_QUEUE_DEPTH = 4


class DepthSubscriber:
    """Delivers the images and camera info of one depth camera, and logs which topics it reads.

    Args:
        node: The node that owns the subscriptions and the timer.
        depth_topic: The topic that the user set; empty to detect it.
        camera_info_topic: The same for the camera info.
        on_image: Called with each `Image`.
        on_camera_info: Called with each `CameraInfo`.
        raw_queue_depth: If positive, the callbacks get serialized messages from queues of this depth.

    Raises:
        CapError: If a topic name is invalid.
    """

    def __init__(
        self,
        node: Node,
        depth_topic: str,
        camera_info_topic: str,
        on_image: Callable[[Any], None],
        on_camera_info: Callable[[Any], None],
        raw_queue_depth: int = 0,
    ) -> None:
        self.selector = DepthTopicSelector(
            depth_topic and resolve_topic(node, depth_topic),
            camera_info_topic and resolve_topic(node, camera_info_topic),
        )
        self._node, self._raw_queue_depth = node, raw_queue_depth
        self._on_image, self._on_camera_info = on_image, on_camera_info
        self._subscribed_topics: set[str] = set()
        self._log_events = LogEventQueue()
        self._has_image = False
        self._subscribe_to_selection()
        create_steady_timer(node, GRAPH_POLL_PERIOD_S, self._poll_graph)

    def _poll_graph(self) -> None:
        has_image, self._has_image = self._has_image, False
        previous_topics = self.selector.topics
        published_topics = {
            name: types
            for name, types in self._node.get_topic_names_and_types()
            if {conversion.IMAGE, conversion.CAMERA_INFO} & set(types) and self._node.count_publishers(name)
        }
        if published_topics and not published_topics.keys() >= set(previous_topics):
            self._keep_remapped_topics()
        self.selector.update_topics(
            [name for name, types in published_topics.items() if conversion.IMAGE in types],
            [name for name, types in published_topics.items() if conversion.CAMERA_INFO in types],
            time.monotonic(),
        )
        if self.selector.topics != previous_topics:
            self._subscribe_to_selection()
            self._log_events.info("Reading depth from {} and camera info from {}.".format(*self.selector.topics))
        if has_image:
            self._log_events.clear_fault("Depth images arrive.")
        elif self.selector.needs_user_choice:
            self._log_events.set_fault(self.selector.describe_missing_images())
        flush_log_events(self._node, self._log_events)

    def _keep_remapped_topics(self) -> None:
        """A remapping rule is the user's choice too. Foxy reveals one only through the node's names in the graph."""
        node = self._node
        names = dict(node.get_subscriber_names_and_types_by_node(node.get_name(), node.get_namespace()))
        image, camera_info = self.selector.topics
        self.selector.keep_topics(
            image == DEPTH_TOPIC and image not in names, camera_info == CAMERA_INFO_TOPIC and camera_info not in names
        )

    def _subscribe_to_selection(self) -> None:
        image, camera_info = self.selector.topics
        for name, message_type, queue_depth in ((camera_info, CameraInfo, 1), (image, Image, IMAGE_QUEUE_DEPTH)):
            if name not in self._subscribed_topics:
                self._subscribed_topics.add(name)
                profile = qos.make_best_effort_profile(self._raw_queue_depth or queue_depth)
                callback = functools.partial(self._on_message, name)
                self._node.create_subscription(message_type, name, callback, profile, raw=self._raw_queue_depth > 0)

    def _on_message(self, topic: str, message: Any) -> None:
        """Forward a message, unless its topic is no longer selected."""
        if topic == self.selector.topics.image:
            self._has_image = True
            self._on_image(message)
        elif topic == self.selector.topics.camera_info:
            self._on_camera_info(message)
