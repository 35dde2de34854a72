"""The world model's update (Eq. 5), which maps corrupted, tilted depth images to noise-free, level ones.

The PIE baseline has no decoders, and is trained only on the height scan and the velocity.
"""

from __future__ import annotations

import torch
from torch import Tensor

from cap_training.algorithms.config import WorldModelConfig
from cap_training.algorithms.features import PROFILE_FEATURES, compute_feature_targets
from cap_training.algorithms.losses import compute_balanced_kl, harmonize_losses
from cap_training.algorithms.optimizer import Optimizer, compute_gradients
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.envs import privileged_obs as privileged_layout
from cap_training.networks.model import Model
from cap_training.networks.world_model import LOSS_NAMES, StochasticState, compute_unimix_probs
from cap_training.storage.replay_buffer import ReplayBuffer, Transition


class WorldModelLearner:
    """Trains the recurrent encoder and its heads. Squared errors are summed over dimensions and averaged over ticks."""

    def __init__(
        self,
        config: WorldModelConfig,
        model: Model,
        replay_buffer: ReplayBuffer,
        device: Device,
        process_group: ProcessGroup,
    ) -> None:
        self._config, self._model, self._replay_buffer = config, model, replay_buffer
        self._device, self._process_group = device, process_group
        self.active_loss_names = LOSS_NAMES if model.heads.has_decoders else ("scan", "velocity")
        loss_weights = [getattr(config.weights, name) * (name in self.active_loss_names) for name in LOSS_NAMES]
        self._loss_weights = torch.tensor(loss_weights, device=device.torch_device)
        modules = {"rssm": model.rssm, "heads": model.heads}
        if config.feature_weight:
            modules["projection"] = model.actor.projection
        if config.harmony:
            modules["harmony"] = model.harmony
        self.optimizer = Optimizer(modules, config.learning_rate, config.max_gradient_norm, device, config.muon)
        self.losses = device.zeros(len(LOSS_NAMES))
        """The unweighted losses of the last batch. Those that are not in `active_loss_names` are 0."""
        self._compiled_embed = device.compile_function(model.rssm.embed_observation)
        # Only one tick is compiled. Compiling the unrolled loop would take minutes.
        self._compiled_step = device.compile_function(model.rssm.forward)
        self._compiled_loss = device.compile_function(self._compute_loss)
        self._gradient_graph = device.capture_graph(self._compute_gradients)
        self._optimizer_graph = device.capture_graph(self.optimizer.step)

    def update(self) -> None:
        """Take `updates` gradient steps. The replay buffer must hold a full sequence."""
        for _ in range(self._config.updates):
            self._gradient_graph()
            self._process_group.all_reduce_mean(self.optimizer.gradient)
            self._optimizer_graph()

    def _unroll_sequences(self, batch: Transition) -> tuple[Tensor, StochasticState]:
        """Return `deter` and the stochastic state after each tick, [length × batch_size, ...]."""
        embeddings = self._compiled_embed(batch.image.flatten(0, 1), batch.proprio.flatten(0, 1))
        deter, stoch, deters, states = batch.deter, batch.stoch, [], []
        for inputs in zip(batch.actions, batch.not_done, embeddings.split(self._config.batch_size), batch.has_frame):
            deter, state = self._compiled_step(deter, stoch, *inputs)
            stoch = state.stoch
            deters.append(deter)
            states.append(state)
        return torch.cat(deters), StochasticState(*map(torch.cat, zip(*states)))

    def _compute_loss(self, batch: Transition, deter: Tensor, state: StochasticState) -> tuple[Tensor, Tensor]:
        """Return the scalar loss and its unweighted `LOSS_NAMES`, for the results of `_unroll_sequences`."""
        config, heads, privileged_obs = self._config, self._model.heads, batch.privileged_obs.flatten(0, 1)
        has_frame, not_done = batch.has_frame.flatten(), batch.not_done.flatten()
        proprio = heads.proprio(torch.cat([deter, state.stoch], 1)) if heads.has_decoders else None
        velocity_and_scan = heads.velocity_and_scan(deter)
        terms = dict.fromkeys(LOSS_NAMES, privileged_obs.new_zeros(()))
        if proprio is not None:
            image = heads.decode_depth(deter, state.stoch)
            terms["depth"] = _compute_masked_error(image, batch.target_image.flatten(0, 1), has_frame)
            terms["proprio"] = _compute_masked_error(proprio, batch.proprio.flatten(0, 1), has_frame)
            terms["kl"] = compute_balanced_kl(
                compute_unimix_probs(state.posterior_logits), compute_unimix_probs(state.prior_logits)
            )
        target_scan = privileged_obs[:, privileged_layout.SCAN]
        terms["scan"] = _compute_masked_error(velocity_and_scan[:, 3:], target_scan, not_done)
        if config.feature_weight:
            terms["scan"] = terms["scan"] + config.feature_weight * self._compute_feature_loss(batch, deter)
        target_velocity = privileged_obs[:, privileged_layout.VELOCITY]
        terms["velocity"] = _compute_masked_error(velocity_and_scan[:, :3], target_velocity, not_done)
        target_offset = privileged_obs[:, privileged_layout.LATERAL_OFFSET, None]
        offset_loss = _compute_masked_error(heads.offset(deter), target_offset, not_done)
        terms["velocity"] = terms["velocity"] + config.offset_weight * offset_loss
        losses = torch.stack([terms[name] for name in LOSS_NAMES])
        scaled_losses = harmonize_losses(losses, self._model.harmony.log_scales) if config.harmony else losses
        return (self._loss_weights * scaled_losses).sum(), losses.detach()

    def _compute_feature_loss(self, batch: Transition, deter: Tensor) -> Tensor:
        """Return the regression loss of the actor's depth features, for `deter` [length × batch_size, 512]."""
        features, height_profile = self._model.actor.projection(deter).float(), batch.height_profile.flatten(0, 1)
        profile_error = (features[:, PROFILE_FEATURES].detach() - height_profile.mean(1)).square().mean(1).sqrt()
        targets = compute_feature_targets(
            height_profile, batch.privileged_obs.flatten(0, 1), batch.image.flatten(0, 1), profile_error
        )
        return _compute_masked_error(features, targets, batch.not_done.flatten())

    def _compute_gradients(self) -> None:
        batch = self._replay_buffer.sample(self._config.batch_size, self._config.sequence_length)
        if not self._config.stored_state:
            batch.not_done[0].zero_()
        with self._device.autocast():
            loss, losses = self._compiled_loss(batch, *self._unroll_sequences(batch))
        compute_gradients(loss, [self.optimizer])
        self.losses.copy_(losses)


def _compute_masked_error(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Return the squared error of [batch, ...], summed per row, multiplied by `mask` [batch], and averaged."""
    return (mask * (prediction.float() - target).square().flatten(1).sum(1)).mean()
