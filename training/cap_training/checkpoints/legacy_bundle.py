"""Reads the weights of the first released bundle: the same networks, with other names and padded to multiples of 8."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

import torch
from torch import Tensor

from cap_core.errors import CapError
from cap_core.robot.observation import NUM_EXPERTS
from cap_training.checkpoints.tensor_names import MODEL_PREFIX, to_stored_names
from cap_training.networks.model import Model
from cap_training.networks.policy import VAE_LATENT_SIZE

# Each table maps names in the legacy graphs to stored names without `MODEL_PREFIX`.
_WORLD_MODEL_PREFIXES = {
    "wm.cnn.": "rssm.depth_encoder.",
    "wm.pe.0.": "rssm.proprio_encoder.",
    "wm.emb.": "rssm.merge.",
    "wm.zin.": "rssm.from_stoch.",
    "wm.ln1.": "rssm.input_norm.",
    "wm.ln2.": "rssm.gates_norm.",
    "wm.post.": "rssm.posterior.",
    "wm.prior.": "rssm.prior.",
    "dd.": "heads.depth.",
}
_TRANSPOSED_WEIGHTS = {
    "onnx::MatMul_221": "rssm.from_deter.weight",
    "onnx::MatMul_232": "rssm.from_actions.weight",
    "onnx::MatMul_233": "rssm.gates.weight",
}
_POLICY_LAYERS = {
    **{f"vae.{index}": f"vae.encoder.{2 * index}" for index in range(3)},
    **{f"proj.{index}": f"actor.projection.{2 * index}" for index in range(3)},
    **{f"gate.{index}": f"actor.gate.{2 * index}" for index in range(2)},
}
_EXPERT_LAYER_COUNT = 4
_MAX_PADDING = 15


def convert_legacy_initializers(initializers: Mapping[str, Tensor], bundle_path: Path) -> dict[str, Tensor]:
    """Return the ONNX `initializers` of the bundle at `bundle_path` under stored names, in `Model`'s shapes."""
    try:
        tensors = {**_convert_world_model(initializers), **_convert_policy(initializers)}
    except KeyError:
        raise CapError(
            f"The bundle at {bundle_path} does not contain this trainer's networks, so it cannot initialize a run."
        ) from None
    expected = to_stored_names(Model().state_dict(prefix=MODEL_PREFIX))
    tensors = {MODEL_PREFIX + name: tensor for name, tensor in tensors.items()}
    return {name: _remove_padding(tensor, expected[name].shape) for name, tensor in tensors.items() if name in expected}


def _convert_world_model(initializers: Mapping[str, Tensor]) -> dict[str, Tensor]:
    tensors = {name: initializers[legacy_name].t() for legacy_name, name in _TRANSPOSED_WEIGHTS.items()}
    for legacy_name, tensor in initializers.items():
        for legacy_prefix, prefix in _WORLD_MODEL_PREFIXES.items():
            if legacy_name.startswith(legacy_prefix):
                tensors[prefix + legacy_name[len(legacy_prefix) :]] = tensor
    return tensors


def _convert_policy(initializers: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The legacy policy has separate layers for each expert, and only the mean of the VAE's latent."""
    tensors = {}
    for kind in ("weight", "bias"):
        for legacy_layer, layer in _POLICY_LAYERS.items():
            tensors[f"{layer}.{kind}"] = initializers[f"{legacy_layer}.{kind}"]
        mean = tensors[f"vae.encoder.4.{kind}"]
        tensors[f"vae.encoder.4.{kind}"] = torch.cat([mean, torch.zeros_like(mean[:VAE_LATENT_SIZE])])
        input_layer, *later_layers = (
            torch.stack([initializers[f"expert{expert}.{layer_index}.{kind}"] for expert in range(NUM_EXPERTS)])
            for layer_index in range(_EXPERT_LAYER_COUNT)
        )
        tensors[f"actor.experts.first.{kind}"] = input_layer.flatten(0, 1)
        for index, stack in enumerate(later_layers):
            if kind == "weight":
                tensors[f"actor.experts.weights.{index}"] = stack.mT
            else:
                tensors[f"actor.experts.biases.{index}"] = stack.unsqueeze(1)
    return tensors


def _remove_padding(tensor: Tensor, shape: torch.Size) -> Tensor:
    """Crop the end of each axis to `shape`. Any other mismatch is left for the caller's shape check to report."""
    is_padded = all(0 <= actual - expected <= _MAX_PADDING for actual, expected in zip(tensor.shape, shape))
    return tensor[tuple(map(slice, shape))] if is_padded else tensor
