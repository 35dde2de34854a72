"""Losses, advantage estimation and distribution functions, as pure functions of tensors."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

FREE_NATS = 1.0
DYNAMICS_KL_WEIGHT = 5 / 6


def compute_advantages(
    reward: Tensor, value: Tensor, done: Tensor, truncated: Tensor, invalid: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Return the generalized advantage estimates (GAE), [step_count, num_envs].

    Args:
        reward: [step_count, num_envs].
        value: [step_count + 1, num_envs].
        done: Boolean, [step_count, num_envs]. The episode ended at this step, for any reason.
        truncated: Boolean, [step_count, num_envs]. The episode could have continued, so its return is bootstrapped
            with the value of its last step.
        invalid: Boolean, [step_count, num_envs]. The step has no advantage, and propagates none to earlier steps.
        discount: γ, per step.
        gae_lambda: λ.
    """
    next_value = torch.where(done, truncated * value[:-1], value[1:])
    td_error = torch.where(invalid, 0, reward + discount * next_value - value[:-1])
    decay = ~done * (discount * gae_lambda)
    reversed_advantages = [td_error[-1]]
    for step in range(len(td_error) - 2, -1, -1):
        reversed_advantages.append(td_error[step] + decay[step] * reversed_advantages[-1])
    return torch.stack(reversed_advantages[::-1])


def compute_surrogate_loss(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Return PPO's clipped surrogate loss, a scalar, for `log_ratio` and `advantage` of equal shape."""
    ratio = log_ratio.clamp(max=5).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def compute_log_prob(action: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Return the log density [...] of `action` [..., 12] under a diagonal Gaussian, up to an additive constant."""
    return -0.5 * ((action - mean) / log_std.exp()).square().sum(-1) - log_std.sum()


def compute_gaussian_kl(p_mean: Tensor, p_log_std: Tensor, q_mean: Tensor | float, q_log_std: Tensor) -> Tensor:
    """Return KL(p ‖ q) of diagonal Gaussians [..., size], summed over the last axis and averaged over the others."""
    quadratic_term = ((2 * p_log_std).exp() + (p_mean - q_mean).square()) / (2 * (2 * q_log_std).exp())
    return (q_log_std - p_log_std + quadratic_term - 0.5).sum(-1).mean()


def adapt_learning_rate(learning_rate: Tensor, kl: Tensor, target_kl: float, growth: float) -> Tensor:
    """Divide the scalar `learning_rate` by 1.5 if `kl` is above twice the target; multiply by `growth` below half."""
    return learning_rate * torch.where(kl > 2 * target_kl, 1 / 1.5, torch.where(kl < target_kl / 2, growth, 1.0))


def compute_categorical_kl(p: Tensor, q: Tensor) -> Tensor:
    """Return KL(p ‖ q), [batch], for probabilities [batch, categoricals, classes]."""
    return (p * (p.log() - q.log())).sum((1, 2))


def compute_balanced_kl(posterior: Tensor, prior: Tensor) -> Tensor:
    """Return DreamerV3's KL loss, a scalar, for probabilities [batch, categoricals, classes].

    The prior gets five times the gradient weight of the posterior. Below `FREE_NATS`, neither gets a gradient.
    """
    dynamics = compute_categorical_kl(posterior.detach(), prior).clamp(min=FREE_NATS)
    representation = compute_categorical_kl(posterior, prior.detach()).clamp(min=FREE_NATS)
    return (DYNAMICS_KL_WEIGHT * dynamics + (1 - DYNAMICS_KL_WEIGHT) * representation).mean()


def harmonize_losses(losses: Tensor, log_scales: Tensor) -> Tensor:
    """Return HarmonyDream's L / σ + log(1 + σ), elementwise. Minimizing over σ scales large losses to equal size."""
    return losses * (-log_scales).exp() + functional.softplus(log_scales)
