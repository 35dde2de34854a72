"""The controller's state machine: silent → damping → standing up → walking.

The motor link arms and damps. `Controller` makes all other transitions, one control step at a time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cap_control.controller.command_source import CommandSource, Velocity
from cap_control.controller.config import ControllerConfig
from cap_control.controller.latent_exchange import LatentExchange
from cap_control.controller.trajectories import JointTrajectory, PolicyRollout
from cap_control.controller.velocity_limiter import STOP_REQUEST, VelocityLimiter
from cap_control.motor_link.link import LinkConfig
from cap_control.motor_link.protocol import JointTargets, LinkReport, make_damping_targets
from cap_control.safety.depth_monitor import DepthMonitor
from cap_control.safety.responses import Diagnostic, Response, get_max_severity
from cap_core.bundle.session import POLICY, OnnxSession
from cap_core.bundle.storage import Bundle
from cap_core.camera.mount import MAX_STATIONARY_RAD_S, MountError, measure_mount
from cap_core.messages import ControllerState, ControlRecord, DepthHealth, SafetyCondition, StepRequest
from cap_core.robot import g1
from cap_core.robot.observation import STEPS_PER_TICK, build_proprio
from cap_core.unitree import remote
from cap_core.unitree.remote import PressDetector, Remote
from cap_core.unitree.serialization import LowState
from cap_core.utils.log_events import LogEventQueue
from cap_core.utils.rotation import compute_heading_rad, compute_tilt_rad

MAX_START_TILT_RAD = 0.3
"""Limit on the tilt of the pelvis when the policy starts."""
MAX_START_POSE_ERROR_RAD = 0.4
"""Limit on each leg joint's distance from the standing pose when the policy starts."""
MAX_FIRST_TARGET_OFFSET_RAD = 1.5
"""Limit on the distance of the policy's first target from the standing pose."""
START_TIMEOUT_STEPS = 3 * STEPS_PER_TICK
"""A request to walk expires if the initial recurrent state is not ready within this many control steps."""


class ControlOutput(NamedTuple):
    """The results of one control step."""

    targets: JointTargets
    """For the motor link."""
    request: StepRequest | None
    """For the world model, in every fifth step."""
    record: ControlRecord
    """For the control topic and for recordings."""


