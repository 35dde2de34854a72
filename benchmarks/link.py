"""Compares the motor link with an SDK baseline, each against the mock robot's 1 kHz state on loopback.

The baseline uses the SDK's message classes, a subscriber callback and the SDK's timer thread, in one process with the
networks. It also runs without the networks, which gives the figure that is comparable to the link's CPU use.
"""

from __future__ import annotations

import multiprocessing
import os
import time
from multiprocessing.synchronize import Event

import numpy as np
import psutil
import tyro

from cap_control.motor_link.link import LINK_PERIOD_S
from cap_core.bundle.session import POLICY, WORLD_MODEL
from cap_core.bundle.storage import Bundle
from cap_core.robot.observation import CONTROL_PERIOD_S, STEPS_PER_TICK
from cap_core.unitree import dds
from cap_core.utils.process import LoopRate
from cap_evaluation.latency import compute_percentiles, measure_latency
from cap_evaluation.mock_robot import start_mock_robot


def run_sdk_baseline(domain: int, with_networks: bool, started: Event) -> None:
    """Hold the standing pose as the SDK's examples do. Unlike the motor link, it validates and limits nothing."""
    from unitree_sdk2py.core.channel import ChannelFactoryInitialize, ChannelPublisher, ChannelSubscriber
    from unitree_sdk2py.idl.default import unitree_hg_msg_dds__LowCmd_
    from unitree_sdk2py.idl.unitree_hg.msg.dds_ import LowCmd_, LowState_
    from unitree_sdk2py.utils.crc import CRC
    from unitree_sdk2py.utils.thread import RecurrentThread

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    bundle = Bundle.load()
    pose, kp, kd = (values.tolist() for values in bundle.manifest.control.get_pose_and_gains())
    command, crc, latest = unitree_hg_msg_dds__LowCmd_(), CRC(), {}
    ChannelFactoryInitialize(domain, dds.LOOPBACK)
    publisher, subscriber = ChannelPublisher(dds.LOWCMD, LowCmd_), ChannelSubscriber(dds.LOWSTATE, LowState_)
    publisher.Init()
    subscriber.Init(lambda state: latest.update(state=state), 10)

    def publish_command() -> None:
        if latest:
            command.mode_machine = latest["state"].mode_machine
            for motor, *values in zip(command.motor_cmd, pose, kp, kd):
                motor.mode, motor.q, motor.kp, motor.kd = 1, *values
            command.crc = crc.Crc(command)
            publisher.Write(command)

    RecurrentThread(interval=LINK_PERIOD_S, target=publish_command).Start()
    networks = {graph.name: (bundle.open_session(graph), graph.inputs) for graph in (POLICY, WORLD_MODEL)}
    rate = LoopRate(CONTROL_PERIOD_S if with_networks else 1.0)
    for step in range(2**62):
        for name, (network, inputs) in networks.items():
            if with_networks and (name == POLICY.name or step % STEPS_PER_TICK == 0):
                network(**{tensor: np.zeros(shape) for tensor, shape in inputs.items()})
        if latest:
            started.set()
        rate.wait()


def measure_sdk_baseline(with_networks: bool, duration_s: float) -> tuple[float, dict[str, float]]:
    """Return the baseline's CPU use in percent of a core, and the percentiles of its command period in ms."""
    context = multiprocessing.get_context("spawn")
    started = context.Event()
    with start_mock_robot(Bundle.load().manifest) as robot:
        child = context.Process(target=run_sdk_baseline, args=(robot.dds_domain, with_networks, started), daemon=True)
        child.start()
        started.wait()
        process = psutil.Process(child.pid)
        robot.read_statistics()
        process.cpu_percent()
        time.sleep(duration_s)
        result = process.cpu_percent(), compute_percentiles(robot.read_statistics().command_periods_ms)
        child.kill()
    return result


def main(seconds: float = 30.0) -> None:
    """Print the CPU use and the command period of each implementation."""
    link_metrics = measure_latency(Bundle.load(), "cpu", seconds)
    rows = {
        f"CAP's link (real-time priority: {link_metrics['link_real_time']})": (
            link_metrics["link_cpu_percent"],
            link_metrics["lowcmd_period_ms"],
        ),
        "SDK baseline, link alone": measure_sdk_baseline(False, seconds),
        "SDK baseline, with the networks": measure_sdk_baseline(True, seconds),
    }
    for name, (cpu_percent, period_ms) in rows.items():
        print(f"{name:<42}{cpu_percent:5.1f}% of a core   period in ms: {period_ms}")


if __name__ == "__main__":
    tyro.cli(main)
