"""Collective operations over the processes that `torchrun` starts. A single process is rank 0 of 1."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Iterable, Mapping, Sequence

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    """The processes of one run. All ranks must call each collective method, in the same order."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0

    @classmethod
    def from_environment(cls) -> ProcessGroup:
        """Read the environment variables that `torchrun` sets."""
        variables = {"rank": "RANK", "world_size": "WORLD_SIZE", "local_rank": "LOCAL_RANK"}
        return cls(**{field: int(os.environ[name]) for field, name in variables.items() if name in os.environ})

    @property
    def is_main_process(self) -> bool:
        """Whether this is rank 0, which writes all files and console output."""
        return self.rank == 0

    def connect(self, on_gpu: bool) -> None:
        """Initialize torch's default process group."""
        if self.world_size > 1:
            distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")

    def disconnect(self) -> None:
        """Destroy torch's default process group."""
        if self.world_size > 1:
            distributed.destroy_process_group()

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite each tensor with its value on rank 0."""
        if self.world_size > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, 0)

    def all_reduce_mean(self, *tensors: Tensor) -> None:
        """Overwrite each tensor with its mean over the ranks."""
        if self.world_size > 1:
            for tensor in tensors:
                distributed.all_reduce(tensor)
                tensor /= self.world_size

    def all_gather(self, values: Sequence[float]) -> Tensor:
        """Return the `values` of all ranks as a float64 CPU tensor, [world_size, len(values)]."""
        table = torch.zeros(self.world_size, len(values), dtype=torch.float64)
        table[self.rank] = torch.tensor(values, dtype=torch.float64)
        if self.world_size > 1:
            distributed.all_reduce(table)
        return table

    def gather(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """On rank 0, return each tensor as [world_size, ...] on the CPU. On the other ranks, return an empty dict."""
        stacks = {}
        for name, tensor in tensors.items():
            stack = torch.empty(self.world_size if self.is_main_process else 1, *tensor.shape, dtype=tensor.dtype)
            stack[0] = tensor
            if self.world_size > 1:
                rows = list(stack.view(len(stack), -1).view(torch.uint8))  # Gloo does not support every dtype.
                distributed.gather(rows[0].clone(), rows if self.is_main_process else None)
            stacks[name] = stack
        return stacks if self.is_main_process else {}
