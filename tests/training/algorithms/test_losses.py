import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cap_training.algorithms import losses
from cap_training.networks.world_model import compute_unimix_probs


def compute_gae(reward, value, done=(0, 0, 0), truncated=(0, 0, 0), invalid=(0, 0, 0), discount=0.5, gae_lambda=0.5):
    numbers = [torch.tensor(values, dtype=torch.float64)[:, None] for values in (reward, value)]
    flags = [torch.tensor(values, dtype=torch.bool)[:, None] for values in (done, truncated, invalid)]
    return losses.compute_advantages(*numbers, *flags, discount, gae_lambda)[:, 0].tolist()


def make_posterior_and_prior(categorical_count):
    """Return probabilities [1, categorical_count, 2] with a KL divergence of 0.368 nats per categorical."""
    return [torch.tensor([[pair] * categorical_count], requires_grad=True) for pair in ((0.9, 0.1), (0.5, 0.5))]


def test_advantages_match_expected_values():
    """The TD errors are 1 + 2 − 2 = 1, 2 + 3 − 4 = 1 and 3 + 4 − 6 = 1, and γλ is 0.25."""
    reward, value = (1, 2, 3), (2, 4, 6, 8)
    assert compute_gae(reward, value) == [1.3125, 1.25, 1]
    assert compute_gae(reward, value, done=(0, 1, 0)) == [0.5, -2, 1]
    assert compute_gae(reward, value, done=(0, 1, 0), truncated=(0, 1, 0)) == [1, 0, 1]
    assert compute_gae(reward, (2, 5, 6, 8), done=(0, 1, 0), invalid=(0, 1, 0)) == [1.5, 0, 1]


@given(st.lists(st.floats(-5, 5), min_size=7, max_size=7))
def test_advantage_is_return_minus_value_with_lambda_one(numbers):
    reward, value = numbers[:3], numbers[3:]
    expected = reward[0] + 0.5 * reward[1] + 0.25 * reward[2] + 0.125 * value[3] - value[0]
    assert compute_gae(reward, value, gae_lambda=1)[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("ratio", "advantage", "expected_loss", "has_gradient"),
    [(1.1, 2, -2.2, True), (1.5, 2, -2.4, False), (0.5, -2, 1.6, False), (1.5, -2, 3, True)],
)
def test_surrogate_clips_only_improving_ratios(ratio, advantage, expected_loss, has_gradient):
    log_ratio = torch.tensor([math.log(ratio)], requires_grad=True)
    loss = losses.compute_surrogate_loss(log_ratio, torch.tensor([advantage]), 0.2)
    loss.backward()
    assert (loss.item(), bool(log_ratio.grad)) == (pytest.approx(expected_loss), has_gradient)


def test_gaussian_kl_and_log_prob():
    zero, log_two = torch.zeros(1, 2), torch.full((2,), math.log(2))
    assert losses.compute_gaussian_kl(zero + 1, zero, zero, log_two) == pytest.approx(2 * (math.log(2) + 2 / 8 - 0.5))
    assert losses.compute_log_prob(zero + 3, zero + 1, log_two) == pytest.approx(2 * (-0.5 - math.log(2)))


@pytest.mark.parametrize(("kl", "expected"), [(0.021, 2), (0.019, 3), (0.006, 3), (0.004, 3.6), (math.nan, 3)])
def test_learning_rate_adapts_to_kl(kl, expected):
    assert losses.adapt_learning_rate(torch.tensor(3.0), torch.tensor(kl), 0.01, 1.2) == pytest.approx(expected)


def test_balanced_kl_splits_gradient_five_to_one():
    posterior, prior = make_posterior_and_prior(4)
    loss = losses.compute_balanced_kl(posterior, prior)
    loss.backward()
    assert loss.item() == pytest.approx(4 * (0.9 * math.log(1.8) + 0.1 * math.log(0.2)))
    assert prior.grad[0, 0].tolist() == pytest.approx([-5 / 6 * 1.8, -5 / 6 * 0.2])
    assert posterior.grad[0, 0].tolist() == pytest.approx([(math.log(1.8) + 1) / 6, (math.log(0.2) + 1) / 6])


def test_balanced_kl_has_no_gradient_below_free_nats():
    posterior, prior = make_posterior_and_prior(2)
    loss = losses.compute_balanced_kl(posterior, prior)
    loss.backward()
    assert (loss.item(), posterior.grad.any(), prior.grad.any()) == (pytest.approx(1), False, False)


def test_unimix_keeps_probabilities_positive():
    assert compute_unimix_probs(torch.tensor([1e4, 0.0])).tolist() == pytest.approx([0.995, 0.005])


def test_harmony_loss_values_and_minimum():
    """L / σ + log(1 + σ) is minimal where σ² = L (1 + σ): at σ = 1 for L = 1/2, and at σ = 3 for L = 9/4."""
    log_scales = torch.tensor([1.0, 3.0, 3.0]).log().requires_grad_()
    actual = losses.harmonize_losses(torch.tensor([0.5, 2.25, 6.0]), log_scales)
    actual.sum().backward()
    assert actual.tolist() == pytest.approx([0.5 + math.log(2), 0.75 + math.log(4), 2 + math.log(4)])
    assert log_scales.grad.tolist() == pytest.approx([0, 0, 0.75 - 2], abs=1e-6)
