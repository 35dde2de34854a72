"""The logic of the motor link: when to send nothing, when to forward the controller's targets, and when to damp."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cap_control.motor_link.protocol import JointTargets, LinkReport, make_damping_targets
from cap_control.motor_link.state_subscriber import NON_FINITE_ERROR
from cap_control.safety.responses import Diagnostic, Response, get_max_severity
from cap_control.safety.robot_monitor import MAX_TILT_RAD, RobotMonitor
from cap_core.diagnostics import STATUS_PERIOD_S, RateMeter
from cap_core.messages import SafetyCondition
from cap_core.robot import g1
from cap_core.unitree import remote
from cap_core.unitree.remote import PressDetector, Remote
from cap_core.unitree.serialization import MOTOR_ENABLED, LowCmd
from cap_core.utils.log_events import LogEventQueue

LOCK_NAME = "motor link"
"""The role lock that allows one link for each DDS domain on this computer."""
LINK_PERIOD_S = 0.002
TICK_PHASE_S = 0.0003
"""Offset of a control step from a link cycle. The step reads the latest state and finishes before the next cycle."""
FIRST_STATE_TIMEOUT_S = 5.0
"""Time without a valid state after which the link logs the cause. It keeps waiting."""


@dataclass(frozen=True)
class LinkConfig:
    """Settings of the link process, which `LinkClient` passes to it as JSON."""

    interface: str
    interface_wait_s: float
    dds_domain: int
    timeout_s: float
    """Age of the robot state, or of the targets, at which the link damps."""
    mode_machines: tuple[int, ...]
    dry_run: bool = False
    fallback_mode_machine: int | None = None
    """Set in a link that replaces a killed one. It damps a robot of this variant immediately, and never arms."""


def clamp_targets(
    pd_targets: np.ndarray, q_rad: np.ndarray, dq_rad_s: np.ndarray, max_torque_nm: np.ndarray
) -> np.ndarray:
    """Clamp the target angles so that no motor exceeds its torque limit or pushes its joint into a hard stop.

    A PD policy requests torque with targets beyond a joint's range, so these are allowed while the joint is within it.

    Args:
        pd_targets: [3, 29], as in `JointTargets`.
        q_rad: Measured joint angles [29].
        dq_rad_s: Measured joint velocities [29].
        max_torque_nm: Torque limits [29].

    Returns:
        Target angles [29], in rad.
    """
    target_rad, kp, kd = pd_targets
    target_rad = np.where(q_rad > g1.UPPER_RAD, np.minimum(target_rad, g1.UPPER_RAD), target_rad)
    target_rad = np.where(q_rad < g1.LOWER_RAD, np.maximum(target_rad, g1.LOWER_RAD), target_rad)
    stiffness = np.maximum(kp, 1)  # With kp = 0 the target has no effect, so its bound is arbitrary.
    zero_torque_rad, max_offset_rad = q_rad + kd * dq_rad_s / stiffness, max_torque_nm / stiffness
    return np.minimum(np.maximum(target_rad, zero_torque_rad - max_offset_rad), zero_torque_rad + max_offset_rad)


class MotorLink:
    """Converts the latest targets into motor commands, and runs the guards that must survive a controller failure.

    The link starts silent, which means that it sends no commands. Only the remote can arm it. After that it sends a
    command in every cycle: a fault disarms it, and it then damps until it is armed again.

    In each cycle, pass in the received messages, send the result of `compute_command`, and then call `make_report`.
    """

    def __init__(self, config: LinkConfig, now_s: float) -> None:
        self.log_events = LogEventQueue()
        self.monitor = RobotMonitor(config.mode_machines, max_state_gap_s=config.timeout_s / 2)
        self._config = config
        self._subscriber = self.monitor.state_subscriber
        self._start_s = now_s
        self._press_detector = PressDetector()
        self._targets = JointTargets(-math.inf, 0, make_damping_targets())
        self._targets_are_finite = True
        self._arming_id = 0
        self._acknowledged_arming_id = 0
        """The highest `arming_id` for which the controller has sent targets."""
        self._is_armed = False
        self._last_fault_event: tuple[float, str] | None = None
        self._diagnostics: list[Diagnostic] = []
        self._metrics = _LinkMetrics(now_s)
        self._command = LowCmd()
        self._variant: g1.Variant | None = None
        """None while the link is silent."""
        if config.fallback_mode_machine is not None:
            self._set_variant(config.fallback_mode_machine)
            self._last_fault_event = (now_s, "the motor link was killed or hung")

    @property
    def is_armed(self) -> bool:
        """Whether targets are forwarded to the motors."""
        return self._is_armed

    def has_fresh_state(self, now_s: float) -> bool:
        """Return whether the latest robot state is no older than `timeout_s`."""
        return now_s - self._subscriber.received_s <= self._config.timeout_s

    def on_targets(self, targets: JointTargets) -> None:
        """Store the controller's latest targets, which are also its heartbeat."""
        self._targets = targets
        self._acknowledged_arming_id = max(self._acknowledged_arming_id, targets.arming_id)
        self._targets_are_finite = bool(np.isfinite(targets.pd_targets).all())
        if not self._targets_are_finite:
            self._disarm(targets.stamp_s, "the controller's targets are not finite")
        if targets.damping_requested:
            self._disarm(targets.stamp_s, "requested over ROS")

    def on_state(self, now_s: float, payload: bytes, writer_id: int = 0) -> None:
        """Process a message from `rt/lowstate`. `writer_id` identifies its publisher."""
        subscriber, previous_s = self._subscriber, self._subscriber.received_s
        if not self.monitor.on_state(now_s, payload, writer_id):
            if subscriber.error == NON_FINITE_ERROR:
                self._disarm(now_s, "the robot state is not finite")
            return
        if previous_s == -math.inf:
            self.log_events.info(f"Found a G1 (mode_machine {subscriber.state.mode_machine}).")
        else:
            self._metrics.state_meter.record(now_s - previous_s)
        self._update_arming(now_s, Remote.decode(subscriber.state.remote))

    def compute_command(self, now_s: float) -> bytes | None:
        """Check the timeouts, and return this cycle's payload for `rt/lowcmd`. Returns None while silent."""
        if not self.has_fresh_state(now_s):
            self._disarm(now_s, "the robot state timed out")
            self._log_missing_state(now_s)
        if now_s - self._targets.stamp_s > self._config.timeout_s:
            self._disarm(now_s, "the controller timed out")
        if self._acknowledged_arming_id == self._arming_id != self._targets.arming_id:
            self._disarm(now_s, "the robot state reached the controller too late")
        if self._variant is None or not self._is_armed or self._targets.arming_id != self._arming_id:
            return self.make_damping_command()
        pd_targets, state = self._targets.pd_targets, self._subscriber.state
        target_rad = clamp_targets(pd_targets, state.q_rad, state.dq_rad_s, self._variant.torque_nm)
        return self._encode_command(target_rad, pd_targets)

    def make_report(self, now_s: float) -> LinkReport:
        """Evaluate the monitor's guards, and build the report for the controller. A DAMP acts on the next command."""
        diagnostics = self.monitor.evaluate_guards(now_s)
        if diagnostics:
            self._log_new_diagnostics(diagnostics)
            if fault := get_max_severity(diagnostics, Response.DAMP):
                self._disarm(now_s, fault.cause)
        self._diagnostics = diagnostics
        return LinkReport(
            self._subscriber.received_s,
            self._subscriber.snapshot,
            self._arming_id if self._is_armed else 0,
            self._variant is None,
            diagnostics,
            None if self._is_armed else self._check_arming(now_s, diagnostics),
            self._last_fault_event,
            self._metrics.update(now_s, self.monitor),
        )

    def make_damping_command(self) -> bytes | None:
        """Return the payload that damps every motor, or None while silent, when another program may control them."""
        if self._variant is None:
            return None
        pd_targets = make_damping_targets()
        return self._encode_command(pd_targets[0], pd_targets)

    def _encode_command(self, target_rad: np.ndarray, pd_targets: np.ndarray) -> bytes:
        """Serialize `target_rad` [29] with the gains of `pd_targets` [3, 29], for the motors that the variant has."""
        assert self._variant is not None
        command = self._command
        for field, values in zip((command.q_rad, command.kp, command.kd), (target_rad, *pd_targets[1:])):
            np.copyto(field, values, where=self._variant.present)
        return command.encode()

    def _set_variant(self, mode_machine: int) -> None:
        self._variant = g1.get_variant(mode_machine)
        self._command = LowCmd()
        self._command.mode_machine = mode_machine
        self._command.motor_mode[self._variant.present] = MOTOR_ENABLED

    def _update_arming(self, now_s: float, remote_state: Remote) -> None:
        """Arm on the operator's request, or run the checks that apply to every new state while armed."""
        pressed = self._press_detector.update(remote_state.buttons)
        arming_check = self.monitor.arming_check
        arming_check.on_remote(remote_state)
        if not self._is_armed:
            if pressed == remote.ARM:
                self._try_arm(now_s)
            elif pressed == remote.STOP and arming_check.check_factory_controller(now_s):
                self.log_events.warn(
                    f"Select does not stop the factory controller. To damp it, {remote.FACTORY_STOP_INSTRUCTION}."
                )
        elif remote_state.stop_requested:
            self._disarm(now_s, "requested on the remote")
        elif arming_check.is_diagnostic_pose_active:
            self._disarm(now_s, "L2+A started the firmware's diagnostic pose, which L2+B ends")
        elif self.monitor.is_tilted:
            self._disarm(now_s, f"the pelvis tilted beyond {MAX_TILT_RAD} rad")
        elif self._subscriber.state.mode_machine != self._command.mode_machine:
            self._disarm(now_s, "the robot's mode_machine changed")

    def _try_arm(self, now_s: float) -> None:
        error = self._check_arming(now_s, self.monitor.evaluate_guards(now_s))
        if error or self._config.dry_run:
            self.log_events.warn(f"Not arming: {error or 'this is a dry run. All arming checks passed.'}")
            return
        self._set_variant(self._subscriber.state.mode_machine)
        self._arming_id += 1
        self._is_armed = True
        self.log_events.info("Armed and damping. Press Up to stand up.")

    def _check_arming(self, now_s: float, diagnostics: list[Diagnostic]) -> str | None:
        if self._config.fallback_mode_machine is not None:
            return "this link replaces a failed one and can only damp. Restart the launch."
        if now_s - self._targets.stamp_s > self._config.timeout_s or not self._targets_are_finite:
            return "the controller sends no valid targets. Restart the launch if this persists."
        return self.monitor.check_arming(now_s, diagnostics)

    def _log_new_diagnostics(self, diagnostics: list[Diagnostic]) -> None:
        """Log each diagnostic once. Foreign publishers are not logged while the link is silent: they are expected."""
        logged = {(diagnostic.condition, diagnostic.response) for diagnostic in self._diagnostics}
        for diagnostic in diagnostics:
            is_new = (diagnostic.condition, diagnostic.response) not in logged
            if is_new and (self._variant or diagnostic.condition is not SafetyCondition.RIVAL):
                self.log_events.warn(f"Found: {diagnostic}")

    def _disarm(self, now_s: float, cause: str) -> None:
        if self._is_armed:
            self._is_armed, self._last_fault_event = False, (now_s, cause)
            self.log_events.warn(f"Damping: {cause}. Press Start to arm again.")

    def _log_missing_state(self, now_s: float) -> None:
        subscriber, config = self._subscriber, self._config
        last_state_was_valid = subscriber.received_s > -math.inf and subscriber.error is None
        if not last_state_was_valid and now_s - max(self._start_s, subscriber.received_s) >= FIRST_STATE_TIMEOUT_S:
            cause = subscriber.describe_missing_state(config.interface, config.dds_domain)
            self.log_events.set_fault(f"{cause} Still waiting.")


class _LinkMetrics:
    """The link's values on `/diagnostics`, recomputed every `STATUS_PERIOD_S`."""

    def __init__(self, now_s: float) -> None:
        self.state_meter, self._cycle_meter = RateMeter("state", "period", now_s), RateMeter("link", "period", now_s)
        self._last_cycle_s = self._last_collected_s = now_s
        self._values: dict[str, float] = {}

    def update(self, now_s: float, monitor: RobotMonitor) -> dict[str, float]:
        self._cycle_meter.record(now_s - self._last_cycle_s)
        self._last_cycle_s = now_s
        if now_s - self._last_collected_s >= STATUS_PERIOD_S:
            self._last_collected_s = now_s
            self._values = {
                **self.state_meter.collect_metrics(now_s),
                **self._cycle_meter.collect_metrics(now_s),
                **monitor.get_metrics(),
            }
        return self._values
