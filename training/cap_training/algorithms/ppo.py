"""PPO for the actor and the critic. The VAE is trained on the same minibatches."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from cap_core.robot.observation import NUM_EXPERTS, PROPRIO_SIZE
from cap_core.termination import TerminationReason
from cap_training.algorithms import losses
from cap_training.algorithms.config import PpoConfig, VaeConfig
from cap_training.algorithms.features import Reflection
from cap_training.algorithms.optimizer import Optimizer, compute_gradients
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.envs import privileged_obs as privileged_layout
from cap_training.networks.model import Model
from cap_training.storage.rollout_storage import RolloutStorage

MIN_LEARNING_RATE = 1e-5
METRIC_NAMES = (
    *("ppo/kl", "ppo/surrogate", "ppo/value_loss", "vae/proprio", "vae/velocity", "vae/kl"),
    *(f"gate/expert_{expert_index}" for expert_index in range(NUM_EXPERTS)),
)
_VELOCITY_SCALE = 2.0


class Ppo:
    """A minibatch holds all steps of some environments. The schedule sets `max_learning_rate` and `entropy_weight`."""

    def __init__(
        self,
        config: PpoConfig,
        vae_config: VaeConfig,
        model: Model,
        storage: RolloutStorage,
        device: Device,
        process_group: ProcessGroup,
        has_supervised_features: bool = False,
    ) -> None:
        self._config, self._vae_config, self._model, self._storage = config, vae_config, model, storage
        self._device, self._process_group = device, process_group
        self._has_supervised_features, self._reflection = has_supervised_features, Reflection(device.torch_device)
        step_count, num_envs = storage.step_count, storage.num_envs
        networks = {"actor": model.actor, "critic": model.critic}
        frozen_prefixes = ("actor.projection.",) if has_supervised_features else ()
        self.optimizer = Optimizer(
            networks, config.learning_rate, config.max_gradient_norm, device, config.muon, frozen_prefixes
        )
        self.optimizers = {"ppo": self.optimizer}
        if model.vae:
            self.optimizers["vae"] = Optimizer(
                {"vae": model.vae}, vae_config.learning_rate, vae_config.max_gradient_norm, device
            )
        self.max_learning_rate = device.zeros() + config.max_learning_rate
        self.entropy_weight = device.zeros() + config.entropy_weight
        self.metrics = device.zeros(len(METRIC_NAMES))
        """The values of `METRIC_NAMES` for the last minibatch."""
        self.values = device.zeros(step_count + 1, num_envs)
        self.advantages, self.returns = device.zeros(step_count, num_envs), device.zeros(step_count, num_envs)
        self._old_log_std = torch.zeros_like(model.actor.log_std)
        # The graphs read the current minibatch from these two index tensors.
        self._env_indices = device.zeros(num_envs // config.minibatches, dtype=torch.int64)
        critic_step_count = math.ceil(round(step_count * config.critic_fraction, 6))
        self._critic_step_indices = device.zeros(critic_step_count, dtype=torch.int64)
        self._compiled_critic = device.compile_function(self._evaluate_critic)
        self._compiled_loss = device.compile_function(self._compute_loss)
        self._values_graph = device.capture_graph(self._compute_values)
        self._returns_graph = device.capture_graph(self._compute_returns)
        self._gradient_graph = device.capture_graph(self._compute_gradients)
        self._optimizer_graph = device.capture_graph(self._step_optimizers)

    def update(self) -> None:
        """Compute the returns of the stored rollout, and train on it for `epochs` epochs."""
        config, num_envs, device = self._config, self._storage.num_envs, self._device.torch_device
        for env_indices in torch.arange(num_envs, device=device).view(config.minibatches, -1):
            self._env_indices.copy_(env_indices)
            self._values_graph()
        self._returns_graph()
        gradients = [optimizer.gradient for optimizer in self.optimizers.values()]
        critic_step_count = len(self._critic_step_indices)
        for _ in range(config.epochs):
            for env_indices in torch.randperm(num_envs, device=device).view(config.minibatches, -1):
                self._env_indices.copy_(env_indices)
                self._critic_step_indices.copy_(torch.randperm(config.steps, device=device)[:critic_step_count])
                self._gradient_graph()
                self._process_group.all_reduce_mean(*gradients, self.metrics)
                self._optimizer_graph()

    def _compute_depth_features(self, steps: slice) -> tuple[Tensor, Tensor]:
        """Return the depth features of the actor and of the critic, each [step, minibatch env, feature size]."""
        model, stored, env_indices = self._model, self._storage.policy_steps, self._env_indices
        deter, mask, offset = [buffer[:, env_indices] for buffer in self._storage.latents]
        actor_features = offset if self._has_supervised_features else model.actor.projection(deter) * mask + offset
        tick_features = torch.cat([actor_features, model.critic.projection(deter)], -1)
        tick_index = stored.tick_index[steps, env_indices].unsqueeze(-1).expand(-1, -1, tick_features.shape[-1])
        step_features = tick_features.gather(0, tick_index) * stored.has_latent[steps, env_indices]
        actor_features, critic_features = step_features.chunk(2, -1)
        return actor_features, critic_features

    def _evaluate_critic(self) -> Tensor:
        """Return the values of the minibatch, [step_count + 1, minibatch env]."""
        stored = self._storage.policy_steps
        inputs = (
            stored.proprio_features[:, self._env_indices],
            stored.privileged_obs[:, self._env_indices],
            *self._compute_depth_features(slice(None)),
        )
        proprio_features, privileged_obs, actor_features, critic_features = [x.flatten(0, 1) for x in inputs]
        gate = self._model.actor.compute_gate(proprio_features, actor_features)
        return self._model.critic(proprio_features, critic_features, privileged_obs, gate).view(len(self.values), -1)

    @torch.no_grad()
    def _compute_values(self) -> None:
        """Fill the minibatch's `values`. The rollout does not need them, so they are computed here in large batches."""
        with self._device.autocast():
            self.values.index_copy_(1, self._env_indices, self._compiled_critic())

    @torch.no_grad()
    def _compute_returns(self) -> None:
        (reward, reason), config = self._storage.env_steps, self._config
        truncated = (reason == TerminationReason.SUCCESS) | (reason == TerminationReason.TIMEOUT)
        invalid, done = reason == TerminationReason.DIVERGED, reason != TerminationReason.NONE
        advantages = losses.compute_advantages(
            reward, self.values, done, truncated, invalid, config.discount, config.gae_lambda
        )
        self.returns.copy_(advantages + self.values[:-1])
        self.advantages.copy_(~invalid * (advantages - advantages.mean()) / (advantages.std() + 1e-8))
        self._old_log_std.copy_(self._model.actor.log_std)

    def _compute_loss(self) -> tuple[Tensor, Tensor]:
        """Return the scalar loss of the minibatch, and the values of `METRIC_NAMES`."""
        config, actor = self._config, self._model.actor
        stored, env_indices = self._storage.policy_steps, self._env_indices
        actor_features, critic_features = self._compute_depth_features(slice(-1))
        proprio_features = stored.proprio_features[:-1, env_indices]
        mean, gate = actor(proprio_features.flatten(0, 1), actor_features.flatten(0, 1))
        mean, gate = mean.unflatten(0, proprio_features.shape[:2]), gate.unflatten(0, proprio_features.shape[:2])
        log_prob = losses.compute_log_prob(stored.action[:-1, env_indices], mean, actor.log_std)
        log_ratio = log_prob - stored.log_prob[:-1, env_indices]
        surrogate_loss = losses.compute_surrogate_loss(log_ratio, self.advantages[:, env_indices], config.clip)
        kl = losses.compute_gaussian_kl(stored.action_mean[:-1, env_indices], self._old_log_std, mean, actor.log_std)

        value_loss = self._compute_value_loss(proprio_features, critic_features, gate)
        vae_loss, vae_metrics = self._compute_vae_loss()

        policy_loss = surrogate_loss - self.entropy_weight * actor.log_std.sum()
        if config.symmetry_weight:
            policy_loss = policy_loss + config.symmetry_weight * self._compute_mirror_loss(mean, actor_features)
        loss = config.policy_weight * policy_loss + config.value_weight * value_loss + vae_loss
        metrics = torch.cat([torch.stack([kl, surrogate_loss, value_loss]), vae_metrics, gate.mean((0, 1))])
        return loss, metrics.detach()

    def _compute_value_loss(self, proprio_features: Tensor, depth_features: Tensor, gate: Tensor) -> Tensor:
        """Return the critic's mean squared error on its steps. The arguments are [step, minibatch env, size]."""
        step_indices = self._critic_step_indices
        proprio_features, depth_features, gate = [
            x.index_select(0, step_indices).flatten(0, 1) for x in (proprio_features, depth_features, gate)
        ]
        index = step_indices.unsqueeze(1), self._env_indices
        privileged_obs = self._storage.policy_steps.privileged_obs[index].flatten(0, 1)
        value = self._model.critic(proprio_features, depth_features, privileged_obs, gate)
        return (value - self.returns[index].flatten()).square().mean()

    def _compute_mirror_loss(self, mean: Tensor, depth_features: Tensor) -> Tensor:
        """Return the squared distance between the action of the reflected state and the reflected action.

        The arguments are [step, minibatch env, size]. Only the critic's steps are used.
        """
        step_indices, reflection, stored = self._critic_step_indices, self._reflection, self._storage.policy_steps
        index = step_indices.unsqueeze(1), self._env_indices
        history = reflection.reflect_proprio(stored.history[index].flatten(0, 1))
        has_latent = stored.has_latent[index].flatten(0, 1)
        proprio_features = self._model.encode_history(history, has_latent).detach().to(history.dtype)
        mean, depth_features = [x.index_select(0, step_indices).flatten(0, 1) for x in (mean, depth_features)]
        reflected_mean, _ = self._model.actor(proprio_features, reflection.reflect_features(depth_features))
        return (reflected_mean - reflection.reflect_action(mean.detach())).square().sum(1).mean()

    def _compute_vae_loss(self) -> tuple[Tensor, Tensor]:
        """Return the scalar loss of Eq. 6 on the critic's steps, and its three unweighted terms."""
        config, vae, stored = self._vae_config, self._model.vae, self._storage.policy_steps
        if vae is None:
            return self.metrics.new_zeros(()), self.metrics.new_zeros(3)
        steps, envs = self._critic_step_indices.unsqueeze(1), self._env_indices
        mean, log_variance = vae.encode(stored.history[steps, envs].flatten(0, 1))
        log_std = log_variance / 2
        prediction = vae.decoder(mean + log_std.exp() * torch.randn_like(mean)).float()
        next_proprio = stored.proprio_features[steps + 1, envs, :PROPRIO_SIZE].flatten(0, 1)
        velocity = _VELOCITY_SCALE * stored.privileged_obs[steps, envs, privileged_layout.VELOCITY].flatten(0, 1)
        # An episode's last step has no next proprioception.
        # `.value` is needed because torch.compile folds a comparison with an enum member into a constant.
        reason = self._storage.env_steps.termination_reason[steps, envs]
        not_done = (reason == TerminationReason.NONE.value).flatten().unsqueeze(1)
        proprio_loss = (not_done * (prediction[:, :PROPRIO_SIZE] - next_proprio).square()).mean()
        velocity_loss = (prediction[:, PROPRIO_SIZE:] - velocity).square().mean()
        kl = losses.compute_gaussian_kl(mean, log_std, 0.0, torch.zeros_like(log_std))
        loss = config.proprio_weight * proprio_loss + config.velocity_weight * velocity_loss + config.kl_weight * kl
        return loss, torch.stack([proprio_loss, velocity_loss, kl])

    def _compute_gradients(self) -> None:
        with self._device.autocast():
            loss, metrics = self._compiled_loss()
        compute_gradients(loss, list(self.optimizers.values()))
        self.metrics.copy_(metrics)

    def _step_optimizers(self) -> None:
        config, learning_rate, kl = self._config, self.optimizer.learning_rate, self.metrics[0]
        adapted_rate = losses.adapt_learning_rate(learning_rate, kl, config.target_kl, config.learning_rate_growth)
        learning_rate.copy_(torch.minimum(adapted_rate.clamp(min=MIN_LEARNING_RATE), self.max_learning_rate))
        for optimizer in self.optimizers.values():
            optimizer.step()
