"""Storage for the on-policy data of one iteration."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import HISTORY_STEPS, PROPRIO_SIZE, STEPS_PER_TICK
from cap_training.device import Device
from cap_training.envs import privileged_obs as privileged_layout
from cap_training.networks.model import Model

NUM_CARRIED_TICKS = 2
"""Ticks kept from the previous rollout. A rollout may start mid-tick, and a late latent is one tick older still."""


class Latents(NamedTuple):
    """Per-tick data, [tick, env, ...]. Five control steps share one `deter`, so it is stored and projected once.

    The actor's depth features are `projection(deter) * feature_mask + feature_offset`, which reproduces the dropout.
    """

    deter: Tensor
    feature_mask: Tensor
    feature_offset: Tensor


class PolicySteps(NamedTuple):
    """Scaled network inputs and the actor's outputs, [step_count + 1, env, ...]. The last row bootstraps the value."""

    history: Tensor
    proprio_features: Tensor
    privileged_obs: Tensor
    tick_index: Tensor
    """The row of `Latents` that the actor read."""
    has_latent: Tensor
    """0 between a reset and the next tick, and while a switch is in blind mode. Otherwise 1."""
    action_mean: Tensor
    action: Tensor
    log_prob: Tensor


class EnvSteps(NamedTuple):
    """The environment's outputs, [step_count, env]."""

    reward: Tensor
    termination_reason: Tensor


class RolloutStorage:
    """Preallocated tensors that each iteration overwrites. Those that only networks read have the device's `dtype`."""

    def __init__(self, step_count: int, num_envs: int, model: Model, device: Device) -> None:
        self.step_count, self.num_envs = step_count, num_envs
        tick_shape = NUM_CARRIED_TICKS + math.ceil(step_count / STEPS_PER_TICK), num_envs
        step_shape, dtype = (step_count + 1, num_envs), device.dtype
        self.latents = Latents(
            deter=device.zeros(*tick_shape, model.rssm.deter_size, dtype=dtype),
            feature_mask=device.zeros(*tick_shape, 1, dtype=dtype),
            feature_offset=device.zeros(*tick_shape, model.feature_sizes.depth, dtype=dtype),
        )
        self.policy_steps = PolicySteps(
            history=device.zeros(*step_shape, HISTORY_STEPS, PROPRIO_SIZE, dtype=dtype),
            proprio_features=device.zeros(*step_shape, model.feature_sizes.proprio, dtype=dtype),
            privileged_obs=device.zeros(*step_shape, privileged_layout.SIZE, dtype=dtype),
            tick_index=device.zeros(*step_shape, dtype=torch.int64),
            has_latent=device.zeros(*step_shape, 1, dtype=dtype),
            action_mean=device.zeros(*step_shape, NUM_LEG_MOTORS),
            action=device.zeros(*step_shape, NUM_LEG_MOTORS),
            log_prob=device.zeros(*step_shape),
        )
        self.env_steps = EnvSteps(
            reward=device.zeros(step_count, num_envs),
            termination_reason=device.zeros(step_count, num_envs, dtype=torch.int32),
        )


def write_row(buffers: tuple[Tensor, ...], row_index: Tensor, values: tuple[Tensor, ...]) -> None:
    """Set `buffer[row_index] = value` for each pair. `row_index` is a device tensor [1], so a graph can capture it."""
    for buffer, value in zip(buffers, values):
        buffer.index_copy_(0, row_index, value.to(buffer.dtype).unsqueeze(0))
