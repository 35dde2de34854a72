"""Checks of the robot, from its DDS topics. The only message sent is the motion switcher's CheckMode request."""

from __future__ import annotations

import os
import sys
import time
from typing import NamedTuple, Sequence

import numpy as np

from cap_control.controller.config import ControllerConfig
from cap_control.motor_link.link import LOCK_NAME
from cap_control.motor_link.listener import start_listener_thread
from cap_control.safety.responses import Diagnostic, Response, get_max_severity
from cap_control.safety.robot_monitor import RobotMonitor
from cap_core.camera.mount import MAX_STATIONARY_RAD_S
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.messages import SafetyCondition
from cap_core.robot import g1
from cap_core.unitree import dds
from cap_core.utils.process import LoopRate, is_role_locked

CHECK_NAMES = ("state", "variant", "factory controller", "other writers", "remote", "motors", "battery")
FIRST_STATE_TIMEOUT_S, MONITOR_DURATION_S = 3.0, 3.0
MIN_STATE_RATE_HZ = 250
"""Half of a G1's rate."""
MAX_CORRUPT_STATE_RATIO = 0.01

_POLL_PERIOD_S, _STATE_QUEUE_DEPTH = 0.004, 64
_STATE_CONDITIONS = (SafetyCondition.STATE,)
_MOTOR_CONDITIONS = (
    SafetyCondition.JOINT_RANGE,
    SafetyCondition.JOINT_SPEED,
    SafetyCondition.TORQUE,
    SafetyCondition.MOTOR_FAULT,
    SafetyCondition.TEMPERATURE,
)


class RobotCheckResult(NamedTuple):
    """The result of `monitor_robot`."""

    statuses: list[DiagnosticStatus]
    stationary_state: bytes | None
    """A `LowState` snapshot, or None unless the robot was stationary throughout."""


def monitor_robot(config: ControllerConfig, interface: str, mode_machines: tuple[int, ...]) -> RobotCheckResult:
    """Subscribe to the robot's topics for `MONITOR_DURATION_S`, and check them. `mode_machines` are the bundle's.

    Call this in a separate process: Unitree's SDK cannot run in one process with ROS, and crashes at interpreter exit.
    """
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The SDK prints each failed call.
    participant = dds.Participant(config.dds_domain, interface)
    monitor = RobotMonitor(mode_machines, config.link_timeout_s / 2)
    subscriber = monitor.state_subscriber
    state_reader = participant.create_reader(dds.LOWSTATE, _STATE_QUEUE_DEPTH)
    command_reader = participant.create_reader(dds.LOWCMD)
    start_listener_thread(participant, monitor, lambda: True)
    state_count, max_angular_speed_rad_s, diagnostics = 0, 0.0, {}
    loop_rate, deadline_s = LoopRate(_POLL_PERIOD_S), time.monotonic() + FIRST_STATE_TIMEOUT_S
    while (now_s := time.monotonic()) < deadline_s:
        state_count += sum(monitor.on_state(now_s, sample.payload, sample.writer_id) for sample in state_reader.take())
        if state_count:
            deadline_s = subscriber.first_received_s + MONITOR_DURATION_S
        if command_reader.take():
            monitor.arming_check.on_foreign_command(now_s)
        for diagnostic in monitor.evaluate_guards(now_s):
            diagnostics[diagnostic.condition, diagnostic.response, diagnostic.remedy] = diagnostic
        max_angular_speed_rad_s = max(max_angular_speed_rad_s, float(np.abs(subscriber.state.gyro_rad_s).max()))
        loop_rate.wait()
    if not state_count:
        message = subscriber.describe_missing_state(interface, config.dds_domain)
        return RobotCheckResult([DiagnosticStatus("state", Level.ERROR, message)], None)
    is_link_running = is_role_locked(LOCK_NAME, config.dds_domain)
    state_rate_hz = state_count / MONITOR_DURATION_S
    statuses = check_robot(monitor, list(diagnostics.values()), state_rate_hz, now_s, is_link_running)
    return RobotCheckResult(statuses, subscriber.snapshot if max_angular_speed_rad_s < MAX_STATIONARY_RAD_S else None)


