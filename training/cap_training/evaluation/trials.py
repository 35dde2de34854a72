"""Runs trials in parallel, one per environment."""

from __future__ import annotations

import contextlib
from typing import Callable, NamedTuple, Sequence

import numpy as np
import torch

from cap_core.robot.observation import STEPS_PER_TICK
from cap_core.termination import TerminationReason
from cap_training.envs.assignment import EnvAssignment
from cap_training.envs.env import Env
from cap_training.envs.mdp.terminations import EPISODE_STEPS
from cap_training.evaluation.agents import Agent
from cap_training.evaluation.policy_runner import PolicyRunner
from cap_training.physics.backends import Simulator

EPISODE_TICKS = EPISODE_STEPS // STEPS_PER_TICK


class EvaluationProtocol(NamedTuple):
    """The size, seeds and simulator of an evaluation."""

    trial_count: int
    """Trials per condition and seed."""
    seeds: Sequence[int]
    sim: Simulator = "mujoco"
    on_tick: Callable[[], object] = lambda: None
    """Called after every world-model tick, to report progress or to abort by raising."""


class TrialResults(NamedTuple):
    """The results of one batch of trials. Every array has the shape [trial_count]."""

    terrain_index: np.ndarray
    """Indices into `TERRAIN_NAMES`."""
    termination_reason: np.ndarray
    """Values of `TerminationReason`."""
    episode_return: np.ndarray
    blind_fraction: np.ndarray
    """The fraction of the trial's steps in which the agent's switch made the policy blind."""


@torch.no_grad()
def run_trials(
    agent: Agent,
    assignment: EnvAssignment,
    protocol: EvaluationProtocol,
    is_camera_covered: bool = False,
    on_step: Callable[[Env], object] = lambda env: None,
) -> TrialResults:
    """Run one trial in each environment of `assignment`. Only an environment's first episode counts."""
    with contextlib.closing(PolicyRunner(agent, assignment, protocol.sim, is_camera_covered)) as runner:
        env = runner.env
        reasons = torch.zeros_like(env.termination_reason)
        returns, step_counts, blind_step_counts = (torch.zeros_like(env.reward) for _ in range(3))
        for _ in range(EPISODE_TICKS):
            for _ in range(STEPS_PER_TICK):
                is_running = reasons == TerminationReason.NONE
                step_counts += is_running
                blind_step_counts += is_running * (1 - runner.deter_valid[:, 0])
                runner.step()
                on_step(env)
                returns += is_running * env.reward
                reasons = torch.where(is_running, env.termination_reason, reasons)
            protocol.on_tick()
            if (reasons != TerminationReason.NONE).all():
                break
    tensors = (reasons, returns, blind_step_counts / step_counts)
    return TrialResults(assignment.terrain_index, *(tensor.cpu().numpy() for tensor in tensors))
