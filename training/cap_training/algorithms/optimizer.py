"""Adam, optionally with Muon for the hidden matrices, in steps that a CUDA graph can capture."""

from __future__ import annotations

from typing import Mapping, Sequence

import torch
from torch import Tensor, nn

from cap_training.algorithms.muon import apply_muon, is_hidden_matrix
from cap_training.device import Device


class Optimizer:
    """To update the parameters, call `compute_gradients`, average `gradient` over the ranks, and call `step`.

    A parameter's name is its key in `modules` followed by its attribute path. Parameters whose names start with one of
    `frozen_prefixes` are not trained.
    """

    def __init__(
        self,
        modules: Mapping[str, nn.Module],
        learning_rate: float,
        max_gradient_norm: float,
        device: Device,
        use_muon: bool = False,
        frozen_prefixes: tuple[str, ...] = (),
    ) -> None:
        named_parameters = nn.ModuleDict(modules).named_parameters()
        self._named_parameters = {name: p for name, p in named_parameters if not name.startswith(frozen_prefixes)}
        self.parameters = list(self._named_parameters.values())
        self._max_gradient_norm = max_gradient_norm
        sizes = [parameter.numel() for parameter in self.parameters]
        self.learning_rate = device.zeros() + learning_rate
        self.gradient = device.zeros(sum(sizes))
        """The gradients of all `parameters` in one flat buffer."""
        self.gradient_views = [chunk.view_as(p) for chunk, p in zip(self.gradient.split(sizes), self.parameters)]
        self.skipped_step_count = device.zeros()
        """The number of steps that were skipped because the gradient was not finite."""
        self._muon_momenta = {p: torch.zeros_like(p) for p in self.parameters if use_muon and is_hidden_matrix(p)}
        adam_parameters = [p for p in self.parameters if p not in self._muon_momenta]
        self._adam = torch.optim.Adam(adam_parameters, self.learning_rate, fused=True, capturable=device.is_gpu)
        self._muon_dtype = device.dtype
        for parameter, gradient_view in zip(self.parameters, self.gradient_views):
            parameter.grad = gradient_view
        for parameter in adam_parameters:
            moments = {"exp_avg": torch.zeros_like(parameter), "exp_avg_sq": torch.zeros_like(parameter)}
            self._adam.state[parameter] = {"step": device.zeros(), **moments}
        # Fused Adam reads these two GradScaler attributes to divide the gradient and to skip a step on the device.
        self._grad_scale, self._found_inf = device.zeros(), device.zeros()
        vars(self._adam).update(grad_scale=self._grad_scale, found_inf=self._found_inf)

    def step(self) -> None:
        """Clip the gradient and update the parameters. Skip the update if the gradient is not finite."""
        norm = torch.linalg.vector_norm(self.gradient)
        self._grad_scale.copy_((norm / self._max_gradient_norm).clamp(min=1))
        self._found_inf.copy_(~norm.isfinite())
        self.skipped_step_count += self._found_inf
        if self._muon_momenta:
            self.gradient.copy_(torch.where(self._found_inf > 0, 0, self.gradient / self._grad_scale))
            self._grad_scale.fill_(1)
            apply_muon(self._muon_momenta, self.learning_rate * (1 - self._found_inf), self._muon_dtype)
        self._adam.step()

    def get_state(self) -> dict[str, Tensor]:
        """Return the live tensors that later steps depend on, for a checkpoint."""
        state = {"learning_rate": self.learning_rate, "skipped_step_count": self.skipped_step_count}
        for name, p in self._named_parameters.items():
            moments = {"momentum": self._muon_momenta[p]} if p in self._muon_momenta else self._adam.state[p]
            state.update({f"{name}.{moment_name}": tensor for moment_name, tensor in moments.items()})
        return state


def compute_gradients(loss: Tensor, optimizers: Sequence[Optimizer]) -> None:
    """Overwrite each optimizer's `gradient` with the gradient of the scalar `loss`."""
    parameters = [parameter for optimizer in optimizers for parameter in optimizer.parameters]
    gradient_views = [view for optimizer in optimizers for view in optimizer.gradient_views]
    torch._foreach_copy_(gradient_views, torch.autograd.grad(loss, parameters))
