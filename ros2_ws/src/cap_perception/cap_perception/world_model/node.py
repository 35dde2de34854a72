"""The node `world_model`: connects `WorldModel` to ROS topics."""

from __future__ import annotations

import dataclasses
import time

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, Joy

from cap_core.bundle.storage import Bundle
from cap_core.camera.intrinsics import Intrinsics
from cap_core.diagnostics import DiagnosticStatus, Level, RateMeter
from cap_core.errors import CapError
from cap_core.messages import Latent, StepRequest
from cap_core.robot.observation import TICK_PERIOD_S
from cap_core.utils.log_events import LogEventQueue
from cap_core.utils.process import StopSignal
from cap_perception.depth_subscriber import DepthSubscriber
from cap_perception.world_model.config import WorldModelConfig
from cap_perception.world_model.idle_clock import REQUEST_AGE_S, IdleClock
from cap_perception.world_model.inference import WorldModel
from cap_ros import conversion, qos, topics
from cap_ros.node_runner import (
    create_steady_timer,
    flush_log_events,
    get_clock_offset_s,
    publish_diagnostics,
    run_node,
    spin,
)

MAX_IMAGES_WITHOUT_INFO = 30
"""Discovery connects the two topics at different times, so a few images without camera info are normal."""
MAX_LIVE_STAMP_OFFSET_S = 1.0
"""A stamp that is further than this from the wall clock comes from a bag, or is on another clock."""


def _is_bag_stamp(stamp_s: float) -> bool:
    return abs(time.time() - stamp_s) > MAX_LIVE_STAMP_OFFSET_S