def check_robot(
    monitor: RobotMonitor,
    diagnostics: Sequence[Diagnostic],
    state_rate_hz: float,
    now_s: float,
    is_link_running: bool,
) -> list[DiagnosticStatus]:
    """Return a status for each of `CHECK_NAMES`. "motors" is omitted for a variant that the bundle does not support.

    Args:
        monitor: The monitor that received the robot's messages.
        diagnostics: Everything that its guards reported.
        state_rate_hz: The rate of valid `rt/lowstate` messages.
        now_s: The current time, on the monitor's clock.
        is_link_running: Whether a CAP motor link runs on this computer.
    """
    metrics, mode_machine = monitor.get_metrics(), monitor.state_subscriber.state.mode_machine
    if variant_error := monitor.check_variant():
        variant_status, motor_statuses = DiagnosticStatus("variant", Level.ERROR, variant_error), []
    else:
        joint_count = g1.get_variant(mode_machine).present.sum()
        variant_status = DiagnosticStatus("variant", Level.OK, f"mode_machine {mode_machine}, {joint_count} joints.")
        temperatures = f"hottest casing {metrics['hottest_casing_c']} °C, winding {metrics['hottest_winding_c']} °C"
        motor_statuses = [_summarize_guards("motors", diagnostics, _MOTOR_CONDITIONS, f"No faults; {temperatures}.")]
    factory_error = monitor.arming_check.check_factory_controller(now_s)
    factory_level = Level.ERROR if factory_error else Level.OK
    return [
        _check_state(monitor, diagnostics, state_rate_hz),
        variant_status,
        DiagnosticStatus("factory controller", factory_level, factory_error or "Released."),
        _check_other_writers(monitor, diagnostics, is_link_running),
        _summarize_guards("remote", diagnostics, [SafetyCondition.REMOTE], "Transmitting."),
        *motor_statuses,
        _check_battery(monitor, diagnostics),
    ]


def _summarize_guards(
    check_name: str, diagnostics: Sequence[Diagnostic], conditions: Sequence[SafetyCondition], ok_message: str
) -> DiagnosticStatus:
    """Combine the diagnostics of `conditions`: an error if one would stop the robot, and a warning for any other."""
    matches = [diagnostic for diagnostic in diagnostics if diagnostic.condition in conditions]
    level = Level.ERROR if get_max_severity(matches, Response.STAND) else Level.WARN if matches else Level.OK
    return DiagnosticStatus(check_name, level, " ".join(dict.fromkeys(map(str, matches))) or ok_message)


def _check_state(monitor: RobotMonitor, diagnostics: Sequence[Diagnostic], rate_hz: float) -> DiagnosticStatus:
    metrics = monitor.get_metrics()
    corrupt_count, values = metrics["damaged_states"], {"rate_hz": rate_hz, **metrics}
    message = f"{rate_hz:.0f} Hz, {corrupt_count} with a bad CRC or invalid content."
    if rate_hz < MIN_STATE_RATE_HZ or corrupt_count / MONITOR_DURATION_S / rate_hz > MAX_CORRUPT_STATE_RATIO:
        remedy = "A G1 sends 500 valid messages per second. Check the cable and the CPU load."
        return DiagnosticStatus("state", Level.ERROR, f"{message} {remedy}", values)
    return _summarize_guards("state", diagnostics, _STATE_CONDITIONS, message)._replace(values=values)


def _check_other_writers(
    monitor: RobotMonitor, diagnostics: Sequence[Diagnostic], is_link_running: bool
) -> DiagnosticStatus:
    ok_message = "None on rt/lowcmd or rt/lowstate."
    status = _summarize_guards("other writers", diagnostics, [SafetyCondition.RIVAL], ok_message)
    if status.level is Level.OK:
        return status
    if is_link_running and monitor.state_subscriber.foreign_received_s < 0:
        message = (
            "rt/lowcmd has a writer, which is expected once the running CAP launch is armed. "
            "Stop the launch to rule out another writer."
        )
        return status._replace(level=Level.WARN, message=message)
    return status._replace(level=Level.ERROR)


def _check_battery(monitor: RobotMonitor, diagnostics: Sequence[Diagnostic]) -> DiagnosticStatus:
    if not monitor.battery:
        message = f"No messages on {dds.BATTERY}, so the battery guard is inactive. Check the battery's LEDs."
        return DiagnosticStatus("battery", Level.WARN, message)
    return _summarize_guards("battery", diagnostics, [SafetyCondition.BATTERY], f"{monitor.battery[1]}%.")
