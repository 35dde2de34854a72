"""The life cycle of a node process: parameter validation, timers, spinning until a signal, and error reporting."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import logging
import os
import sys
import threading
import time
from typing import Any, Callable, Iterator, Mapping, Sequence, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.validate_full_topic_name import validate_full_topic_name

from cap_core.diagnostics import STATUS_PERIOD_S, DiagnosticStatus
from cap_core.errors import EXIT_BAD_INPUT, CapError
from cap_core.unitree.dds import LOOPBACK, ROBOT_DOMAIN
from cap_core.utils.log_events import LogEventQueue
from cap_core.utils.process import StopSignal, is_orphan
from cap_core.utils.public_keys import get_key
from cap_core.utils.settings import parse_settings
from cap_ros import conversion, qos, topics
from cap_ros.builtin_parameters import check_use_sim_time, is_builtin_parameter
from cap_ros.domain import DOMAIN_VARIABLE, get_ros_domain, require_separate_domains
from cap_ros.parameter_file import load_parameter_file
from cap_ros.transport import build_dds_environment

Config = TypeVar("Config")

_STOP_CHECK_PERIOD_S = 0.2


def run_node(
    name: str, config_type: type[Config], body: Callable[[Node, Config, StopSignal], None], shared_memory: bool = True
) -> None:
    """Run `body` as the node `name`, with its ROS parameters parsed into the dataclass `config_type`.

    When a killed peer restarts, Fast DDS may block publishers on shared memory for a third of a second. A node that
    must never block, and has only small messages, should pass `shared_memory=False`.
    """
    try:
        _check_parameter_files(sys.argv)
        node = _create_node(name, shared_memory)
    except CapError as error:
        sys.stderr.write(f"[ERROR] [{name}]: {error}\n")
        sys.exit(EXIT_BAD_INPUT)
    stop = StopSignal()  # Replaces rclpy's signal handlers, so that `body` can clean up before ROS shuts down.
    try:
        config = _read_parameters(node, config_type)
        _check_ros_domain(node, getattr(config, "dds_domain", None))
        body(node, config, stop)
    except CapError as error:
        node.get_logger().error(str(error))
        sys.exit(EXIT_BAD_INPUT)
    finally:
        node.destroy_node()
        rclpy.shutdown()


@contextlib.contextmanager
def open_temporary_node(name: str, shared_memory: bool = True) -> Iterator[Node]:
    """Yield a short-lived node for a command. All nodes of a process must use the same `shared_memory`."""
    node = _create_node(f"{name}_{os.getpid()}", shared_memory)
    try:
        yield node
    finally:
        node.destroy_node()
        # Foxy's `rclpy.try_shutdown` keeps the shut-down context, so the process could not create another node.
        rclpy.utilities.get_default_context(shutting_down=True).try_shutdown()


def create_steady_timer(node: Node, period_s: float, callback: Callable[[], object]) -> None:
    """Create a timer on the steady clock, which jumps of the wall clock do not affect."""
    node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def publish_diagnostics(node: Node, get_statuses: Callable[[float], Sequence[DiagnosticStatus]]) -> None:
    """Publish `get_statuses(monotonic time in s)` on `/diagnostics` every `STATUS_PERIOD_S`."""
    publisher = node.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, qos.RELIABLE)

    def publish_statuses() -> None:
        publisher.publish(conversion.diagnostics_to_message(get_statuses(time.monotonic()), time.time()))

    create_steady_timer(node, STATUS_PERIOD_S, publish_statuses)


def resolve_topic(node: Node, name: str) -> str:
    """Expand and validate the name of a depth camera topic. Raises `CapError` if it is invalid."""
    try:
        full_name = expand_topic_name(name, node.get_name(), node.get_namespace())
        validate_full_topic_name(full_name)
        return str(full_name)
    except (InvalidTopicNameException, ValueError) as error:
        raise CapError(f"Correct `depth_topic` or `camera_info_topic`. {error}") from None


def get_clock_offset_s() -> float:
    """Return ROS time minus monotonic time. The offset changes when the wall clock jumps."""
    return time.time() - time.monotonic()


def spin(node: Node, stop: StopSignal) -> None:
    """Run the node's callbacks until a stop signal, or until the launch process dies."""

    def check_launcher() -> None:
        if is_orphan():
            stop.requested = True

    executor = SingleThreadedExecutor()
    executor.add_node(node)
    create_steady_timer(node, _STOP_CHECK_PERIOD_S, check_launcher)
    gc.freeze()  # A full garbage collection over the imported modules would take most of a control step.
    while not stop.requested:
        executor.spin_once()


@contextlib.contextmanager
def spin_in_background(node: Node, stop: StopSignal) -> Iterator[None]:
    """Run the node's callbacks in a thread, for a process whose main thread runs another loop."""
    thread = threading.Thread(target=spin, args=(node, stop))
    thread.start()
    try:
        yield
    finally:
        stop.requested = True
        thread.join()


def flush_log_events(node: Node, *queues: LogEventQueue) -> None:
    """Drain `queues` into the node's logger."""
    for queue in queues:
        for level, message in queue.drain():
            # rclpy allows only one severity per call site.
            if level >= logging.WARNING:
                node.get_logger().warning(message)
            else:
                node.get_logger().info(message)


def _check_parameter_files(arguments: Sequence[str]) -> None:
    """Raise `CapError` if a `--params-file` is malformed. ROS would silently keep the last of two repeated keys."""
    for flag, path in zip(arguments, arguments[1:]):
        if flag == "--params-file":
            load_parameter_file(path)


def _check_ros_domain(node: Node, dds_domain: int | None) -> None:
    """Log the ROS domain, and reject one equal to `dds_domain`, which is None for a node without that parameter."""
    ros_domain = get_ros_domain(os.environ)
    if dds_domain is not None:
        require_separate_domains(ros_domain, dds_domain)
    elif ros_domain == ROBOT_DOMAIN:
        node.get_logger().warning(
            f"{DOMAIN_VARIABLE} is {ros_domain}, the DDS domain of a real G1, whose discovery data can crash ROS "
            "nodes. Unset it on a robot."
        )
    node.get_logger().info(
        f"ROS domain {ros_domain}. Other nodes join it with `export {DOMAIN_VARIABLE}={ros_domain}`."
    )


def _create_node(name: str, shared_memory: bool) -> Node:
    """Create the node in the DDS environment, and then restore the environment that child processes inherit."""
    original_environment = dict(os.environ)
    _set_environment(
        build_dds_environment(original_environment, rclpy.utilities.get_rmw_implementation_identifier(), shared_memory)
    )
    try:
        rclpy.init()
        return Node(name, automatically_declare_parameters_from_overrides=True)
    finally:
        _set_environment(original_environment)


def _set_environment(environment: Mapping[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


def _read_parameters(node: Node, config_type: type[Config]) -> Config:
    parameters = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    overrides = {name: value for name, value in parameters.items() if not is_builtin_parameter(name)}
    config: Any = parse_settings(config_type, overrides, f"{node.get_name()} parameter")
    # Only a node with the parameter `interface` can reach a robot.
    check_use_sim_time(node.get_name(), parameters, getattr(config, "interface", LOOPBACK))
    for field in dataclasses.fields(config):
        if get_key(field) not in overrides and field.default is not None:
            descriptor = ParameterDescriptor(description=field.metadata["help"], read_only=True)
            node.declare_parameter(get_key(field), getattr(config, field.name), descriptor)
    node.add_on_set_parameters_callback(
        lambda _: SetParametersResult(successful=False, reason="Parameters are read at start-up. Restart the node.")
    )
    return config