class _Callbacks:
    """The node's callbacks. An invalid message is dropped and logged once, because the robot may be walking.

    The model's time is the monotonic clock, multiplied by the playback `rate`. On the wall clock, old frames would be
    mistaken for new ones after a time jump.
    """

    def __init__(self, node: Node, config: WorldModelConfig) -> None:
        self._node, self._config = node, config
        bundle = Bundle.load(config.bundle)
        self._model = WorldModel(bundle, config.provider)
        self._idle_clock = IdleClock(bundle.manifest.control.default_pose, self._get_model_time_s())
        self._intrinsics: Intrinsics | None = None
        self._images_without_info = 0
        self._info_events, self._image_events, self._request_events = LogEventQueue(), LogEventQueue(), LogEventQueue()
        self._frame_meter = RateMeter("depth", "age", time.monotonic())
        self._step_meter = RateMeter("step", "time", time.monotonic())
        self._health_publisher = node.create_publisher(Joy, topics.HEALTH, qos.RELIABLE)
        self._latent_publisher = node.create_publisher(Joy, topics.LATENT, qos.RELIABLE)
        self._input_publisher = node.create_publisher(Image, topics.DEPTH_INPUT, qos.RELIABLE)
        self._denoised_publisher = node.create_publisher(Image, topics.DEPTH_DENOISED, qos.RELIABLE)
        self._selector = DepthSubscriber(
            node, config.depth_topic, config.camera_info_topic, self.on_image, self.on_camera_info
        ).selector

    def on_camera_info(self, message: CameraInfo) -> None:
        try:
            self._intrinsics = conversion.intrinsics_from_message(message)
            self._info_events.clear_fault("The camera info is valid.")
        except CapError as error:
            self._intrinsics, self._images_without_info = None, 0
            self._info_events.set_fault(str(error))
        flush_log_events(self._node, self._info_events)

    def on_image(self, message: Image) -> None:
        arrival_s, stamp_s = self._get_model_time_s(), conversion.get_stamp_s(message.header)
        self._frame_meter.record(time.time() - stamp_s)
        try:
            pixels = conversion.depth_from_message(message)
            if self._intrinsics:
                image_id = conversion.format_stamp(message.header)
                self._model.on_frame(self._to_model_time_s(stamp_s), arrival_s, pixels, self._intrinsics, image_id)
                self._idle_clock.on_frame(arrival_s)
                self._image_events.clear_fault("The depth images are valid.")
            else:
                self._count_image_without_info()
        except CapError as error:
            self._image_events.set_fault(str(error))
        flush_log_events(self._node, self._image_events, self._model.log_events)

    def on_request(self, message: Joy) -> None:
        try:
            request = conversion.step_from_message(message)
        except conversion.LayoutError as error:
            self._request_events.set_fault(str(error))
            flush_log_events(self._node, self._request_events)
            return
        now_s, model_time_s = self._get_model_time_s(), self._to_model_time_s(request.stamp_s)
        self._idle_clock.on_request(now_s)
        if _is_bag_stamp(request.stamp_s):
            model_time_s = self._model.frame_buffer.convert_stamp(model_time_s) or now_s - REQUEST_AGE_S
        self._process_request(request, model_time_s)

    def on_idle_timer(self) -> None:
        if request := self._idle_clock.make_request(self._get_model_time_s()):
            ros_stamp_s = request.stamp_s / self._config.rate + get_clock_offset_s()
            latent = self._process_request(dataclasses.replace(request, stamp_s=ros_stamp_s), request.stamp_s)
            self._idle_clock.on_latent(latent)

    def _get_model_time_s(self) -> float:
        return self._config.rate * time.monotonic()

    def _to_model_time_s(self, stamp_s: float) -> float:
        """Convert a ROS stamp. A bag's stamps are unchanged, because they already advance at the playback rate."""
        return stamp_s if _is_bag_stamp(stamp_s) else self._config.rate * (stamp_s - get_clock_offset_s())

    def _process_request(self, request: StepRequest, model_time_s: float) -> Latent:
        """Run the model at `model_time_s`, and publish the results with the request's stamp, the latent first."""
        start_s, stamp_s = time.monotonic(), request.stamp_s
        result = self._model.step(dataclasses.replace(request, stamp_s=model_time_s))
        latent = dataclasses.replace(result.latent, stamp_s=stamp_s)
        self._latent_publisher.publish(conversion.latent_to_message(latent))
        self._step_meter.record(time.monotonic() - start_s)
        assessment = self._model.assess_depth(result)
        depth_health = dataclasses.replace(assessment.depth_health, stamp_s=stamp_s)
        self._health_publisher.publish(conversion.health_to_message(depth_health))
        if self._input_publisher.get_subscription_count():
            self._input_publisher.publish(conversion.depth_to_message(result.depth_m, stamp_s))
        if self._denoised_publisher.get_subscription_count() and assessment.denoised_m is not None:
            self._denoised_publisher.publish(conversion.depth_to_message(assessment.denoised_m, stamp_s))
        flush_log_events(self._node, self._model.log_events)
        return result.latent

    def get_statuses(self, now_s: float) -> list[DiagnosticStatus]:
        values = {**self._frame_meter.collect_metrics(now_s), **self._step_meter.collect_metrics(now_s)}
        error = self._info_events.active_fault or self._image_events.active_fault
        if not values["depth_rate_hz"]:
            error = self._selector.describe_missing_images()
        level, message = Level.ERROR if error else Level.OK, error or "Running."
        return [DiagnosticStatus("world model", level, message, {**values, "provider": self._config.provider})]

    def _count_image_without_info(self) -> None:
        self._images_without_info += 1
        if self._images_without_info >= MAX_IMAGES_WITHOUT_INFO:
            raise CapError(
                f"Depth images arrive, but no camera info on {self._selector.topics.camera_info}. "
                "Publish it, or set `camera_info_topic`."
            )


def _run_world_model(node: Node, config: WorldModelConfig, stop: StopSignal) -> None:
    callbacks = _Callbacks(node, config)
    node.create_subscription(Joy, topics.STEP, callbacks.on_request, qos.make_best_effort_profile(1))
    create_steady_timer(node, TICK_PERIOD_S / config.rate, callbacks.on_idle_timer)
    publish_diagnostics(node, callbacks.get_statuses)
    spin(node, stop)


def main() -> None:
    """Run the node."""
    run_node("world_model", WorldModelConfig, _run_world_model)


if __name__ == "__main__":
    main()
