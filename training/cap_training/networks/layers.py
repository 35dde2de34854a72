"""Linear layers that are padded for tensor cores, and a batched mixture of experts."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from cap_core.robot.observation import NUM_EXPERTS


def _get_padding(size: int, x: Tensor) -> int:
    """Return the padding from `size` to a multiple of 8 if autocast is enabled on the device of `x`, and else 0.

    Fast half-precision matrix products need such sizes. Padding at run time keeps it out of the stored weights.
    """
    return -size % 8 if torch.is_autocast_enabled(x.device.type) else 0


class Linear(nn.Linear):
    """`nn.Linear` that pads its operands under mixed precision. The padding does not affect the result."""

    @override
    def forward(self, x: Tensor) -> Tensor:
        input_padding, output_padding = _get_padding(self.in_features, x), _get_padding(self.out_features, x)
        if not (input_padding or output_padding):
            return super().forward(x)
        weight = functional.pad(self.weight, (0, input_padding, 0, output_padding))
        bias = None if self.bias is None else functional.pad(self.bias, (0, output_padding))
        return functional.linear(functional.pad(x, (0, input_padding)), weight, bias)[..., : self.out_features]


def make_mlp(*sizes: int) -> nn.Sequential:
    """Return an MLP with the layer `sizes`, input first, ELU activations and a linear output."""
    layers = [layer for shape in zip(sizes, sizes[1:]) for layer in (Linear(*shape), nn.ELU())]
    return nn.Sequential(*layers[:-1])


class Experts(nn.Module):
    """`expert_count` MLPs with the layer `sizes` and a shared input. Each layer is one batched matrix product."""

    def __init__(self, *sizes: int, expert_count: int = NUM_EXPERTS) -> None:
        super().__init__()
        shapes = list(zip(sizes[1:], sizes[2:]))
        self.input_layer = Linear(sizes[0], expert_count * sizes[1])
        self.weights = nn.ParameterList(
            torch.empty(expert_count, fan_in, fan_out).uniform_(-(fan_in**-0.5), fan_in**-0.5)
            for fan_in, fan_out in shapes
        )
        self.biases = nn.ParameterList(torch.zeros(expert_count, 1, fan_out) for _, fan_out in shapes)
        self._expert_count, self._first_hidden_size = expert_count, sizes[1]

    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        """Return the weighted sum of the experts' outputs, [batch, sizes[-1]], in float32.

        Args:
            x: The input, [batch, sizes[0]].
            gate: The experts' weights, [batch, NUM_EXPERTS]. Only the first `expert_count` columns are read.
        """
        x = functional.elu(self.input_layer(x)).reshape(-1, self._expert_count, self._first_hidden_size).transpose(0, 1)
        for layer_index, (weight, bias) in enumerate(zip(self.weights, self.biases)):
            size = weight.shape[-1]
            padding = _get_padding(size, x)
            x = functional.elu(x) if layer_index else x
            x = (x @ functional.pad(weight, (0, padding)))[..., :size] if padding else x @ weight
            x = x + bias.to(x.dtype)
        return (x.float() * gate.t()[: self._expert_count].unsqueeze(-1)).sum(0)
