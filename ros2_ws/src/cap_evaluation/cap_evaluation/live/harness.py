"""Starts `cap up` as a user would, against a simulated G1 that runs in the calling process.

A fault can therefore be injected between two physics steps, and the response timed at the robot. All traffic stays on
the loopback interface.
"""

from __future__ import annotations

import contextlib
import os
import pty
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable, Iterator, Mapping, cast

import numpy as np
import psutil
import yaml
from rclpy.node import Node

from cap_bag.io.realsense_recording import write_realsense_recording
from cap_control.motor_link.link import LOCK_NAME
from cap_core.bundle.storage import Bundle
from cap_core.messages import ControllerState, SafetyCondition
from cap_core.unitree import dds
from cap_core.utils.process import StopSignal, acquire_role_lock, get_localhost_environment, is_role_locked
from cap_evaluation.latency import D435_480X270
from cap_evaluation.live.floor import make_floor_frames
from cap_ros.node_runner import open_temporary_node, spin_in_background
from cap_sim.config import OperatorMode, SceneConfig
from cap_sim.emulator.dds_port import ROBOT_ROLE, RobotPort
from cap_sim.emulator.firmware import Firmware
from cap_sim.emulator.real_time import RealTimeSimulation
from cap_sim.emulator.simulation import Simulation

DDS_DOMAIN, ROS_DOMAIN = 41, 61
TIMEOUT_S = 60.0
CONTROLLER_MODULE = "cap_control.controller.node"
LINK_MODULE = "cap_control.motor_link.process"
WORLD_MODEL_MODULE = "cap_perception.world_model.node"
CAMERA_MODULE = "cap_perception.camera.node"
RECORDER_MODULE = "cap_bag.recorder.node"

_CLOCK_OFFSET_SCRIPT = """
import mmap, struct, time
with open({path!r}, "rb") as file:
    offset = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
time.time = lambda original=time.time: original() + struct.unpack("d", offset)[0]
"""
"""A `sitecustomize` module that adds the float64 in a memory-mapped file to `time.time`."""
_EXEC_WITH_TERMINAL_SCRIPT = (
    "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); os.execv(sys.argv[1], sys.argv[1:])"
)
"""Makes standard input the controlling terminal, and executes its arguments."""


class LiveHarness:
    """One run of `cap up` in a pseudo-terminal. The simulation advances only inside `wait_until` and its callers."""

    def __init__(
        self, node: Node, port: RobotPort, simulation: Simulation, work_directory: Path, use_camera_node: bool
    ) -> None:
        self.node, self.port, self.simulation, self.robot = node, port, simulation, simulation.robot
        self.launch_output = ""
        """Everything that the launch has written to its terminal."""
        self.node_processes: dict[str, psutil.Process] = {}
        """By module name, as of the start of the walk. Looking them up during a fault would take too long."""
        self._real_time_simulation = RealTimeSimulation(node, port, simulation, publish_depth=not use_camera_node)
        self._work_directory, self._clock_offset_path = work_directory, work_directory / "clock_offset"

    def start_launcher(self, arguments: list[str]) -> None:
        """Start `cap up` with `arguments`."""
        self._clock_offset_path.write_bytes(bytes(8))
        script = _CLOCK_OFFSET_SCRIPT.format(path=str(self._clock_offset_path))
        (self._work_directory / "sitecustomize.py").write_text(script)
        self._terminal_fd, child_fd = pty.openpty()
        os.set_blocking(self._terminal_fd, False)
        command = [sys.executable, "-c", _EXEC_WITH_TERMINAL_SCRIPT, sys.executable, "-m", "cap_cli.main", "up"]
        python_paths = filter(None, (str(self._work_directory), os.environ.get("PYTHONPATH")))
        self.launcher = subprocess.Popen(
            [*command, *arguments],
            stdin=child_fd,
            stdout=child_fd,
            stderr=child_fd,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(python_paths)},
            start_new_session=True,
        )
        os.close(child_fd)

    def wait_until(self, predicate: Callable[[], object]) -> float:
        """Step the simulation until `predicate` returns a true value, and return the elapsed wall time in seconds."""
        start_s = time.monotonic()
        while not predicate():
            self._real_time_simulation.step()
            with contextlib.suppress(OSError):  # There is no output to read, or the terminal is closed.
                self.launch_output += os.read(self._terminal_fd, 65536).decode(errors="replace")
            if time.monotonic() - start_s > TIMEOUT_S:
                raise TimeoutError(f"The condition was not met within {TIMEOUT_S:.0f} s. Output:\n{self.launch_output}")
        return time.monotonic() - start_s

    def run_for(self, duration_s: float) -> None:
        """Step the simulation for `duration_s` of simulated time."""
        end_s = self.robot.time_s + duration_s
        self.wait_until(lambda: self.robot.time_s >= end_s)

    def measure_displacement_m(self, duration_s: float) -> float:
        """Run for `duration_s`, and return the distance between the pelvis's first and last positions."""
        start_m = self.robot.position_m.copy()
        self.run_for(duration_s)
        return float(np.linalg.norm(self.robot.position_m - start_m))

    def wait_until_walking(self) -> None:
        """Run until the robot has reached its commanded speed, and fill `node_processes`."""
        self.wait_until(lambda: self.simulation.operator.walk_start_s and self.stop_reason is SafetyCondition.NONE)
        children = psutil.Process(self.launcher.pid).children(recursive=True)
        self.node_processes = {
            child.cmdline()[2]: child for child in children if child.status() != psutil.STATUS_ZOMBIE
        }
        self.run_for(1.5)

    @property
    def stop_reason(self) -> SafetyCondition | None:
        """The reason for the current forced stand. It is None, not `NONE`, unless the controller's state is WALKING."""
        record = self._real_time_simulation.control_record
        return record.stop_reason if record and record.state is ControllerState.WALKING else None

    @property
    def is_stop_condition_active(self) -> bool:
        """Whether the controller reports a condition that prevents walking."""
        record = self._real_time_simulation.control_record
        return record is not None and record.stop_condition_active

    @property
    def is_damping(self) -> bool:
        """Whether the active motor command has damping and no stiffness."""
        return not self.robot.firmware.command.kp.any() and bool(self.robot.firmware.command.kd.any())

    @property
    def is_upright(self) -> bool:
        """Whether the robot is neither damping nor fallen."""
        return not (self.is_damping or self.simulation.has_fallen)

    def write_to_terminal(self, data: bytes) -> None:
        """Send `data` to the launcher as keyboard input."""
        os.write(self._terminal_fd, data)

    def close_terminal(self) -> None:
        """Hang up the terminal, as when its window is closed or its SSH session drops."""
        terminal_fd, self._terminal_fd = self._terminal_fd, -1
        os.close(terminal_fd)

    def set_clock_offset(self, offset_s: float) -> None:
        """Offset `time.time` by `offset_s` in every process of the launch. The system clock is not changed."""
        with self._clock_offset_path.open("r+b") as file:
            file.write(np.float64(offset_s).tobytes())

    def close(self) -> None:
        """Interrupt the launch, and wait until both the launcher and the motor link have exited."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.launcher.pid, signal.SIGCONT)
            os.killpg(self.launcher.pid, signal.SIGINT)
        self.wait_until(lambda: self.launcher.poll() is not None and not is_role_locked(LOCK_NAME, DDS_DOMAIN))
        with contextlib.suppress(OSError):
            self.close_terminal()


@contextlib.contextmanager
def open_robot_port() -> Iterator[RobotPort]:
    """Restrict this process's ROS traffic to localhost, and open its only `RobotPort`."""
    os.environ.update(get_localhost_environment(os.environ), ROS_DOMAIN_ID=str(ROS_DOMAIN))
    with acquire_role_lock(ROBOT_ROLE, DDS_DOMAIN):
        yield RobotPort(DDS_DOMAIN, Firmware(5), queue_depth=64)


