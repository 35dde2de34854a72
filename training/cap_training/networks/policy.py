"""The β-VAE, and the mixture-of-experts actor and critic, which share one gate (Table A1). Inputs are scaled.

The actor has two inputs: `proprio_features`, from `Model.encode_history`, and `depth_features`, which its `projection`
computes from the depth encoder's `deter`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import HISTORY_STEPS, NUM_EXPERTS, PROPRIO_SIZE
from cap_training.envs import privileged_obs as privileged_layout
from cap_training.networks.layers import Experts, make_mlp

VAE_LATENT_SIZE, DEPTH_FEATURE_SIZE = 16, 32


class FeatureSizes(NamedTuple):
    """The sizes of `proprio_features` and `depth_features`."""

    proprio: int
    depth: int


class Vae(nn.Module):
    """Encodes the proprioceptive history, and predicts the next proprioception and the current base velocity."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = make_mlp(HISTORY_STEPS * PROPRIO_SIZE, 128, 32, 2 * VAE_LATENT_SIZE)
        self.decoder = make_mlp(VAE_LATENT_SIZE, 32, 128, PROPRIO_SIZE + 3)

    def encode(self, history: Tensor) -> tuple[Tensor, Tensor]:
        """Return the latent's mean and log variance, each [batch, 16], for `history` [batch, 5, 45]."""
        moments = self.encoder(history.flatten(1)).float()
        return moments[:, :VAE_LATENT_SIZE], moments[:, VAE_LATENT_SIZE:]


class Actor(nn.Module):
    """A Gaussian policy. Callers apply `projection` to `deter`, and pass the result as `depth_features`."""

    def __init__(self, projection: nn.Module, sizes: FeatureSizes, use_mixture: bool, initial_std: float) -> None:
        super().__init__()
        self.projection = projection
        self.gate = make_mlp(sum(sizes), 128, NUM_EXPERTS) if use_mixture else None
        self.experts = Experts(sum(sizes), 256, 128, 64, NUM_LEG_MOTORS, expert_count=NUM_EXPERTS if use_mixture else 1)
        self.log_std = nn.Parameter(torch.full((NUM_LEG_MOTORS,), math.log(initial_std)))
        self.experts.weights[-1].data *= 0.1

    def compute_gate(self, proprio_features: Tensor, depth_features: Tensor) -> Tensor:
        """Return the experts' weights, [batch, NUM_EXPERTS]. Without a mixture, the first expert has weight 1."""
        if self.gate is None:
            return functional.pad(torch.ones_like(proprio_features[:, :1]).float(), (0, NUM_EXPERTS - 1))
        return self.gate(torch.cat([proprio_features, depth_features], 1)).float().softmax(-1)

    def forward(self, proprio_features: Tensor, depth_features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the action mean [batch, 12] and the gate [batch, NUM_EXPERTS], for features of [batch, size]."""
        gate = self.compute_gate(proprio_features, depth_features)
        return self.experts(torch.cat([proprio_features, depth_features], 1), gate), gate


class Critic(nn.Module):
    """The privileged value function. It has a separate `projection`, to which feature dropout is not applied."""

    def __init__(self, projection: nn.Module, sizes: FeatureSizes, use_mixture: bool, use_scan: bool) -> None:
        super().__init__()
        privileged_size = privileged_layout.SIZE if use_scan else privileged_layout.SIZE - privileged_layout.SCAN_SIZE
        expert_count = NUM_EXPERTS if use_mixture else 1
        self.projection = projection
        self.privileged_encoder = make_mlp(sizes.proprio + privileged_size, 256, 128, 64)
        self.scan_encoder = make_mlp(privileged_layout.SCAN_SIZE, 64, 64, 32) if use_scan else None
        self.experts = Experts(sum(sizes) + 64 + 32 * use_scan, 512, 256, 128, 1, expert_count=expert_count)

    def forward(self, proprio_features: Tensor, depth_features: Tensor, privileged_obs: Tensor, gate: Tensor) -> Tensor:
        """Return the value, [batch].

        Args:
            proprio_features: [batch, sizes.proprio].
            depth_features: The output of this critic's `projection`, [batch, sizes.depth].
            privileged_obs: [batch, 195], laid out as in `envs.privileged_obs`.
            gate: The actor's gate, [batch, NUM_EXPERTS]. No gradient flows into it.
        """
        scan = privileged_layout.SCAN
        if self.scan_encoder is None:
            privileged_parts, scan_parts = [privileged_obs[:, : scan.start], privileged_obs[:, scan.stop :]], []
        else:
            privileged_parts, scan_parts = [privileged_obs], [self.scan_encoder(privileged_obs[:, scan])]
        privileged_features = self.privileged_encoder(torch.cat([proprio_features, *privileged_parts], 1))
        inputs = torch.cat([proprio_features, privileged_features, *scan_parts, depth_features], 1)
        return self.experts(inputs, gate.detach())[:, 0]
