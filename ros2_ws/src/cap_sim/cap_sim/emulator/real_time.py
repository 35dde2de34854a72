"""Runs a `Simulation` in real time, on Unitree's DDS topics and the topics of realsense-ros."""

from __future__ import annotations

import contextlib
import time

from rclpy.node import Node
from sensor_msgs.msg import Joy

from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.messages import ControlRecord
from cap_core.utils.process import LoopRate
from cap_ros import conversion, qos, topics
from cap_ros.depth_publisher import DepthPublisher
from cap_sim.emulator.dds_port import RobotPort
from cap_sim.emulator.simulation import Simulation
from cap_sim.scene.builder import PHYSICS_STEP_S

MAX_BACKLOG_S = 0.03
"""The simulation catches up on a stall of up to this length. Time lost beyond that is dropped."""


class RealTimeSimulation:
    """The caller must spin `node`. With `publish_depth` off, another node has to publish the depth images."""

    def __init__(self, node: Node, port: RobotPort, simulation: Simulation, publish_depth: bool = True) -> None:
        self.control_record: ControlRecord | None = None
        """The controller's latest record."""
        self._port, self._simulation = port, simulation
        self._depth_publisher = DepthPublisher(node) if publish_depth else None
        # The phase of half a step puts each physics step between two cycles of the motor link.
        self._rate = LoopRate(PHYSICS_STEP_S, PHYSICS_STEP_S / 2, MAX_BACKLOG_S)
        port.firmware = simulation.robot.firmware
        node.create_subscription(Joy, topics.CONTROL, self._on_control_record, qos.make_best_effort_profile(1))

    def step(self) -> None:
        """Sleep until the next physics step is due, run it, and publish the results."""
        simulation = self._simulation
        self._rate.wait()
        for sample in self._port.command_reader.take():
            simulation.on_command(sample.payload)
        if state := simulation.step():
            self._port.publish_state(state)
        if simulation.is_frame_due and self._depth_publisher:
            stamp_s, depth_mm = time.time(), simulation.capture_depth_mm()
            if depth_mm is not None:
                self._depth_publisher.publish(depth_mm, NETWORK_CAMERA, stamp_s)
            # ROS discovery can take seconds.
            is_discovered = self._depth_publisher.has_subscribers() and self.control_record is not None
            simulation.operator.is_camera_connected = is_discovered

    def _on_control_record(self, message: Joy) -> None:
        with contextlib.suppress(conversion.LayoutError):
            self.control_record = conversion.record_from_message(message)
            self._simulation.operator.on_control_record(self.control_record)
