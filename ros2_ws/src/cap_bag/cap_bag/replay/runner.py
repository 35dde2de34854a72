"""Runs the controller's and the world model's own classes on the ticks of a bag.

The loop is open: the robot moves as recorded, whatever the policy outputs. The networks therefore always receive the
recorded actions as their action history, never their own outputs.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cap_bag.replay.ticks import Tick
from cap_control.controller.latent_exchange import LatentExchange
from cap_control.controller.trajectories import PolicyRollout
from cap_control.safety.depth_monitor import DepthMonitor
from cap_control.safety.responses import Diagnostic
from cap_core.bundle.session import POLICY, Provider
from cap_core.bundle.storage import Bundle
from cap_core.messages import ControlRecord, DepthHealth, FrameUse, Latent, StepRequest
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import HISTORY_STEPS, NUM_EXPERTS, PREVIOUS_ACTION, STEPS_PER_TICK, TICK_PERIOD_S
from cap_core.utils.log_events import LogEventQueue
from cap_perception.world_model.frame_buffer import FrameSelection
from cap_perception.world_model.inference import WorldModel

_SESSION_ID = 0


class ReplayConditions(NamedTuple):
    """How a replay relates to the recorded run."""

    has_policy_output: bool
    """Whether the control records come from a CAP controller, as opposed to being synthesized."""
    is_same_bundle: bool
    is_same_depth: bool


class TickResult(NamedTuple):
    """The networks' inputs and outputs for one tick.

    The per-step arrays are NaN in steps where the policy does not run or its observation history is unknown.
    """

    input_m: np.ndarray
    """[48, 64] depth input of the world model."""
    denoised_m: np.ndarray | None
    """[48, 64] reconstruction, or None if the bundle has no decoder."""
    frame_use: FrameUse
    depth_health: DepthHealth
    blindness: Diagnostic | None
    deter: np.ndarray
    """[512] recurrent state that the policy read in the last step."""
    actions: np.ndarray
    """[5, 12] policy outputs."""
    gates: np.ndarray
    """[5, NUM_EXPERTS] expert weights."""
    recorded_actions: np.ndarray
    """[5, 12] actions that the robot executed, in the action space of the replayed bundle."""
    used_recorded_latent: bool
    """Whether a recorded latent was substituted, because the bag lacks an input needed to recompute it."""


class ReplayRunner:
    """Steps the policy and the world model. Each latent arrives in the same control step as it did on the robot."""

    def __init__(self, bundle: Bundle, provider: Provider, conditions: ReplayConditions) -> None:
        self.world_model = WorldModel(bundle, provider)
        self._conditions = conditions
        self._has_same_inputs = conditions.is_same_bundle and conditions.is_same_depth
        control = bundle.manifest.control
        self._default_pose_rad, self._action_scale = np.array(control.default_pose, np.float32), control.action_scale
        self._policy = bundle.open_session(POLICY, provider)
        self._latent_exchange = LatentExchange(_SESSION_ID, bundle.tag, LogEventQueue())
        self._depth_monitor = DepthMonitor(_SESSION_ID)
        self._rollout: PolicyRollout | None = None
        self._pending_latent: Latent | None = None
        self._recorded_action = np.zeros(NUM_LEG_MOTORS, np.float32)
        self._expected_step: int | None = None
        self._warmup_steps = 0
        """The number of steps until the policy's observation history is complete."""
        self._last_tick_s = 0.0
        self._clock_s = 0.0
        """The world model's clock, which keeps advancing when the bag's clock jumps back."""

    def run_tick(self, tick: Tick, depth_m: np.ndarray | None) -> TickResult:
        """Run the steps of `tick`. `depth_m` is its preprocessed [48, 64] image, or None if it has none."""
        actions, recorded_actions = np.full((2, STEPS_PER_TICK, NUM_LEG_MOTORS), np.nan, np.float32)
        gates, used_recorded_latent = np.full((STEPS_PER_TICK, NUM_EXPERTS), np.nan, np.float32), False
        for index, record in enumerate(tick.records):
            used_recorded_latent |= self._deliver_latent(record)
            blindness = self._depth_monitor.update(record.step, self._latent_exchange.deter_tick)
            request = self._step_policy(record)
            if self._rollout and not self._warmup_steps:
                actions[index], gates[index] = self._rollout.action, self._rollout.gate
                recorded_actions[index] = self._recorded_action
            self._warmup_steps = max(self._warmup_steps - 1, 0)
        assert request is not None

        self._clock_s += max(tick.time_s - self._last_tick_s, TICK_PERIOD_S)
        self._last_tick_s = tick.time_s
        if depth_m is not None:
            self.world_model.frame_buffer.add(self._clock_s, self._clock_s, depth_m)
        selection = self._get_recorded_selection(tick, depth_m)
        inference = self.world_model.step(replace(request, stamp_s=self._clock_s), selection)
        is_latent_usable = tick.has_exact_frame or request.reset or not self._has_same_inputs
        self._pending_latent = inference.latent if is_latent_usable else None
        assessment = self.world_model.assess_depth(inference)
        self._depth_monitor.on_depth_health(assessment.depth_health, self._latent_exchange.step)
        return TickResult(
            input_m=inference.depth_m,
            denoised_m=assessment.denoised_m,
            frame_use=inference.latent.frame_use,
            depth_health=assessment.depth_health,
            blindness=blindness,
            deter=self._latent_exchange.deter,
            actions=actions,
            gates=gates,
            recorded_actions=recorded_actions,
            used_recorded_latent=used_recorded_latent,
        )

    def _get_recorded_selection(self, tick: Tick, depth_m: np.ndarray | None) -> FrameSelection | None:
        """Return the live world model's frame selection, if it is known.

        A frame that reached the recorder may have reached the world model too late.
        """
        if tick.frame_use not in (None, FrameUse.FRAME):
            return FrameSelection.make_blank(tick.frame_use)
        is_known = tick.frame_use is FrameUse.FRAME and self._conditions.is_same_depth
        return FrameSelection(FrameUse.FRAME, depth_m) if is_known and depth_m is not None else None

    def _deliver_latent(self, record: ControlRecord) -> bool:
        """Deliver the latent that arrived in this step, if any. Returns whether the recorded one was substituted."""
        exchange, latent, is_first_step = self._latent_exchange, self._pending_latent, self._expected_step is None
        exchange.step = record.step
        if record.latent_tick == exchange.deter_tick and not is_first_step:
            return False
        if latent and latent.tick == record.latent_tick and exchange.on_latent(latent):
            return False
        exchange.deter_tick = record.latent_tick
        if self._has_same_inputs or (is_first_step and self._conditions.is_same_bundle):
            exchange.deter = record.deter
        elif is_first_step:
            zero_actions = np.zeros((STEPS_PER_TICK, NUM_LEG_MOTORS))
            reset_request = StepRequest(_SESSION_ID, 0, 0.0, True, exchange.deter, record.proprio, zero_actions)
            exchange.deter = self.world_model.step(reset_request).latent.deter
        return self._has_same_inputs and not is_first_step

    def _step_policy(self, record: ControlRecord) -> StepRequest | None:
        """Run one control step. Returns the request for the world model after the last step of a tick."""
        conditions, proprio = self._conditions, record.proprio
        is_policy_active = not conditions.has_policy_output or bool(record.gate.any())
        if record.step != self._expected_step:
            self._rollout, self._recorded_action = None, proprio[PREVIOUS_ACTION]
            # The history extends before the bag or into a gap in it, unless walking starts in this step.
            self._warmup_steps = (HISTORY_STEPS - 1) * bool(self._recorded_action.any())
            if self._expected_step is not None and record.step < self._expected_step:
                self._depth_monitor = DepthMonitor(_SESSION_ID)
        self._expected_step = record.step + 1
        if not conditions.is_same_bundle:
            proprio = proprio.copy()
            proprio[PREVIOUS_ACTION] = self._recorded_action * is_policy_active
        if is_policy_active and not conditions.is_same_bundle:
            self._recorded_action = (record.target_rad[:NUM_LEG_MOTORS] - self._default_pose_rad) / self._action_scale
        else:
            self._recorded_action = record.action
        self._rollout = (self._rollout or PolicyRollout(self._policy)) if is_policy_active else None
        if self._rollout:
            self._rollout.step(proprio, self._latent_exchange.deter, record.deter_valid)
        return self._latent_exchange.finish_step(record.stamp_s, proprio, self._recorded_action, is_policy_active)
