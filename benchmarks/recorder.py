"""Measures the recorder's CPU and memory use, and its effect on the command period as the robot receives it.

The camera node plays a 480×270 recording of a floor at 30 Hz, and the simulated G1 stands under the policy.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from cap_cli.commands.replay import ReplayCommand
from cap_core.unitree import dds
from cap_evaluation.latency import compute_percentiles
from cap_evaluation.live.harness import RECORDER_MODULE, launch_stack, open_robot_port
from cap_sim.config import SceneConfig
from cap_sim.emulator.dds_port import RobotPort


def measure_recorder(port: RobotPort, duration_s: float, parameters: dict[str, Any]) -> dict[str, Any]:
    """Measure one launch in which the recorder has the ROS parameters `parameters`."""
    scene = SceneConfig(terrain="flat")
    with launch_stack(port, scene, "cmd_vel", use_camera_node=True, recorder_parameters=parameters) as harness:
        harness.wait_until_walking()
        process = harness.node_processes.get(RECORDER_MODULE)
        timestamps_ns, take_samples = [], port.command_reader.take

        def take_and_record_timestamps() -> list[dds.Sample]:
            samples = take_samples()
            timestamps_ns.extend(sample.source_timestamp_ns for sample in samples)
            return samples

        port.command_reader.take = take_and_record_timestamps
        if process:
            process.cpu_percent()
        for _ in range(round(duration_s)):
            harness.run_for(1.0)
        port.command_reader.take = take_samples
        result = {"period_ms": compute_percentiles(np.diff(timestamps_ns) / 1e6), "upright": harness.is_upright}
        if process:
            result.update(cpu_percent=process.cpu_percent(), resident_mb=round(process.memory_info().rss / 2**20))
    return result


def main(seconds: float = 60.0) -> None:
    """Print the measurements of each recorder mode, and replay the recording."""
    with open_robot_port() as port, tempfile.TemporaryDirectory() as directory:
        bag = Path(directory, "bag")
        for mode, parameters in {"none": {"trip_s": 0}, "trips": {}, "record": {"record": str(bag)}}.items():
            print(mode, measure_recorder(port, seconds, parameters), flush=True)
        result = ReplayCommand(str(bag), write_video=False, report_directory=Path(directory, "report")).run()
        print(f"{(bag / 'bag_0.mcap').stat().st_size / 1e6 / result.data['duration_s']:.1f} MB/s\n{result.text}")


if __name__ == "__main__":
    tyro.cli(main)
    dds.exit_process(0)
