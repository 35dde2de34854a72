"""The base class of the trainers, which owns the networks, the environment and the training progress."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Mapping

import numpy as np
import torch
from torch import Tensor

from cap_core.robot.observation import STEPS_PER_TICK
from cap_training.algorithms.optimizer import Optimizer
from cap_training.algorithms.schedule import TrainingProgress
from cap_training.checkpoints.weights import Weights
from cap_training.config import TrainConfig
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.envs.assignment import TERRAIN_NAMES, make_training_assignment
from cap_training.envs.env import Env
from cap_training.networks.model import Model
from cap_training.physics.backends import load_backend


class BaseTrainer(ABC):
    """One process's trainer. It does no I/O. The caller runs `run_iteration`, and then advances `progress`.

    The first `target_count` environments also render the noise-free target image.
    """

    progress_metric: str
    """The key of `compute_metrics` that the progress bar shows."""
    optimizers: dict[str, Optimizer]

    def __init__(
        self,
        config: TrainConfig,
        device: Device,
        process_group: ProcessGroup,
        initial_weights: Weights | None,
        target_count: int,
    ) -> None:
        self.config, self.device, self.process_group = config, device, process_group
        self.progress = TrainingProgress()
        self.assignment = make_training_assignment(
            config.task.curriculum, config.num_envs, config.seed, process_group.rank
        )
        torch.manual_seed(self.assignment.seed)
        self.model = Model(config.ppo.initial_std, config.method).to(device.torch_device)
        self.env = Env(config.task, self.assignment, load_backend(config.sim), target_count)
        if initial_weights:
            self._load_initial_weights(initial_weights)
        process_group.broadcast(self.model.state_dict().values())

    @property
    def samples_per_iteration(self) -> int:
        """The control steps of one iteration, summed over all environments and ranks."""
        return self.config.ppo.steps * self.config.num_envs * self.process_group.world_size

    @property
    def has_full_sequence(self) -> bool:
        """Whether the replay buffer holds `world_model.sequence_length` ticks after this iteration's rollout."""
        tick_count = 1 + (self.progress.iteration + 1) * self.config.ppo.steps // STEPS_PER_TICK
        return tick_count >= self.config.world_model.sequence_length

    def run_iteration(self) -> None:
        """Collect a rollout, update the networks, and wait for the device."""
        self.collect_rollout()
        self.update()
        self.device.synchronize()

    @abstractmethod
    def collect_rollout(self) -> None:
        """Run one iteration's `ppo.steps` control steps."""

    @abstractmethod
    def update(self) -> None:
        """Run one iteration's gradient steps."""

    @abstractmethod
    def get_latent(self) -> tuple[Tensor, Tensor]:
        """Return the trained encoder's `deter` and `stoch` for the newest images, each [num_envs, size]."""

    @abstractmethod
    def compute_metrics(self) -> dict[str, float]:
        """Return the last iteration's scalars, by TensorBoard tag."""

    @abstractmethod
    def get_local_state(self) -> dict[str, Tensor]:
        """Return the live tensors that differ between ranks and that later iterations depend on, except the RNG state.

        Every name needs an entry in `checkpoints.tensor_names`.
        """

    def get_shared_state(self) -> dict[str, Tensor]:
        """Return the live tensors that are equal on all ranks. Each needs an entry in `checkpoints.tensor_names`."""
        states = {f"optimizer.{name}": optimizer.get_state() for name, optimizer in self.optimizers.items()}
        return flatten_groups(model=self.model.state_dict(), **states)

    def get_mean_levels(self) -> dict[str, tuple[float, float]]:
        """Return the mean terrain level and noise level of each terrain in use."""
        levels = torch.stack([self.env.terrain_level, self.env.noise_level], 1).cpu().numpy()
        terrain_indices = self.assignment.terrain_index
        return {
            TERRAIN_NAMES[index]: tuple(levels[terrain_indices == index].mean(0).tolist())
            for index in set(terrain_indices)
        }

    def _load_initial_weights(self, weights: Weights) -> None:
        """Load the parameters and the penalty ramp, and sample curriculum levels that have the stored means."""
        weights.load_into(self.model)
        self.progress = TrainingProgress(penalty_ramp=weights.penalty_ramp, pretrained_samples=weights.samples)
        terrain_means = np.array([weights.mean_levels.get(name, (0, 0)) for name in TERRAIN_NAMES])
        env_means = torch.from_numpy(terrain_means[self.assignment.terrain_index])
        levels = (env_means + torch.rand(len(env_means), 2, dtype=torch.float64)).int()
        self.env.terrain_level.copy_(levels[:, 0])
        self.env.noise_level.copy_(levels[:, 1])
        self.env.reset()


def flatten_groups(**groups: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors of all groups under the names `group.name`."""
    return {f"{group}.{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}
