"""A mock robot for latency measurements: firmware, operator and state at 1 kHz.

It has no physics, so it uses little CPU and needs no MuJoCo. It runs in a separate process on loopback, and records the
source timestamp of each command.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import multiprocessing
import secrets
import signal
import time
from multiprocessing.connection import Connection
from typing import Iterator, NamedTuple

import numpy as np

from cap_core.bundle.manifest import Manifest
from cap_core.unitree import dds
from cap_core.utils.process import LoopRate, acquire_role_lock
from cap_sim.emulator.dds_port import ROBOT_ROLE, RobotPort
from cap_sim.emulator.firmware import Firmware
from cap_sim.emulator.operator import ScriptedOperator

STATE_PERIOD_S = 0.001
_DDS_DOMAINS = range(80, 100)


class TopicStatistics(NamedTuple):
    """Timing of `rt/lowcmd` and `rt/lowstate` over one interval."""

    command_periods_ms: np.ndarray
    """[N] Differences between the source timestamps of consecutive commands."""
    state_rate_hz: float


class MockRobot:
    """A handle to a running mock-robot process."""

    def __init__(self, dds_domain: int, connection: Connection) -> None:
        self.dds_domain = dds_domain
        self._connection = connection

    def read_statistics(self) -> TopicStatistics:
        """Return the statistics since the previous call, and reset them."""
        self._connection.send(None)
        return TopicStatistics(*self._connection.recv())


class _NullGantry:
    def lower(self) -> bool:
        return True

    def release(self) -> None:
        pass


@contextlib.contextmanager
def start_mock_robot(manifest: Manifest) -> Iterator[MockRobot]:
    """Run a mock robot on a random DDS domain from 80 to 99, until the context exits."""
    dds.check_installation()
    dds_domain = secrets.choice(_DDS_DOMAINS)
    context = multiprocessing.get_context("spawn")
    parent_connection, child_connection = context.Pipe()
    process = context.Process(target=_run_mock_robot, args=(manifest, dds_domain, child_connection), daemon=True)
    with acquire_role_lock(ROBOT_ROLE, dds_domain):
        process.start()
        child_connection.close()
        try:
            yield MockRobot(dds_domain, parent_connection)
        finally:
            process.kill()
            process.join()


def _run_mock_robot(manifest: Manifest, dds_domain: int, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    firmware = Firmware(manifest.mode_machines[0])
    firmware.state.quat_wxyz[0] = 1
    operator = ScriptedOperator(firmware, _NullGantry(), "course", manifest.commands, manifest.commands.vx_m_s[1])
    port = RobotPort(dds_domain, firmware, queue_depth=64)
    command_timestamps_ns: list[int] = []
    state_count, interval_start_s = 0, time.monotonic()
    gc.freeze()
    loop_rate = LoopRate(STATE_PERIOD_S, max_backlog_s=0.01)
    for step_index in itertools.count():
        for payload, timestamp_ns, _ in port.command_reader.take():
            command_timestamps_ns.append(timestamp_ns)
            if firmware.on_command(payload):
                firmware.state.q_rad += 0.02 * (firmware.command.q_rad - firmware.state.q_rad)
        time_s = step_index * STATE_PERIOD_S
        port.publish_state(firmware.encode_state(time_s, operator.update(time_s)))
        state_count += 1
        if step_index % 20 == 0 and connection.poll():
            connection.recv()
            connection.send((np.diff(command_timestamps_ns) / 1e6, state_count / (time.monotonic() - interval_start_s)))
            command_timestamps_ns, state_count, interval_start_s = [], 0, time.monotonic()
        loop_rate.wait()
