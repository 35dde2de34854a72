"""World-model feature dropout (§3.3). It is sampled as a mask and an offset, so that the update can reproduce it."""

from __future__ import annotations

import torch
from torch import Tensor

from cap_sim.depth_noise.profiles import MAX_LEVEL


def sample_feature_dropout(features: Tensor, noise_level: Tensor, max_probability: float) -> tuple[Tensor, Tensor]:
    """Sample the dropout of one tick.

    Its three modes are equally likely: the features are zeroed (absent), replaced by those of another environment
    (misaligned), or perturbed by Gaussian noise (corrupted).

    Args:
        features: The depth features, [num_envs, feature size].
        noise_level: From 0 to `MAX_LEVEL`, [num_envs]. The dropout probability is proportional to it.
        max_probability: The dropout probability at `MAX_LEVEL`.

    Returns:
        `mask` [num_envs, 1] and `offset` [num_envs, feature size]. The actor reads `features * mask + offset`.
    """
    num_envs, device = len(features), features.device
    probability = (max_probability / MAX_LEVEL * noise_level).unsqueeze(1)
    uniform = torch.rand(num_envs, 1, device=device)
    is_absent = uniform < probability / 3
    is_misaligned = ~is_absent & (uniform < 2 * probability / 3)
    is_corrupted = ~is_absent & ~is_misaligned & (uniform < probability)
    env_indices = torch.arange(num_envs, device=device)
    other_indices = (env_indices + torch.randint(1, num_envs, (num_envs,), device=device)) % num_envs
    offset = is_misaligned * features[other_indices] + is_corrupted * torch.randn_like(features) * features.std(0)
    return (~(is_absent | is_misaligned)).to(features.dtype), offset
