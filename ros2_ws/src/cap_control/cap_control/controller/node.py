"""The node `controller`: connects `Controller` to ROS topics and to the motor link."""

from __future__ import annotations

import contextlib
import secrets
import time
from typing import Callable

from geometry_msgs.msg import Twist
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState, Joy
from std_srvs.srv import Trigger

from cap_control.controller import diagnostics
from cap_control.controller.command_source import Velocity
from cap_control.controller.config import ControllerConfig
from cap_control.controller.state_machine import Controller
from cap_control.motor_link.client import LinkClient, LinkExitedError
from cap_control.motor_link.link import TICK_PHASE_S
from cap_core.bundle.storage import Bundle
from cap_core.diagnostics import DiagnosticStatus, RateMeter
from cap_core.robot import g1
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.utils.process import LoopRate, StopSignal
from cap_ros import conversion, qos, topics
from cap_ros.node_runner import (
    create_steady_timer,
    flush_log_events,
    get_clock_offset_s,
    publish_diagnostics,
    run_node,
    spin,
)


class _Callbacks:
    """The node's timer and subscription callbacks."""

    def __init__(self, node: Node, controller: Controller, link: LinkClient) -> None:
        self._node, self._controller, self._link = node, controller, link
        self._motor_masks = {
            mode_machine: g1.get_variant(mode_machine).present for mode_machine in controller.link_config.mode_machines
        }
        self._tick_meter = RateMeter("tick", "time", time.monotonic())
        self._latent_meter = RateMeter("latent", "delay", time.monotonic())
        self._request_sent_s = 0.0
        self._request_publisher = node.create_publisher(Joy, topics.STEP, qos.RELIABLE)
        self._record_publisher = node.create_publisher(Joy, topics.CONTROL, qos.RELIABLE)
        self._joint_publisher = node.create_publisher(JointState, topics.JOINT_STATES, qos.RELIABLE)
        self._imu_publisher = node.create_publisher(Imu, topics.IMU, qos.RELIABLE)

    def on_timer(self) -> None:
        """Run one control step. The targets are sent first, so that publishing cannot delay them."""
        controller, start_s = self._controller, time.monotonic()
        report = self._link.receive()
        output = controller.tick(time.monotonic(), report)
        self._link.send(output.targets)
        self._tick_meter.record(time.monotonic() - start_s)
        offset_s = get_clock_offset_s()
        if output.request:
            self._request_sent_s = time.monotonic()
            self._request_publisher.publish(conversion.step_to_message(output.request, offset_s))
        self._record_publisher.publish(conversion.record_to_message(output.record, offset_s))
        if controller.has_fresh_state:
            state, stamp_s = controller.robot_state, output.record.stamp_s + offset_s
            if self._joint_publisher.get_subscription_count() and state.mode_machine in self._motor_masks:
                motor_mask = self._motor_masks[state.mode_machine]
                self._joint_publisher.publish(conversion.joints_to_message(state, motor_mask, stamp_s))
            if self._imu_publisher.get_subscription_count():
                self._imu_publisher.publish(conversion.imu_to_message(state, stamp_s))
        flush_log_events(self._node, controller.log_events, self._link.log_events)

    def on_latent(self, message: Joy) -> None:
        # A malformed message is not a response. `LatentExchange` detects that none has arrived.
        with contextlib.suppress(conversion.LayoutError):
            if self._controller.latent_exchange.on_latent(conversion.latent_from_message(message)):
                self._latent_meter.record(time.monotonic() - self._request_sent_s)

    def on_depth_health(self, message: Joy) -> None:
        with contextlib.suppress(conversion.LayoutError):
            self._controller.on_depth_health(conversion.health_from_message(message))

    def on_cmd_vel(self, message: Twist) -> None:
        velocity = Velocity(message.linear.x, message.linear.y, message.angular.z)
        self._controller.command_source.on_cmd_vel(time.monotonic(), velocity)

    def get_statuses(self, now_s: float) -> list[DiagnosticStatus]:
        timing = {**self._tick_meter.collect_metrics(now_s), **self._latent_meter.collect_metrics(now_s)}
        return diagnostics.get_statuses(self._controller, self._link.report, now_s, timing)


def _create_trigger_service(node: Node, name: str, handler: Callable[[float], str]) -> None:
    node.create_service(Trigger, name, lambda *_: Trigger.Response(success=True, message=handler(time.monotonic())))


def _run_controller(node: Node, config: ControllerConfig, stop: StopSignal) -> None:
    controller = Controller(Bundle.load(config.bundle), config, session=secrets.randbits(31))
    with contextlib.closing(LinkClient(controller.link_config)) as link:
        callbacks = _Callbacks(node, controller, link)
        node.create_subscription(Joy, topics.LATENT, callbacks.on_latent, qos.make_best_effort_profile(4))
        node.create_subscription(Joy, topics.HEALTH, callbacks.on_depth_health, qos.make_best_effort_profile(4))
        node.create_subscription(Twist, topics.CMD_VEL, callbacks.on_cmd_vel, qos.make_best_effort_profile(1))
        _create_trigger_service(node, topics.STOP_SERVICE, controller.request_stop)
        _create_trigger_service(node, topics.DAMP_SERVICE, lambda _: controller.request_damping())
        LoopRate(CONTROL_PERIOD_S, TICK_PHASE_S).wait()  # A timer keeps the phase at which it is created.
        create_steady_timer(node, CONTROL_PERIOD_S / config.rate, callbacks.on_timer)
        LoopRate(CONTROL_PERIOD_S, CONTROL_PERIOD_S / 2).wait()  # Diagnostics run midway between two control steps.
        publish_diagnostics(node, callbacks.get_statuses)
        node.get_logger().info(
            "Dry run: the policy runs on the robot's sensors, and nothing is sent to it."
            if config.dry_run
            else "Silent. Suspend the robot, then press Start on the remote to arm it."
        )
        try:
            spin(node, stop)
        except LinkExitedError as error:
            flush_log_events(node, link.log_events)
            raise SystemExit(error.exit_status) from None


def main() -> None:
    """Run the node."""
    run_node("controller", ControllerConfig, _run_controller, shared_memory=False)


if __name__ == "__main__":
    main()
