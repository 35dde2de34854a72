from pathlib import Path

import pytest
import torch
from torch.nn import functional

from cap_core.errors import CapError
from cap_training.checkpoints.legacy_bundle import convert_legacy_initializers
from cap_training.checkpoints.tensor_names import to_state_names
from cap_training.networks.model import Model
from training_rig import assert_tensors_equal


def make_legacy_initializers(model):
    """Return `model` in the layout of the first released bundle, with NaN as padding.

    That bundle has separate layers for each expert, and only the mean of the VAE's latent.
    """
    rssm, actor = model.rssm, model.actor
    modules = {
        "wm.cnn": rssm.depth_encoder,
        "wm.pe.0": rssm.proprio_encoder,
        "wm.emb": rssm.merge,
        "wm.zin": rssm.from_stoch,
        "wm.ln1": rssm.input_norm,
        "wm.ln2": rssm.gates_norm,
        "wm.post": rssm.posterior,
        "wm.prior": rssm.prior,
        "dd": model.heads.depth,
    }
    for name, mlp in (("vae", model.vae.encoder), ("proj", actor.projection), ("gate", actor.gate)):
        modules.update({f"{name}.{index}": layer for index, layer in enumerate(mlp[::2])})
    tensors = {f"{name}.{key}": x for name, module in modules.items() for key, x in module.state_dict().items()}
    tensors["wm.pe.0.0.weight"] = functional.pad(tensors["wm.pe.0.0.weight"], (0, 3), value=torch.nan)
    tensors["onnx::MatMul_221"] = rssm.from_deter.weight.t()
    tensors["onnx::MatMul_232"] = functional.pad(rssm.from_actions.weight, (0, 4), value=torch.nan).t()
    tensors["onnx::MatMul_233"] = rssm.gates.weight.t()
    tensors.update({name: tensors[name][:16] for name in ("vae.2.weight", "vae.2.bias")})
    experts = actor.experts
    for expert in range(4):
        layers = [(experts.input_layer.weight.chunk(4)[expert], experts.input_layer.bias.chunk(4)[expert])]
        layers += [(weight[expert].t(), bias[expert, 0]) for weight, bias in zip(experts.weights, experts.biases)]
        for index, (weight, bias) in enumerate(layers):
            tensors.update({f"expert{expert}.{index}.weight": weight, f"expert{expert}.{index}.bias": bias})
    return tensors


def test_converts_first_released_bundle():
    model = Model().requires_grad_(False)
    model.vae.encoder[4].weight[16:] = model.vae.encoder[4].bias[16:] = 0
    actual = to_state_names(convert_legacy_initializers(make_legacy_initializers(model), Path("legacy")))
    deployed_prefixes = ("rssm", "heads.depth", "vae.encoder", "actor.experts", "actor.gate", "actor.projection")
    expected = {f"model.{name}": x for name, x in model.state_dict().items() if name.startswith(deployed_prefixes)}
    assert_tensors_equal(actual, expected)


def test_rejects_foreign_bundle():
    with pytest.raises(CapError, match="does not contain this trainer's networks"):
        convert_legacy_initializers({}, Path("foreign"))
