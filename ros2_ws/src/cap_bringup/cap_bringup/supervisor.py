"""Runs a process graph without the `ros2` command."""

from __future__ import annotations

import os
import subprocess
import time
from typing import NamedTuple

from cap_bringup.graph import RESPAWN_DELAY_S, NodeProcess, ProcessGraph
from cap_core.utils.process import StopSignal

POLL_PERIOD_S = 0.05
SHUTDOWN_TIMEOUT_S = 6.0
"""Time between SIGTERM and SIGKILL, for each process."""


class NodeExit(NamedTuple):
    """The exit of the node that ended a launch."""

    node_name: str
    exit_code: int
    """Negative if a signal killed the process."""


def run_graph(graph: ProcessGraph) -> NodeExit | None:
    """Start and respawn the processes until a node ends the launch. Returns None if a stop signal ends it first."""
    stop_signal = StopSignal()
    environment = {**os.environ, **graph.environment}
    children: dict[str, subprocess.Popen[bytes]] = {}

    def spawn_process(process: NodeProcess) -> None:
        children[process.name] = subprocess.Popen(process.command, env=environment, stdin=subprocess.DEVNULL)

    try:
        for process in graph.processes:
            spawn_process(process)
        while not stop_signal.requested:
            for process in graph.processes:
                exit_code = children[process.name].poll()
                if exit_code is None or stop_signal.requested:
                    continue
                if process.should_end_launch(exit_code):
                    return NodeExit(process.name, exit_code)
                time.sleep(RESPAWN_DELAY_S)
                spawn_process(process)
            time.sleep(POLL_PERIOD_S)
        return None
    finally:
        # The controller is terminated first, so that the robot is damped while the other nodes still run.
        for name in sorted(children, key=lambda name: name != "controller"):
            _terminate_process(children[name])


def _terminate_process(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(SHUTDOWN_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
