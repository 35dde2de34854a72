"""The adaptation update: the student learns the teacher's features, action, deterministic state and posterior."""

from __future__ import annotations

import torch
from torch import Tensor

from cap_training.algorithms.losses import compute_categorical_kl
from cap_training.algorithms.optimizer import Optimizer, compute_gradients
from cap_training.config import TrainConfig
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.networks.model import Model
from cap_training.networks.world_model import compute_unimix_probs
from cap_training.storage.paired_replay_buffer import PairedReplayBuffer, PairedTransition

LOSS_NAMES = ("feature", "action", "state", "kl")


class Distillation:
    """Trains the student's encoders, GRU and posterior.

    The student keeps the teacher's state space, so the prior, the decoder, the actor and the critic stay unchanged.
    """

    def __init__(
        self,
        config: TrainConfig,
        model: Model,
        replay_buffer: PairedReplayBuffer,
        device: Device,
        process_group: ProcessGroup,
    ) -> None:
        self._config, self._model, self._replay_buffer = config.world_model, model, replay_buffer
        self._device, self._process_group = device, process_group
        loss_weights = [getattr(config.adapt, f"{name}_weight") for name in LOSS_NAMES]
        self._loss_weights = torch.tensor(loss_weights, device=device.torch_device)
        self.optimizer = Optimizer(
            {"rssm": model.rssm},
            self._config.learning_rate,
            self._config.max_gradient_norm,
            device,
            self._config.muon,
            frozen_prefixes=("rssm.prior.",),
        )
        self.losses = device.zeros(len(LOSS_NAMES))
        """The unweighted losses, averaged over the last `update`."""
        self._compiled_embed = device.compile_function(model.rssm.embed_observation)
        self._compiled_step = device.compile_function(self._step_student)
        self._compiled_losses = device.compile_function(self._compute_losses)
        self._gradient_graph = device.capture_graph(self._compute_gradients)
        self._optimizer_graph = device.capture_graph(self.optimizer.step)

    def update(self) -> None:
        """Take `updates` gradient steps. The replay buffer must hold a full sequence."""
        self.losses.zero_()
        for _ in range(self._config.updates):
            self._gradient_graph()
            self._process_group.all_reduce_mean(self.optimizer.gradient)
            self._optimizer_graph()

    def _step_student(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `deter`, the mode of `stoch` with a straight-through gradient, and the posterior's probabilities."""
        deter, state = self._model.rssm(*inputs)
        posterior = compute_unimix_probs(state.posterior_logits)
        return deter, state.stoch + (posterior - posterior.detach()).flatten(1), posterior

    def _compute_losses(self, batch: PairedTransition, deter: Tensor, posterior: Tensor) -> Tensor:
        """Return the `LOSS_NAMES`, summed over dimensions. `deter` and `posterior` are [length × batch_size, ...]."""
        actor = self._model.actor
        proprio_features, teacher_deter = batch.proprio_features.flatten(0, 1), batch.teacher_deter.flatten(0, 1)
        features, teacher_features = actor.projection(deter).float(), actor.projection(teacher_deter).detach().float()
        errors = (
            features - teacher_features,
            actor(proprio_features, features)[0] - actor(proprio_features, teacher_features)[0].detach(),
            deter - teacher_deter,
        )
        kl = compute_categorical_kl(compute_unimix_probs(batch.teacher_posterior_logits.flatten(0, 1)), posterior)
        return torch.stack([*(error.square().sum(1).mean() for error in errors), kl.mean()])

    def _compute_gradients(self) -> None:
        batch_size = self._config.batch_size
        batch = self._replay_buffer.sample(batch_size, self._config.sequence_length)
        deter, stoch, deters, posteriors = batch.deter, batch.stoch, [], []
        with self._device.autocast():
            embeddings = self._compiled_embed(batch.image.flatten(0, 1), batch.proprio.flatten(0, 1))
            for inputs in zip(batch.actions, batch.not_done, embeddings.split(batch_size), batch.has_frame):
                deter, stoch, posterior = self._compiled_step(deter, stoch, *inputs)
                deters.append(deter)
                posteriors.append(posterior)
            losses = self._compiled_losses(batch, torch.cat(deters), torch.cat(posteriors))
        compute_gradients((self._loss_weights * losses).sum(), [self.optimizer])
        self.losses += losses.detach() / self._config.updates