@contextlib.contextmanager
def launch_stack(
    port: RobotPort,
    scene: SceneConfig,
    operator_mode: OperatorMode = "course",
    *,
    use_camera_node: bool = False,
    bundle: str = "",
    controller_parameters: Mapping[str, Any] | None = None,
    recorder_parameters: Mapping[str, Any] | None = None,
    shared_memory: bool = True,
) -> Iterator[LiveHarness]:
    """Run `cap up` against a simulation of `scene` for the duration of the context.

    Args:
        port: The result of `open_robot_port`.
        scene: The simulated robot and course.
        operator_mode: What the scripted operator does once the robot walks.
        use_camera_node: Replace the simulated camera by the real camera node, playing a recording of a level floor.
        bundle: Path of the bundle, or "" for the default one.
        controller_parameters: ROS parameters of the controller.
        recorder_parameters: ROS parameters of the recorder.
        shared_memory: Whether this process's ROS node may use the shared-memory transport.
    """
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        parameters_path, recording_path = directory / "params.yaml", directory / "floor.db3"
        parameters = {
            "controller": dict(controller_parameters or {}),
            "camera": {"playback": str(recording_path)},
            "recorder": {"trips": str(directory / "snapshots"), **(recorder_parameters or {})},
        }
        parameters_path.write_text(
            yaml.safe_dump({name: {"ros__parameters": values} for name, values in parameters.items()})
        )
        if use_camera_node:
            write_realsense_recording(recording_path, make_floor_frames(60), D435_480X270)
        node = stack.enter_context(open_temporary_node("live_harness", shared_memory))
        simulation = Simulation(scene, operator_mode, Bundle.load().manifest.commands)
        harness = LiveHarness(node, port, simulation, directory, use_camera_node)
        # A real StopSignal would replace the calling process's signal handlers.
        stack.enter_context(spin_in_background(node, cast(StopSignal, SimpleNamespace(requested=False))))
        port.command_reader.take()  # Discards the commands of an earlier launch.
        options = {"interface": dds.LOOPBACK, "dds-domain": DDS_DOMAIN, "ros-domain": ROS_DOMAIN, "bundle": bundle}
        flags = [f"--{key}={value}" for key, value in {**options, "params": parameters_path}.items() if value]
        harness.start_launcher([*flags, "--camera" if use_camera_node else "--no-camera"])
        stack.callback(harness.close)
        yield harness
