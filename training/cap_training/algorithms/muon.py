"""Muon: Nesterov momentum, orthogonalized, and scaled to the RMS of an Adam update."""

from __future__ import annotations

from typing import Mapping, cast

import torch
from torch import Tensor, nn

_MOMENTUM, _MIN_MATRIX_SIZE, _ADAM_UPDATE_RMS = 0.9, 48, 0.2


def is_hidden_matrix(parameter: Tensor) -> bool:
    """Return whether Muon applies to `parameter`. Biases, norms and narrow input or output layers use Adam."""
    return parameter.ndim > 1 and min(_reshape_to_matrices(parameter).shape[1:]) >= _MIN_MATRIX_SIZE


@torch.no_grad()
def apply_muon(momenta: Mapping[nn.Parameter, Tensor], learning_rate: Tensor, dtype: torch.dtype) -> None:
    """Update each parameter and its momentum in place, from its `grad`. The orthogonalization runs in `dtype`."""
    gradients, buffers = [cast(Tensor, parameter.grad) for parameter in momenta], list(momenta.values())
    torch._foreach_lerp_(buffers, gradients, 1 - _MOMENTUM)
    for parameter, direction in zip(momenta, torch._foreach_lerp(gradients, buffers, _MOMENTUM)):
        matrices = _reshape_to_matrices(direction)
        update = _orthogonalize_matrices(matrices.to(dtype)).reshape_as(parameter)
        parameter.addcmul_(update, learning_rate, value=-_ADAM_UPDATE_RMS * max(matrices.shape[1:]) ** 0.5)


def _reshape_to_matrices(tensor: Tensor) -> Tensor:
    """Return [batch, rows, columns]: one matrix per expert, or one for a whole layer or convolution kernel."""
    return tensor if tensor.ndim == 3 else tensor.flatten(1).unsqueeze(0)


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of [batch, rows, columns] close to 1, with five Newton-Schulz iterations."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x.mT if is_tall else x
