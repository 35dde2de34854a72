"""The trainer of `--preset adapt`, which distills a teacher's world model for another camera."""

from __future__ import annotations

import copy

import torch
from torch import Tensor
from typing_extensions import override

from cap_training.algorithms.distillation import LOSS_NAMES, Distillation
from cap_training.algorithms.schedule import compute_schedule
from cap_training.checkpoints.weights import Weights
from cap_training.config import TrainConfig
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.envs.assignment import TERRAIN_LEVEL_COUNT
from cap_training.runners.base_trainer import BaseTrainer, flatten_groups
from cap_training.runners.paired_collector import PairedCollector
from cap_training.storage.paired_replay_buffer import PairedReplayBuffer

_IMAGE_TARGET_COUNT = 6
"""The number of environments that render the target image, which only the logger needs."""


class AdaptationTrainer(BaseTrainer):
    """`initial_weights` and `teacher_weights` may be None only if a checkpoint is restored afterward."""

    progress_metric = "adapt/feature"

    def __init__(
        self,
        config: TrainConfig,
        device: Device,
        process_group: ProcessGroup,
        initial_weights: Weights | None,
        teacher_weights: Weights | None,
    ) -> None:
        super().__init__(config, device, process_group, initial_weights, min(config.num_envs, _IMAGE_TARGET_COUNT))
        self.env.terrain_level.copy_(torch.randint(TERRAIN_LEVEL_COUNT // 2, TERRAIN_LEVEL_COUNT, (config.num_envs,)))
        self.env.reset()
        self.model.eval()  # `stoch` is the posterior's mode, as on the robot.
        teacher_model = copy.deepcopy(self.model).requires_grad_(False)
        if teacher_weights:
            teacher_weights.load_into(teacher_model)
        self._teacher = teacher_model.rssm
        self.replay_buffer = PairedReplayBuffer(
            config.world_model.replay_ticks, config.num_envs, self.model.feature_sizes.proprio, device
        )
        self.collector = PairedCollector(config, self.env, self.model, self._teacher, self.replay_buffer, device)
        self.distillation = Distillation(config, self.model, self.replay_buffer, device, process_group)
        self.optimizers = {"world_model": self.distillation.optimizer}

    @override
    def collect_rollout(self) -> None:
        self.collector.collect_steps(self.progress.iteration * self.config.ppo.steps, self.config.ppo.steps)

    @override
    def update(self) -> None:
        if self.has_full_sequence:
            schedule = compute_schedule(self.config, self.progress)
            self.distillation.optimizer.learning_rate.fill_(schedule.world_model_learning_rate)
            self.distillation.update()

    @override
    def get_latent(self) -> tuple[Tensor, Tensor]:
        return self.collector.deter, self.collector.stoch

    @override
    def compute_metrics(self) -> dict[str, float]:
        metrics = dict(zip(LOSS_NAMES, self.distillation.losses.tolist()))
        metrics["learning_rate"] = self.distillation.optimizer.learning_rate.item()
        return {f"adapt/{name}": value for name, value in metrics.items()}

    @override
    def get_shared_state(self) -> dict[str, Tensor]:
        """Include the teacher, so that a run can resume without the teacher's file."""
        return {**super().get_shared_state(), **flatten_groups(teacher=self._teacher.state_dict())}

    @override
    def get_local_state(self) -> dict[str, Tensor]:
        return flatten_groups(
            env=self.env.get_state(), collector=self.collector.get_state(), replay_buffer=self.replay_buffer.get_state()
        )
