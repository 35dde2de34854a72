import math

import pytest
import torch
from torch import nn

from cap_training.algorithms.optimizer import Optimizer, compute_gradients
from cap_training.config import DeviceConfig
from cap_training.device import Device
from training_rig import make_tiny_config, make_trainer

CPU = Device(DeviceConfig(kind="cpu"))


def test_matches_clipped_adam_and_skips_non_finite_gradients():
    layer, reference_layer = nn.Linear(3, 2), nn.Linear(3, 2)
    reference_layer.load_state_dict(layer.state_dict())
    optimizer, adam = Optimizer({"layer": layer}, 0.1, 1.0, CPU), torch.optim.Adam(reference_layer.parameters(), 0.1)
    for scale in (100.0, math.nan, 0.01, math.inf, -1.0):
        compute_gradients(scale * layer(torch.ones(3)).square().sum(), [optimizer])
        optimizer.step()
        if math.isfinite(scale):
            adam.zero_grad()
            (scale * reference_layer(torch.ones(3)).square().sum()).backward()
            nn.utils.clip_grad_norm_(reference_layer.parameters(), 1.0)
            adam.step()
        torch.testing.assert_close(layer.state_dict(), reference_layer.state_dict())
    assert optimizer.skipped_step_count == 2


@pytest.mark.parametrize("shape", [(64, 96), (96, 64)])
def test_muon_orthogonalizes_update_and_skips_non_finite_gradient(shape):
    torch.manual_seed(0)
    layer = nn.Linear(*shape)
    optimizer = Optimizer({"layer": layer}, 0.01, 1.0, CPU, use_muon=True)
    left, _, right = torch.linalg.svd(torch.randn_like(layer.weight), full_matrices=False)
    gradient = left * torch.linspace(1, 20, 64) @ right
    weight, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    for scale in (math.nan, 1.0):
        assert torch.equal(layer.weight, weight)
        compute_gradients(scale * ((layer.weight * gradient).sum() + layer.bias.sum()), [optimizer])
        optimizer.step()
    singular_values = (left.T @ (weight - layer.weight) @ right.T).diag() / (0.2 * 0.01 * math.sqrt(96))
    assert 0.65 < singular_values.min() < singular_values.max() < 1.25
    torch.testing.assert_close(layer.bias, bias - 0.01)  # Adam's first step.
    assert optimizer.skipped_step_count == 1


@pytest.mark.parametrize("preset", ["debug", "adapt"])
def test_world_model_muon_option_affects_only_its_optimizer(preset):
    state = make_trainer(make_tiny_config(preset, world_model__muon=True)).get_shared_state()
    assert {name.split(".")[1] for name in state if name.endswith(".momentum")} == {"world_model"}
