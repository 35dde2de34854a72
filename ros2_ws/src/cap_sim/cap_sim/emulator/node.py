"""The node `sim_robot`: the simulated G1 on Unitree's DDS topics, and its camera on the topics of realsense-ros."""

from __future__ import annotations

import contextlib
import functools
import json
from pathlib import Path
from typing import Callable

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image

from cap_core.bundle.storage import Bundle
from cap_core.errors import CapError
from cap_core.utils.process import StopSignal, acquire_role_lock
from cap_ros import conversion, qos, topics
from cap_ros.node_runner import flush_log_events, run_node, spin_in_background
from cap_sim.config import FRAMES_FILE, OUTCOME_FILE, SimRobotConfig
from cap_sim.emulator.dds_port import ROBOT_ROLE, RobotPort
from cap_sim.emulator.real_time import RealTimeSimulation
from cap_sim.emulator.simulation import Simulation
from cap_sim.rendering.viewer import open_viewer

START_TIMEOUT_S = 45.0
EXIT_DELAY_S = 0.6


def _subscribe_frame_buffer(node: Node, simulation: Simulation) -> None:
    """Store the world model's input and denoised images, if the simulation records a video."""

    def on_image(add_image: Callable[[float, np.ndarray], None], message: Image) -> None:
        add_image(simulation.robot.time_s, conversion.depth_from_message(message).copy())

    if buffer := simulation.frame_buffer:
        for topic, add_image in ((topics.DEPTH_INPUT, buffer.add_input), (topics.DEPTH_DENOISED, buffer.add_denoised)):
            callback = functools.partial(on_image, add_image)
            node.create_subscription(Image, topic, callback, qos.make_best_effort_profile(2))


def _run_simulation_loop(node: Node, config: SimRobotConfig, simulation: Simulation, stop: StopSignal) -> None:
    robot = simulation.robot
    real_time_simulation = RealTimeSimulation(node, RobotPort(config.dds_domain, robot.firmware), simulation)
    node.get_logger().info(f"The simulated G1 is on the gantry (terrain {config.terrain}, seed {config.seed}).")
    trial_end_s = None
    while not stop.requested:
        real_time_simulation.step()
        flush_log_events(node, robot.firmware.log_events)
        if simulation.outcome and trial_end_s is None:
            trial_end_s = robot.time_s
            node.get_logger().info(simulation.outcome.format_summary())
        if config.report_dir:
            if trial_end_s is not None and robot.time_s > trial_end_s + EXIT_DELAY_S:
                return
            if simulation.operator.walk_start_s is None and robot.time_s > START_TIMEOUT_S:
                raise CapError(
                    f"The robot did not start to walk within {START_TIMEOUT_S:.0f} s. See the log for the cause."
                )


def _run_sim_robot(node: Node, config: SimRobotConfig, stop: StopSignal) -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(acquire_role_lock(ROBOT_ROLE, config.dds_domain))
        ranges = Bundle.load(config.bundle).manifest.commands
        simulation = Simulation(config, config.pilot, ranges, record_video=bool(config.report_dir))
        _subscribe_frame_buffer(node, simulation)
        if config.viewer:
            stack.enter_context(open_viewer(simulation.robot.model, simulation.robot.data))
        stack.enter_context(spin_in_background(node, stop))
        _run_simulation_loop(node, config, simulation, stop)
    if simulation.outcome and simulation.frame_buffer:
        simulation.frame_buffer.save(Path(config.report_dir) / FRAMES_FILE)
        (Path(config.report_dir) / OUTCOME_FILE).write_text(json.dumps(simulation.outcome.to_document()))


def main() -> None:
    """Run the node."""
    run_node("sim_robot", SimRobotConfig, _run_sim_robot, shared_memory=False)


if __name__ == "__main__":
    main()