class Controller:
    """Computes the joint targets. Call `tick` at 50 Hz.

    Args:
        bundle: The policy and its manifest.
        config: The node's parameters.
        session: Distinguishes this controller's latents from those of any other controller.
        policy: Replaces the bundle's policy session.
    """

    def __init__(
        self, bundle: Bundle, config: ControllerConfig, session: int, policy: OnnxSession | None = None
    ) -> None:
        manifest = bundle.manifest
        self.state = ControllerState.SILENT
        self.log_events = LogEventQueue()
        self.latent_exchange = LatentExchange(session, bundle.tag, self.log_events)
        self.command_source = CommandSource(
            manifest.commands, manifest.control.heading_gain, config.cmd_vel_timeout_s, self.log_events
        )
        self.depth_monitor = DepthMonitor(session)
        self.velocity_limiter = VelocityLimiter(self.log_events)
        self.depth_fault: Diagnostic | None = None
        self.last_stop_event: tuple[float, str] | None = None
        """The time and the cause of the latest forced stand."""
        self.mount_error: MountError | None = None
        self.has_fresh_state = False
        """Whether `robot_state` is no older than `link_timeout_s`."""
        self.bundle_identity = bundle.identity
        self.link_config = LinkConfig(
            config.interface,
            config.interface_wait_s,
            config.dds_domain,
            config.link_timeout_s,
            manifest.mode_machines,
            config.dry_run,
        )
        self.config = config
        self.robot_state = LowState()
        self._camera_spec = manifest.camera
        self._policy = policy or bundle.open_session(POLICY, config.provider)
        self._standing_targets = np.stack(manifest.control.get_pose_and_gains())
        self._action_scale = manifest.control.action_scale
        self._press_detector = PressDetector()
        self._arming_id = 0
        self._stand_up: JointTrajectory | None = None
        self._rollout = PolicyRollout(self._policy)
        self._start_deadline_step = -1
        """The last step at which a pending request to walk may start the policy; -1 without a request."""
        self._is_policy_running = False
        self._damping_requested = False

    def tick(self, now_s: float, report: LinkReport | None) -> ControlOutput:
        """Run one control step on the link's latest report."""
        exchange = self.latent_exchange
        self.has_fresh_state = report is not None and now_s - report.received_s <= self.config.link_timeout_s
        stamp_s, fault = now_s, None
        if report is not None:
            self.robot_state.restore_snapshot(report.state_snapshot)
            self._sync_with_link(report)
            stamp_s = report.received_s if self.has_fresh_state else now_s
            fault = get_max_severity(report.diagnostics, Response.STAND)
        remote_state = Remote.decode(self.robot_state.remote)
        heading_rad = compute_heading_rad(self.robot_state.quat_wxyz.tolist())
        self.depth_fault = self.depth_monitor.update(exchange.step, exchange.deter_tick)
        if self.has_fresh_state and not self.config.dry_run:
            pressed = self._press_detector.update(remote_state.buttons)
            self._on_button_press(now_s, pressed, remote_state, heading_rad, fault)
        if exchange.step <= self._start_deadline_step and exchange.is_ready_to_start:
            self._start_policy(heading_rad)

        command = (
            self._compute_command(now_s, remote_state, heading_rad, fault) if self._is_policy_running else Velocity()
        )
        proprio = build_proprio(self.robot_state, command, self._rollout.action)
        if self._is_policy_running:
            self._rollout.step(proprio, exchange.deter, exchange.deter_valid)
        pd_targets = self._compute_pd_targets(now_s)
        record = self._make_record(stamp_s, proprio, pd_targets[0])
        request = exchange.finish_step(stamp_s, proprio, self._rollout.action, self._is_policy_running)
        return ControlOutput(JointTargets(now_s, self._arming_id, pd_targets, self._damping_requested), request, record)

    def on_depth_health(self, depth_health: DepthHealth) -> None:
        """Pass the message to the depth monitor, and measure the camera mount if it contains a floor estimate."""
        is_accepted = self.depth_monitor.on_depth_health(depth_health, self.latent_exchange.step)
        if not (is_accepted and depth_health.floor_m.any()):
            return
        is_upright = compute_tilt_rad(self.robot_state.gravity) <= MAX_START_TILT_RAD
        if self.has_fresh_state and is_upright and np.abs(self.robot_state.gyro_rad_s).max() < MAX_STATIONARY_RAD_S:
            previous_error = self.mount_error
            self.mount_error = measure_mount(depth_health.floor_m, self.robot_state, self._camera_spec)
            if not self.mount_error.angles_in_range and (previous_error is None or previous_error.angles_in_range):
                self.log_events.warn(f"The camera is misaligned by {self.mount_error.describe_angles()}")

    def request_stop(self, now_s: float) -> str:
        """Stop all motion without damping. Returns a description of the effect in the current state."""
        self._start_deadline_step = -1
        if self.state is ControllerState.WALKING:
            self.velocity_limiter.latch_stop(STOP_REQUEST)
            self.last_stop_event = (now_s, STOP_REQUEST.cause)
            return "The robot stands. Press A on the remote to resume."
        if self._stand_up is not None and not self._stand_up.is_finished(now_s):
            self._stand_up.stop(now_s)
            self.log_events.warn(f"Holding: {STOP_REQUEST} Then press Up to resume.")
            return "The robot holds its pose. Press Up on the remote to resume."
        return "The robot was not moving."

    def request_damping(self) -> str:
        """Make the link damp, as Select on the remote does. Returns a description of the effect."""
        self._damping_requested = True
        if self.state is ControllerState.SILENT:
            return "CAP is silent, and still sends no commands."
        return "Damping. Press Start on the remote to arm again."

    def _sync_with_link(self, report: LinkReport) -> None:
        """Reset the state machine while the link is disarmed, and after each new arming. A dry run starts by itself."""
        arming_id = report.arming_id if self.has_fresh_state else 0
        self._damping_requested &= report.arming_id != 0
        if self.config.dry_run and self.has_fresh_state:
            if not self._is_policy_running and self.latent_exchange.step > self._start_deadline_step:
                self._start_deadline_step = self.latent_exchange.step + START_TIMEOUT_STEPS
        elif arming_id == 0 or arming_id != self._arming_id:
            self.state = ControllerState.SILENT if report.is_silent else ControllerState.DAMPING
            self._stand_up, self._rollout, self._start_deadline_step = None, PolicyRollout(self._policy), -1
            self._is_policy_running, self.velocity_limiter = False, VelocityLimiter(self.log_events)
            self.command_source.reset(0.0)
        self._arming_id = arming_id

    def _compute_command(
        self, now_s: float, remote_state: Remote, heading_rad: float, fault: Diagnostic | None
    ) -> Velocity:
        limiter = self.velocity_limiter
        blind_override, previous_reason = bool(remote_state.buttons & remote.BLIND_WALK), limiter.stop_reason
        if not self.config.dry_run:  # A dry run ignores button presses, so a stand could never be released.
            limiter.update(fault, self.depth_fault, blind_override)
        if limiter.stop_reason:
            if limiter.stop_reason is not previous_reason:
                self.last_stop_event = (now_s, limiter.stop_reason.cause)
            return self.command_source.compute_stand_command(heading_rad)
        command = self.command_source.compute_command(now_s, remote_state, heading_rad)
        if blind_override:
            return command
        return command._replace(vx_m_s=min(command.vx_m_s, self.depth_monitor.speed_limit_m_s))

    def _on_button_press(
        self, now_s: float, pressed: int, remote_state: Remote, heading_rad: float, fault: Diagnostic | None
    ) -> None:
        if pressed == remote.STAND_UP and (self._stand_up is None or self._stand_up.is_stopped):
            error = (
                (fault or self.latent_exchange.check_perception())
                if self._arming_id
                else "the robot is not armed. Press Start."
            )
            if error:
                self.log_events.warn(f"Not standing up: {error}")
                return
            pose_rad, state = self._standing_targets[0], self.robot_state
            start_rad = np.where(g1.get_variant(state.mode_machine).present, state.q_rad, pose_rad)
            self._stand_up = JointTrajectory(now_s, start_rad, pose_rad, self.config.stand_up_s)
            self.state = ControllerState.STANDING_UP
            self.log_events.info("Standing up. Lower the robot onto its feet, then press A to walk.")
        elif pressed == remote.WALK and self.state is not ControllerState.WALKING:
            error = fault or self._check_ready_to_walk(now_s, remote_state)
            if error:
                self.log_events.warn(f"Not walking: {error}")
                return
            self._start_deadline_step = self.latent_exchange.step + START_TIMEOUT_STEPS
        elif pressed == remote.WALK and self.velocity_limiter.stop_reason:
            if any(self.command_source.read_sticks(remote_state)):
                self.log_events.warn("Not resuming: a stick is deflected. Center both sticks.")
            else:
                self.velocity_limiter.try_resume()
        elif pressed == remote.HAND_OVER and self.state is ControllerState.WALKING:
            if self.velocity_limiter.stop_reason:
                self.log_events.warn("Not switching to cmd_vel: the robot is in a forced stand. Press A first.")
            else:
                self.command_source.toggle_cmd_vel(heading_rad)

    def _check_ready_to_walk(self, now_s: float, remote_state: Remote) -> str | None:
        """Return None if the policy may start, and otherwise the cause and the remedy."""
        if self._stand_up is None or not self._stand_up.is_finished(now_s):
            return "the robot has not stood up yet. Press Start, then Up, and wait until it stops moving."
        if any(self.command_source.read_sticks(remote_state)):
            return "a stick is deflected. Center both sticks."
        if compute_tilt_rad(self.robot_state.gravity) > MAX_START_TILT_RAD:
            return f"the pelvis is tilted by more than {MAX_START_TILT_RAD} rad. Hold the robot upright."
        error_rad = np.abs(self.robot_state.q_rad - self._standing_targets[0])[: g1.NUM_LEG_MOTORS]
        if error_rad.max() > MAX_START_POSE_ERROR_RAD:
            joint_name = g1.JOINTS[error_rad.argmax()].name
            return f"{joint_name} is {error_rad.max():.2f} rad from the standing pose. Free the leg."
        return self.latent_exchange.check_perception()

    def _start_policy(self, heading_rad: float) -> None:
        """Start the policy, unless a separate trial step gives a target too far from the standing pose."""
        self._start_deadline_step = -1
        trial = PolicyRollout(self._policy)
        proprio = build_proprio(self.robot_state, Velocity(), trial.action)
        trial.step(proprio, self.latent_exchange.deter, deter_valid=True)
        offset_rad = self._action_scale * np.abs(trial.action).max()
        if not (offset_rad <= MAX_FIRST_TARGET_OFFSET_RAD or self.config.dry_run):
            self.log_events.warn(
                f"Not walking: the policy's first target is {offset_rad:.1f} rad from the standing pose "
                f"(limit: {MAX_FIRST_TARGET_OFFSET_RAD} rad). Check the bundle."
            )
            return
        self._is_policy_running = True
        self.command_source.reset(heading_rad)
        if not self.config.dry_run:
            self.state = ControllerState.WALKING
            self.log_events.info("Walking. The sticks steer, Y switches to cmd_vel, and Select damps.")

    def _compute_pd_targets(self, now_s: float) -> np.ndarray:
        """Return this step's `JointTargets.pd_targets` [3, 29]."""
        pd_targets = self._standing_targets.copy()
        if self._is_policy_running:
            pd_targets[0, : g1.NUM_LEG_MOTORS] += self._rollout.blend_weight * self._action_scale * self._rollout.action
        elif self._stand_up is not None:
            pd_targets[0] = self._stand_up.compute_target_rad(now_s)
        else:
            pd_targets = make_damping_targets()
        return pd_targets

    def _make_record(self, stamp_s: float, proprio: np.ndarray, target_rad: np.ndarray) -> ControlRecord:
        exchange, limiter = self.latent_exchange, self.velocity_limiter
        return ControlRecord(
            stamp_s=stamp_s,
            step=exchange.step,
            state=self.state,
            latent_tick=exchange.deter_tick,
            deter_valid=exchange.deter_valid,
            stop_reason=limiter.stop_reason.condition if limiter.stop_reason else SafetyCondition.NONE,
            stop_condition_active=limiter.active_fault is not None,
            proprio=proprio,
            action=self._rollout.action,
            gate=self._rollout.gate,
            target_rad=target_rad,
            deter=exchange.deter,
        )
