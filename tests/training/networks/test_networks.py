import pytest
import torch
from torch import nn

from cap_training.envs import privileged_obs as privileged_layout
from cap_training.networks.layers import Experts
from cap_training.networks.model import Model


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Model()


def get_layer_sizes(module):
    if isinstance(module, Experts):
        hidden_sizes = [weight.shape[1] for weight in module.weights]
        return [module.input_layer.in_features, *hidden_sizes, module.weights[-1].shape[2]]
    layers = [layer for layer in module if isinstance(layer, nn.Linear)]
    return [layers[0].in_features, *(layer.out_features for layer in layers)]


def test_layer_sizes_match_table_a1(model):
    assert get_layer_sizes(model.actor.gate) == [93, 128, 4]
    assert get_layer_sizes(model.actor.experts) == [93, 256, 128, 64, 12]
    assert get_layer_sizes(model.actor.projection) == get_layer_sizes(model.critic.projection) == [512, 64, 64, 32]
    assert get_layer_sizes(model.critic.privileged_encoder)[1:] == [256, 128, 64]
    assert get_layer_sizes(model.critic.scan_encoder) == [187, 64, 64, 32]
    assert get_layer_sizes(model.critic.experts)[1:] == [512, 256, 128, 1]
    assert get_layer_sizes(model.vae.encoder) == [225, 128, 32, 2 * 16]
    assert get_layer_sizes(model.vae.decoder)[:3] == [16, 32, 128]


def test_experts_equal_gate_weighted_sum_of_mlps():
    experts, x = Experts(3, 5, 2), torch.randn(1, 3)
    hidden = nn.functional.elu(experts.input_layer(x)).view(4, 5)
    outputs = [hidden[index] @ experts.weights[0][index] + experts.biases[0][index, 0] for index in range(4)]
    gate = torch.tensor([[0, 0.25, 0, 0.75]])
    torch.testing.assert_close(experts(x, gate)[0], 0.25 * outputs[1] + 0.75 * outputs[3])


def test_value_gradient_reaches_only_critic(model):
    proprio_features, deter = torch.randn(8, 61), torch.randn(8, 512)
    mean, gate = model.actor(proprio_features, model.actor.projection(deter))
    value = model.critic(proprio_features, model.critic.projection(deter), torch.randn(8, privileged_layout.SIZE), gate)
    names, parameters = zip(*model.named_parameters())

    def find_names_with_gradient(output):
        gradients = torch.autograd.grad(output.sum(), parameters, allow_unused=True, retain_graph=True)
        return {name for name, gradient in zip(names, gradients) if gradient is not None}

    assert find_names_with_gradient(value) == {name for name in names if name.startswith("critic")}
    assert "actor.gate.0.weight" in find_names_with_gradient(mean)


def test_mixed_precision_padding_preserves_outputs(model):
    inputs = torch.randn(8, 5, 45), torch.randn(8, 512), torch.ones(8, 1)
    with torch.autocast("cpu", torch.bfloat16):
        padded_outputs = model.run_policy(*inputs)
    torch.testing.assert_close(padded_outputs, model.run_policy(*inputs), atol=5e-3, rtol=0)


def test_stoch_samples_posterior_with_straight_through_gradient(model):
    torch.manual_seed(0)
    embedding = (5 * torch.randn(1, 512)).requires_grad_()
    state = model.rssm.infer_stoch(torch.zeros(3000, 512), embedding, torch.ones(3000, 1))
    assert set(state.stoch.unique().tolist()) == {0, 1}
    frequencies = state.stoch.mean(0).view(32, 32)
    torch.testing.assert_close(frequencies, state.posterior_logits[0].softmax(-1), atol=0.02, rtol=0)
    assert torch.autograd.grad(state.stoch[:, 0].sum(), embedding)[0].any()


def test_prior_replaces_posterior_without_frame(model):
    state = model.rssm.infer_stoch(torch.randn(2, 512), torch.randn(2, 512), torch.tensor([[0.0], [1.0]]))
    assert (state.posterior_logits == state.prior_logits).flatten(1).all(1).tolist() == [True, False]


def test_reset_discards_previous_state(model):
    deter, stoch, actions = torch.randn(2, 512), torch.randn(2, 1024), torch.randn(2, 5, 12)
    initial_deter = model.rssm.predict_deter(deter, stoch, actions, not_done=torch.zeros(2, 1))
    torch.testing.assert_close(initial_deter[0], initial_deter[1])
