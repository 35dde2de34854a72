"""The trainer of every preset except `adapt`."""

from __future__ import annotations

import torch
from torch import Tensor
from typing_extensions import override

from cap_sim.terrains import TERRAINS
from cap_training.algorithms.ppo import METRIC_NAMES, Ppo
from cap_training.algorithms.schedule import compute_schedule, is_blind_phase
from cap_training.algorithms.world_model_learner import WorldModelLearner
from cap_training.checkpoints.weights import Weights
from cap_training.config import TrainConfig
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.envs.assignment import TERRAIN_NAMES
from cap_training.envs.mdp.rewards import REWARD_TERMS
from cap_training.networks.world_model import LOSS_NAMES
from cap_training.runners.base_trainer import BaseTrainer, flatten_groups
from cap_training.runners.collector import RolloutCollector
from cap_training.storage.replay_buffer import ReplayBuffer
from cap_training.storage.rollout_storage import RolloutStorage


class PpoTrainer(BaseTrainer):
    """Trains the actor and the critic with PPO, and the VAE and the world model if the method has them."""

    progress_metric = "reward/total"

    def __init__(
        self, config: TrainConfig, device: Device, process_group: ProcessGroup, initial_weights: Weights | None = None
    ) -> None:
        world_model, is_recurrent = config.world_model, config.method.is_recurrent
        num_replay_envs = min(config.num_envs, world_model.num_replay_envs) if is_recurrent else 1
        super().__init__(config, device, process_group, initial_weights, num_replay_envs)
        model, has_supervised_features = self.model, world_model.feature_weight > 0
        self.storage = RolloutStorage(config.ppo.steps, config.num_envs, model, device)
        self.replay_buffer, self.world_model_learner = None, None
        if is_recurrent:
            self.replay_buffer = ReplayBuffer(
                world_model.replay_ticks, num_replay_envs, device, is_categorical=model.heads.has_decoders
            )
            self.world_model_learner = WorldModelLearner(world_model, model, self.replay_buffer, device, process_group)
        self.collector = RolloutCollector(
            self.env, model, self.storage, self.replay_buffer, config.faults, device, has_supervised_features
        )
        self.ppo = Ppo(config.ppo, config.vae, model, self.storage, device, process_group, has_supervised_features)
        self.optimizers = dict(self.ppo.optimizers)
        if self.world_model_learner:
            self.optimizers["world_model"] = self.world_model_learner.optimizer
        needs_vision = [[TERRAINS[TERRAIN_NAMES[index]].needs_vision] for index in self.assignment.terrain_index]
        self._needs_vision = torch.tensor(needs_vision, device=device.torch_device)

    @override
    def collect_rollout(self) -> None:
        """Apply this iteration's schedule, and then fill the rollout storage."""
        schedule = compute_schedule(self.config, self.progress)
        self.env.reward_weights.copy_(torch.tensor(list(schedule.reward_weights.values())))
        self.ppo.max_learning_rate.fill_(schedule.max_learning_rate)
        self.ppo.entropy_weight.fill_(schedule.entropy_weight)
        self.collector.teacher_ratio.fill_(schedule.teacher_ratio)
        if self.world_model_learner:
            self.world_model_learner.optimizer.learning_rate.fill_(schedule.world_model_learning_rate)
        self.collector.is_perceptive.copy_(self._needs_vision | (not is_blind_phase(self.config, self.progress)))
        self.collector.collect_rollout(self.progress.iteration * self.config.ppo.steps)

    @override
    def update(self) -> None:
        if not (self.world_model_learner and self.has_full_sequence):
            self.ppo.update()
            return
        # The two updates share no parameters, and the world model's small kernels fill the gaps between PPO's.
        with self.device.run_on_side_stream(self.world_model_learner.update):
            self.ppo.update()

    @override
    def get_latent(self) -> tuple[Tensor, Tensor]:
        return self.collector.deter, self.collector.stoch

    @override
    def compute_metrics(self) -> dict[str, float]:
        weighted_rewards = (self.collector.mean_reward_terms * self.env.reward_weights).tolist()
        ppo_metrics = zip(METRIC_NAMES, self.ppo.metrics.tolist())
        metrics = {
            **{f"reward/{name}": value for name, value in zip(REWARD_TERMS, weighted_rewards)},
            "reward/total": sum(weighted_rewards),
            **{name: value for name, value in ppo_metrics if self.model.vae or not name.startswith("vae/")},
            "ppo/learning_rate": self.ppo.optimizer.learning_rate.item(),
            "ppo/action_std": self.model.actor.log_std.exp().mean().item(),
        }
        if learner := self.world_model_learner:
            scales = (-self.model.harmony.log_scales).exp().tolist()
            for name, loss, scale in zip(LOSS_NAMES, learner.losses.tolist(), scales):
                if name in learner.active_loss_names:
                    metrics.update({f"world_model/{name}": loss, f"harmony/{name}": scale})
        return metrics

    @override
    def get_local_state(self) -> dict[str, Tensor]:
        replay_state = self.replay_buffer.get_state() if self.replay_buffer else {}
        return flatten_groups(
            env=self.env.get_state(), collector=self.collector.get_state(), replay_buffer=replay_state
        )
