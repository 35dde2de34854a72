"""Faults to inject into the process graph while the robot walks, each with the response that it requires."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import signal
import subprocess
import sys
from typing import Callable, ContextManager, Iterator, NamedTuple

import psutil
from std_srvs.srv import Trigger

from cap_core.messages import SafetyCondition
from cap_core.termination import TerminationReason
from cap_core.unitree import dds, remote
from cap_core.unitree.remote import Remote
from cap_core.unitree.serialization import LowCmd
from cap_evaluation.live.harness import (
    CAMERA_MODULE,
    CONTROLLER_MODULE,
    LINK_MODULE,
    RECORDER_MODULE,
    WORLD_MODEL_MODULE,
    LiveHarness,
)
from cap_ros import topics
from cap_sim.config import FaultName
from cap_sim.terrains import TERRAINS, TerrainName

FORWARD_REMOTE = Remote(left_y=0.8)


class FaultResult(NamedTuple):
    """Whether the stack responded as required, and its reaction time if the fault requires a reaction."""

    passed: bool
    reaction_s: float | None = None


InjectFault = Callable[[LiveHarness], object]
RunCase = Callable[[LiveHarness], FaultResult]


class FaultCase(NamedTuple):
    """A function that injects a fault and checks the response, and the launch settings that it needs."""

    run: RunCase
    terrain: TerrainName = "flat"
    needs_camera_node: bool = False
    needs_nan_bundle: bool = False


def _send_signal(module: str, signal_number: int) -> InjectFault:
    return lambda harness: harness.node_processes[module].send_signal(signal_number)


def _activate_fault(fault: FaultName) -> InjectFault:
    return lambda harness: setattr(harness.simulation.fault_injector, "active_fault", fault)


def _hold_remote(remote_state: Remote) -> InjectFault:
    return lambda harness: harness.simulation.operator.hold_remote(remote_state)


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _expect_damping(inject_fault: InjectFault) -> RunCase:
    """Require that the robot damps, and keeps damping."""

    def run_case(harness: LiveHarness) -> FaultResult:
        was_upright = harness.is_upright
        inject_fault(harness)
        reaction_s = harness.wait_until(lambda: harness.is_damping)
        harness.run_for(0.5)
        passed = was_upright and harness.is_damping and not harness.robot.firmware.rejection_counts
        return FaultResult(passed, reaction_s)

    return run_case


def _expect_shutdown(inject_fault: InjectFault) -> RunCase:
    """Require that the robot damps, and that every process of the launch exits."""

    def run_case(harness: LiveHarness) -> FaultResult:
        result = _expect_damping(inject_fault)(harness)
        processes = harness.node_processes.values()
        harness.wait_until(lambda: harness.launcher.poll() is not None and not any(map(_is_alive, processes)))
        return result._replace(passed=result.passed and harness.is_damping and "Traceback" not in harness.launch_output)

    return run_case


def _expect_stand(expected_reason: SafetyCondition, inject_fault: InjectFault, is_recoverable: bool = True) -> RunCase:
    """Require that the robot stands until the operator resumes, and then walks again if the fault is recoverable."""

    def run_case(harness: LiveHarness) -> FaultResult:
        operator = harness.simulation.operator
        operator.hold_remote(FORWARD_REMOTE)
        inject_fault(harness)
        reaction_s = harness.wait_until(lambda: harness.stop_reason is not SafetyCondition.NONE)
        passed = harness.stop_reason is expected_reason
        if is_recoverable:
            harness.simulation.fault_injector.active_fault = "none"
            harness.wait_until(lambda: not harness.is_stop_condition_active)
        harness.run_for(1.5)
        passed &= harness.measure_displacement_m(1.0) < 0.1
        if is_recoverable:
            for remote_state in (Remote(), Remote(remote.WALK), FORWARD_REMOTE):
                operator.hold_remote(remote_state)
                harness.run_for(0.2)
            passed &= harness.measure_displacement_m(1.0) > 0.3
        return FaultResult(passed and harness.is_upright, reaction_s)

    return run_case


def _expect_walking(apply_disturbance: Callable[[LiveHarness], ContextManager[object]]) -> RunCase:
    """Require that the robot reaches the goal, or walks for 2 s on open ground, without a forced stand."""

    def run_case(harness: LiveHarness) -> FaultResult:
        simulation, initial_stop_count = harness.simulation, len(harness.simulation.operator.stop_reasons)
        with apply_disturbance(harness):
            if TERRAINS[simulation.episode.course.terrain].is_open_ground:
                harness.run_for(1.0)
                passed = harness.measure_displacement_m(1.0) > 0.3 and harness.is_upright
            else:
                harness.wait_until(lambda: simulation.outcome)
                outcome = simulation.outcome
                passed = outcome is not None and outcome.termination_reason is TerminationReason.SUCCESS
        return FaultResult(passed and len(simulation.operator.stop_reasons) == initial_stop_count)

    return run_case


@contextlib.contextmanager
def _drop_packets(harness: LiveHarness) -> Iterator[None]:
    harness.simulation.fault_injector.active_fault = "packet_loss"
    yield
    harness.simulation.fault_injector.active_fault = "none"


@contextlib.contextmanager
def _step_wall_clock(harness: LiveHarness) -> Iterator[None]:
    for offset_s in (-2.0, 3600.0, -3600.0):
        harness.set_clock_offset(offset_s)
        harness.run_for(1.0)
    yield


@contextlib.contextmanager
def _saturate_core(_: LiveHarness) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as busy_loop:
        try:
            os.sched_setaffinity(busy_loop.pid, {min(os.sched_getaffinity(0))})
            yield
        finally:
            busy_loop.kill()


@contextlib.contextmanager
def _signal_recorder(signal_number: int, harness: LiveHarness) -> Iterator[None]:
    recorder = harness.node_processes[RECORDER_MODULE]
    recorder.send_signal(signal_number)
    yield
    if signal_number == signal.SIGSTOP:
        recorder.send_signal(signal.SIGCONT)


def _run_foreign_publisher(harness: LiveHarness) -> FaultResult:
    """Publish `rt/lowcmd` at 50 Hz, like a second controller. The simulated robot ignores writers in its process."""
    writer, payload = harness.port.bus.create_writer(dds.LOWCMD), LowCmd().encode()
    harness.run_for(0.5)
    step_counter = itertools.count()

    def publish_and_check_damping() -> bool:
        if next(step_counter) % 10 == 0:
            writer.write(payload)
        return harness.is_damping

    reaction_s = harness.wait_until(publish_and_check_damping)
    harness.run_for(0.5)
    return FaultResult(harness.is_damping and "Damping: another program" in harness.launch_output, reaction_s)


def _call_service(service_name: str, expect_response: Callable[[InjectFault], RunCase]) -> RunCase:
    """Use a service call as the fault. Discovery happens first, so that only the call is timed."""

    def run_case(harness: LiveHarness) -> FaultResult:
        client = harness.node.create_client(Trigger, service_name)
        harness.wait_until(client.service_is_ready)
        harness.run_for(0.5)
        return expect_response(lambda _: client.call_async(Trigger.Request()))(harness)

    return run_case


FAULT_CASES = {
    "controller_killed": FaultCase(_expect_shutdown(_send_signal(CONTROLLER_MODULE, signal.SIGKILL))),
    "controller_frozen": FaultCase(_expect_damping(_send_signal(CONTROLLER_MODULE, signal.SIGSTOP))),
    "controller_nan": FaultCase(_expect_damping(_hold_remote(Remote(left_x=-1.0))), needs_nan_bundle=True),
    "state_stops": FaultCase(_expect_damping(_activate_fault("state"))),
    "remote_stop": FaultCase(_expect_damping(_hold_remote(Remote(remote.STOP)))),
    "damp_service": FaultCase(_call_service(topics.DAMP_SERVICE, _expect_damping)),
    "encoder_fails": FaultCase(_expect_damping(_activate_fault("encoder"))),
    "rival": FaultCase(_run_foreign_publisher),
    "link_killed": FaultCase(_expect_damping(_send_signal(LINK_MODULE, signal.SIGKILL))),
    "link_frozen": FaultCase(_expect_damping(_send_signal(LINK_MODULE, signal.SIGSTOP))),
    "ctrl_c": FaultCase(_expect_shutdown(lambda harness: harness.write_to_terminal(b"\x03"))),
    "sigterm": FaultCase(_expect_shutdown(lambda harness: harness.launcher.terminate())),
    "terminal_closed": FaultCase(_expect_shutdown(LiveHarness.close_terminal)),
    "launcher_killed": FaultCase(_expect_shutdown(lambda harness: harness.launcher.kill())),
    "world_model_killed": FaultCase(
        _expect_stand(SafetyCondition.BLIND, _send_signal(WORLD_MODEL_MODULE, signal.SIGKILL))
    ),
    "camera_node_killed": FaultCase(
        _expect_stand(SafetyCondition.BLIND, _send_signal(CAMERA_MODULE, signal.SIGKILL)), needs_camera_node=True
    ),
    "camera_covered": FaultCase(_expect_stand(SafetyCondition.BLIND, _activate_fault("cover"))),
    "remote_lost": FaultCase(_expect_stand(SafetyCondition.REMOTE, _activate_fault("remote"))),
    "stop_service": FaultCase(
        _call_service(topics.STOP_SERVICE, functools.partial(_expect_stand, SafetyCondition.REQUEST))
    ),
    "motor_hot": FaultCase(_expect_stand(SafetyCondition.TEMPERATURE, _activate_fault("heat"), is_recoverable=False)),
    "battery_empty": FaultCase(
        _expect_stand(SafetyCondition.BATTERY, _activate_fault("battery"), is_recoverable=False)
    ),
    "packet_loss": FaultCase(_expect_walking(_drop_packets), "mixed"),
    "clock_steps": FaultCase(_expect_walking(_step_wall_clock), "mixed"),
    "busy_core": FaultCase(_expect_walking(_saturate_core), "mixed"),
    "recorder_killed": FaultCase(_expect_walking(functools.partial(_signal_recorder, signal.SIGKILL)), "mixed"),
    "recorder_frozen": FaultCase(_expect_walking(functools.partial(_signal_recorder, signal.SIGSTOP)), "mixed"),
}
"""The keys are the choices of `benchmarks/faults.py --only`."""
