"""Builds the entries `controller`, `robot` and `sight` of `/diagnostics`."""

from __future__ import annotations

from cap_control.controller.state_machine import Controller
from cap_control.motor_link.protocol import LinkReport
from cap_control.safety.responses import Response, get_max_severity
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.messages import ControllerState, DepthStatus
from cap_core.robot.observation import CONTROL_PERIOD_S, STEPS_PER_TICK


def get_statuses(
    controller: Controller, report: LinkReport | None, now_s: float, timing: dict[str, float]
) -> list[DiagnosticStatus]:
    """Return all three entries. `timing` holds the node's timing metrics."""
    return [
        get_controller_status(controller, report, now_s, timing),
        get_robot_status(report, now_s, controller.config.link_timeout_s),
        get_depth_status(controller),
    ]


def get_controller_status(
    controller: Controller, report: LinkReport | None, now_s: float, timing: dict[str, float]
) -> DiagnosticStatus:
    """Return the entry `controller`: the state, and the cause of a forced stand or of damping."""
    config, stop_reason = controller.config, controller.velocity_limiter.stop_reason
    exchange, state = controller.latent_exchange, controller.state.label
    values: dict[str, float | str] = {
        "state": state,
        "steering": "cmd_vel" if controller.command_source.cmd_vel_enabled else "remote",
        **timing,
        "latent_age_ms": 1000 * CONTROL_PERIOD_S * max(exchange.step - STEPS_PER_TICK * exchange.deter_tick, 0),
        "provider": config.provider,
        "bundle": controller.bundle_identity[:12],
        "last_trip": "none",
    }
    link_event = report.last_fault_event if report else None
    if latest_event := max(filter(None, (link_event, controller.last_stop_event)), default=None):
        values.update(last_trip=latest_event[1], last_trip_age_s=now_s - latest_event[0])
    if stop_reason:
        return DiagnosticStatus("controller", Level.WARN, f"Standing: {stop_reason}", values)
    if report and link_event and controller.state is ControllerState.DAMPING and not report.arming_id:
        return DiagnosticStatus("controller", Level.ERROR, f"Damping: {link_event[1]}.", values)
    return DiagnosticStatus("controller", Level.OK, "Dry run." if config.dry_run else f"{state.capitalize()}.", values)


def get_robot_status(report: LinkReport | None, now_s: float, timeout_s: float) -> DiagnosticStatus:
    """Return the entry `robot`: the link's diagnostics and metrics, and whether it can arm."""
    if report is None or now_s - report.received_s > timeout_s:
        message = "No robot state. Switch the robot on, and check the cable and `interface`."
        return DiagnosticStatus("robot", Level.ERROR, message, report.metrics if report else {})
    values = {**report.metrics, "state_age_ms": 1000 * (now_s - report.received_s)}
    messages = [f"Found: {diagnostic}" for diagnostic in report.diagnostics]
    if report.arming_error:
        messages.insert(0, f"Cannot arm: {report.arming_error}")
    level = (
        Level.ERROR if get_max_severity(report.diagnostics, Response.STAND) else Level.WARN if messages else Level.OK
    )
    message = " ".join(messages) or ("Armed." if report.arming_id else "Ready to arm.")
    return DiagnosticStatus("robot", level, message, values)


def get_depth_status(controller: Controller) -> DiagnosticStatus:
    """Return the entry `sight`: the depth health, and the latest measurement of the camera's mounting angles."""
    depth_health, mount_error = controller.depth_monitor.depth_health, controller.mount_error
    values = {"health": depth_health.health if depth_health else 0.0, "blind_s": controller.depth_monitor.blind_s}
    if mount_error:
        values.update(mount_pitch_error_deg=mount_error.pitch_deg, mount_roll_error_deg=mount_error.roll_deg)
    if controller.depth_fault:
        return DiagnosticStatus("sight", Level.ERROR, f"Blind: {controller.depth_fault}", values)
    if depth_health and depth_health.status is not DepthStatus.CLEAR:
        message = f"The image is {depth_health.status.name.lower()}. Check the camera."
        return DiagnosticStatus("sight", Level.WARN, message, values)
    if mount_error and not mount_error.angles_in_range:
        message = f"The camera is misaligned by {mount_error.describe_angles()}"
        return DiagnosticStatus("sight", Level.WARN, message, values)
    return DiagnosticStatus("sight", Level.OK, "Clear.", values)
