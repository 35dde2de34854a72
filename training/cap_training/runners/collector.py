"""Runs the stochastic policy in the environment, and fills the rollout storage and the replay buffer."""

from __future__ import annotations

import torch
from torch import Tensor

from cap_core.robot.observation import STEPS_PER_TICK
from cap_core.termination import TerminationReason
from cap_training.algorithms.config import FaultConfig
from cap_training.algorithms.feature_dropout import sample_feature_dropout
from cap_training.algorithms.features import compute_feature_targets
from cap_training.algorithms.losses import compute_log_prob
from cap_training.device import Device
from cap_training.envs.env import Env
from cap_training.networks.model import Model
from cap_training.networks.scaling import MAX_ACTION, scale_depth
from cap_training.storage.history_buffer import HistoryBuffer
from cap_training.storage.replay_buffer import ReplayBuffer, Transition
from cap_training.storage.rollout_storage import NUM_CARRIED_TICKS, Latents, PolicySteps, RolloutStorage, write_row

_TEACHER_NOISE_STD = 0.07


class RolloutCollector:
    """The world model steps in all environments at once, after every fifth control step.

    The row indices are device tensors, so each stage of a step is a single CUDA graph.
    """

    def __init__(
        self,
        env: Env,
        model: Model,
        storage: RolloutStorage,
        replay_buffer: ReplayBuffer | None,
        faults: FaultConfig,
        device: Device,
        has_supervised_features: bool = False,
    ) -> None:
        self._env, self._model, self._storage, self._replay_buffer = env, model, storage, replay_buffer
        self._faults, self._device, self._has_supervised_features = faults, device, has_supervised_features
        self.teacher_ratio = device.zeros()
        """The fraction of the environments whose actor reads noisy ground-truth features, not the world model's."""
        self.deter = device.zeros(env.num_envs, model.rssm.deter_size)
        self.stoch = device.zeros(env.num_envs, model.rssm.stoch_size)
        self.is_perceptive = device.zeros(env.num_envs, 1) + 1
        """0 where a switch is in blind mode, and otherwise 1."""
        self.mean_reward_terms = torch.zeros_like(env.reward_weights)
        """Each unweighted reward term, averaged over the last rollout."""
        self._history_buffer = HistoryBuffer(env.proprio)
        self._not_done = device.zeros(env.num_envs, 1)
        """0 where an episode has ended since the last tick."""
        self._latent_delay_steps = device.zeros(env.num_envs, dtype=torch.int64)
        """While this is positive, the actor reads the previous tick's latent."""
        self._step_index = device.zeros(1, dtype=torch.int64)
        self._tick_index = device.zeros(1, dtype=torch.int64) + NUM_CARRIED_TICKS - 1
        self._env_indices = torch.arange(env.num_envs, device=device.torch_device)
        self._compiled_world_model = device.compile_function(self._step_world_model)
        self._compiled_policy = device.compile_function(self._sample_actions)
        self._tick_graph = device.capture_graph(self._record_tick)
        self._action_graph = device.capture_graph(self._write_actions)
        self._env_step_graph = device.capture_graph(self._record_env_step)
        env.render_depth()
        self._tick_graph()

    def collect_rollout(self, first_step: int) -> None:
        """Fill the rollout storage. `first_step` is the number of control steps in all earlier rollouts."""
        self._reset_storage()
        for step in range(first_step, first_step + self._storage.step_count):
            self._action_graph()
            self._env.step()
            self._env_step_graph()
            if (step + 1) % STEPS_PER_TICK == 0:
                self._env.render_depth()
                self._tick_graph()
        self._action_graph()  # Fills the last row, from which the value is bootstrapped.

    def get_state(self) -> dict[str, Tensor]:
        """Return the live tensors that the next rollout depends on."""
        return {
            **self._history_buffer.get_state(),
            **{f"latents.{name}": tensor for name, tensor in self._storage.latents._asdict().items()},
            "deter": self.deter,
            "stoch": self.stoch,
            "not_done": self._not_done,
            "latent_delay_steps": self._latent_delay_steps,
            "tick_index": self._tick_index,
        }

    def _reset_storage(self) -> None:
        """Move the newest latents to the first rows, and reset the row indices."""
        newest_rows = self._tick_index + torch.arange(1 - NUM_CARRIED_TICKS, 1, device=self._tick_index.device)
        for buffer in self._storage.latents:
            buffer[:NUM_CARRIED_TICKS] = buffer[newest_rows]
        self._tick_index.fill_(NUM_CARRIED_TICKS - 1)
        self._step_index.zero_()
        self.mean_reward_terms.zero_()

    def _step_world_model(self) -> tuple[Transition, Latents, Tensor, Tensor]:
        """Compute one tick without modifying any state.

        Returns:
            The transition for the replay buffer, [replay envs, ...]. The latents, [num_envs, ...]. The new `stoch`,
            [num_envs, stoch_size]. The delay of each new latent in control steps, [num_envs].
        """
        env, model, faults = self._env, self._model, self._faults
        image, proprio = scale_depth(env.depth_m), model.scale_proprio(env.proprio)
        has_frame = (torch.rand_like(self._not_done) >= faults.dropped_frames).float()
        recurrent_inputs = self.deter, self.stoch, self._history_buffer.actions, self._not_done
        deter, state = model.rssm(*recurrent_inputs, model.rssm.embed_observation(image, proprio), has_frame)
        features = model.actor.projection(deter)
        if self._has_supervised_features:
            features = self._substitute_teacher_features(features, image)
        mask, offset = sample_feature_dropout(features, env.noise_level, faults.feature_dropout)
        if self._has_supervised_features:  # PPO does not train the projection, so the features are stored as constants.
            mask, offset = torch.zeros_like(mask), features * mask + offset
        is_late = torch.rand_like(self._not_done) < faults.late_latents * self._not_done
        delay_steps = is_late[:, 0] * torch.randint_like(self._latent_delay_steps, 1, STEPS_PER_TICK + 1)
        targets = scale_depth(env.target_depth_m), env.privileged_obs, env.height_profile
        num_replay_envs = len(env.target_depth_m)
        transition = Transition(
            *[x[:num_replay_envs] for x in (*recurrent_inputs, image, has_frame, proprio, *targets)]
        )
        return transition, Latents(deter, mask, offset), state.stoch, delay_steps

    def _substitute_teacher_features(self, features: Tensor, image: Tensor) -> Tensor:
        """Replace the first `teacher_ratio` of `features` [num_envs, 32] with noisy ground truth."""
        env = self._env
        targets = compute_feature_targets(env.height_profile, env.privileged_obs, image, torch.zeros_like(env.reward))
        targets = targets + _TEACHER_NOISE_STD * torch.randn_like(targets)
        return torch.where((self._env_indices < self.teacher_ratio * env.num_envs).unsqueeze(1), targets, features)

    @torch.no_grad()
    def _record_tick(self) -> None:
        with self._device.autocast():
            transition, latents, stoch, delay_steps = self._compiled_world_model()
        if self._replay_buffer:
            self._replay_buffer.add(transition)
        self._tick_index += 1
        write_row(self._storage.latents, self._tick_index, latents)
        self.deter.copy_(latents.deter)
        self.stoch.copy_(stoch)
        self._latent_delay_steps.copy_(delay_steps)
        self._not_done.fill_(1)

    def _sample_actions(self) -> PolicySteps:
        """Compute one control step's row of the storage, [num_envs, ...], without modifying any state."""
        model, dtype = self._model, self._device.dtype
        history = model.scale_proprio(self._history_buffer.history).to(dtype)
        has_latent = (self._not_done * self.is_perceptive).to(dtype)
        proprio_features = model.encode_history(history, has_latent).to(dtype)
        tick_index = self._tick_index - (self._latent_delay_steps > 0).long()
        deter, mask, offset = [buffer[tick_index, self._env_indices] for buffer in self._storage.latents]
        depth_features = offset if self._has_supervised_features else model.actor.projection(deter) * mask + offset
        mean, _ = model.actor(proprio_features, depth_features * has_latent)
        action = mean + model.actor.log_std.exp() * torch.randn_like(mean)
        log_prob = compute_log_prob(action, mean, model.actor.log_std)
        privileged_obs = self._env.privileged_obs.to(dtype)
        return PolicySteps(history, proprio_features, privileged_obs, tick_index, has_latent, mean, action, log_prob)

    @torch.no_grad()
    def _write_actions(self) -> None:
        with self._device.autocast():
            policy_step = self._compiled_policy()
        write_row(self._storage.policy_steps, self._step_index, policy_step)
        self._env.action.copy_(policy_step.action.clamp(-MAX_ACTION, MAX_ACTION))

    def _record_env_step(self) -> None:
        env = self._env
        done = env.termination_reason != TerminationReason.NONE
        write_row(self._storage.env_steps, self._step_index, (env.reward, env.termination_reason))
        self._history_buffer.append(env.action, env.proprio, done)
        self._not_done.masked_fill_(done.unsqueeze(1), 0)
        self.mean_reward_terms += env.reward_terms.mean(0) / self._storage.step_count
        self._latent_delay_steps -= 1
        self._step_index += 1
