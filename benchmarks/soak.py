"""A long walk on the real process graph, which checks for false guard triggers, timing drift and memory growth.

The simulated G1 gets a new command every few seconds. The real camera node plays a 480×270 recording of a level floor,
and every topic that is published only on demand has a subscriber.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import tyro
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image, Imu, JointState

from cap_core.messages import SafetyCondition
from cap_core.unitree import dds
from cap_core.unitree.remote import Remote
from cap_core.utils.rotation import compute_heading_rad, wrap_angle
from cap_evaluation.live.harness import LiveHarness, launch_stack, open_robot_port
from cap_ros import qos, topics
from cap_sim.config import SceneConfig

COMMAND_PERIOD_S = 3.0
MAX_RADIUS_M = 25.0
"""Beyond this distance from the origin the operator turns back, because the floor is finite."""
TIMING_KEYS = ("tick_time_max_ms", "latent_delay_max_ms", "link_period_max_ms", "state_period_max_ms")
ON_DEMAND_TOPICS = {
    topics.DEPTH_INPUT: Image,
    topics.DEPTH_DENOISED: Image,
    topics.JOINT_STATES: JointState,
    topics.IMU: Imu,
}


def sample_remote_state(harness: LiveHarness, rng: np.random.Generator) -> Remote:
    """Return random stick positions, or those that steer toward the origin if the robot is beyond `MAX_RADIUS_M`."""
    x_m, y_m, _ = harness.robot.position_m.tolist()
    if np.hypot(x_m, y_m) > MAX_RADIUS_M:
        error_rad = wrap_angle(np.arctan2(-y_m, -x_m) - compute_heading_rad(harness.robot.quat_wxyz.tolist()))
        return Remote(left_y=0.6, right_x=-error_rad / np.pi)
    forward, lateral, turn = rng.uniform((-0.5, -1, -0.6), (1, 1, 0.6)) * (rng.uniform(size=3) < (0.9, 0.3, 0.5))
    return Remote(left_y=forward, left_x=lateral, right_x=turn)


def main(minutes: int = 30) -> int:
    """Print resident memory and the maximum timings once a minute. The exit status is 1 if the walk ended early."""
    timings_ms: dict[str, list[float]] = defaultdict(list)

    def on_diagnostics(message: DiagnosticArray) -> None:
        for pair in (pair for status in message.status for pair in status.values if pair.key in TIMING_KEYS):
            timings_ms[pair.key].append(float(pair.value))

    rng, distance_m, scene = np.random.default_rng(0), 0.0, SceneConfig(terrain="flat")
    with open_robot_port() as port, launch_stack(port, scene, "cmd_vel", use_camera_node=True) as harness:
        node = harness.node
        node.create_subscription(DiagnosticArray, topics.DIAGNOSTICS, on_diagnostics, qos.make_best_effort_profile(8))
        for topic, message_type in ON_DEMAND_TOPICS.items():
            node.create_subscription(message_type, topic, lambda _: None, qos.make_best_effort_profile(1), raw=True)
        harness.wait_until_walking()
        harness.run_for(10)
        output_offset = len(harness.launch_output)
        for minute in range(minutes + 1):
            processes = harness.node_processes
            rss_mb = {name: round(process.memory_info().rss / 1e6, 1) for name, process in processes.items()}
            maxima_ms = {key: max(timings_ms.pop(key)) for key in TIMING_KEYS}
            memory = f"{sum(rss_mb.values()):.1f} MB {rss_mb}"
            print(f"minute {minute}: {distance_m:.0f} m, {memory}, {maxima_ms}", flush=True)
            for _ in range(round(60 / COMMAND_PERIOD_S) * (minute < minutes)):
                harness.simulation.operator.hold_remote(sample_remote_state(harness, rng))
                distance_m += harness.measure_displacement_m(COMMAND_PERIOD_S)
                if not (harness.is_upright and harness.stop_reason is SafetyCondition.NONE):
                    print(f"The walk ended early.\n{harness.launch_output}")
                    return 1
        print("Warnings:", [line for line in harness.launch_output[output_offset:].splitlines() if "WARN" in line])
    return 0


if __name__ == "__main__":
    dds.exit_process(tyro.cli(main))
