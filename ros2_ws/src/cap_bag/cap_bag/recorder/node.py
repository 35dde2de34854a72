"""The `recorder` node: connects `Recorder` to ROS topics."""

from __future__ import annotations

import functools
import time

from rclpy.node import Node

from cap_bag.io.entries import BagMessage, RecordingLabel, Topic
from cap_bag.recorder.config import RecorderNodeConfig
from cap_bag.recorder.contents import get_recorded_topics
from cap_bag.recorder.recorder import Recorder
from cap_bag.recorder.recording import Recording
from cap_core.bundle.storage import Bundle
from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC
from cap_core.utils.process import StopSignal
from cap_perception.depth_subscriber import DepthSubscriber
from cap_ros import conversion, qos
from cap_ros.node_runner import (
    create_steady_timer,
    flush_log_events,
    publish_diagnostics,
    resolve_topic,
    run_node,
    spin,
)

QUEUE_DEPTH = 100
TIMER_PERIOD_S = 0.25


def _run_recorder(node: Node, config: RecorderNodeConfig, stop: StopSignal) -> None:
    bundle = Bundle.load(config.bundle)
    label = RecordingLabel(
        bundle_identity=bundle.identity,
        depth_topic=resolve_topic(node, config.depth_topic or DEPTH_TOPIC),
        camera_info_topic=resolve_topic(node, config.camera_info_topic or CAMERA_INFO_TOPIC),
    )
    epoch_offset_ns = time.time_ns() - time.monotonic_ns()  # Log times stay monotonic when the wall clock steps.

    def get_time_ns() -> int:
        return epoch_offset_ns + time.monotonic_ns()

    def on_message(topic: Topic, data: bytes) -> None:
        recorder.on_message(BagMessage(topic, get_time_ns(), data))

    def on_timer() -> None:
        recorder.on_timer(get_time_ns())
        flush_log_events(node, recorder.log_events)

    recorder = Recorder(config, lambda directory, messages: Recording(directory, label, bundle, messages))
    try:
        recorded_topics = get_recorded_topics(label)
        # A detected depth stream is stored under the names in the label.
        on_image = functools.partial(on_message, recorded_topics.pop(label.depth_topic))
        on_camera_info = functools.partial(on_message, recorded_topics.pop(label.camera_info_topic))
        DepthSubscriber(node, config.depth_topic, config.camera_info_topic, on_image, on_camera_info, QUEUE_DEPTH)
        for name, topic in recorded_topics.items():
            # Best effort, so that a stalled recorder never blocks a publisher.
            profile = qos.make_best_effort_profile(QUEUE_DEPTH)
            callback = functools.partial(on_message, topic)
            node.create_subscription(conversion.get_message_class(topic.type), name, callback, profile, raw=True)
        create_steady_timer(node, TIMER_PERIOD_S, on_timer)
        publish_diagnostics(node, lambda _: [recorder.get_status()])
        spin(node, stop)
    finally:
        recorder.close(get_time_ns())
        flush_log_events(node, recorder.log_events)


def main() -> None:
    """Run the node."""
    run_node("recorder", RecorderNodeConfig, _run_recorder)


if __name__ == "__main__":
    main()
