"""The replay buffer for adaptation, which pairs the student's inputs with the teacher's outputs."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import DEPTH_SHAPE, DETER_SIZE, PROPRIO_SIZE, STEPS_PER_TICK
from cap_training.device import Device
from cap_training.networks.world_model import NUM_CATEGORICALS, NUM_CLASSES, encode_one_hot
from cap_training.storage.replay_buffer import SequenceBuffer, dequantize_image, quantize_image


class PairedTransition(NamedTuple):
    """The student's inputs for one tick, as in `Transition`, and the teacher's outputs for the same scene."""

    deter: Tensor
    stoch: Tensor
    actions: Tensor
    not_done: Tensor
    image: Tensor
    has_frame: Tensor
    proprio: Tensor
    proprio_features: Tensor
    """The actor's input besides the depth features, [..., proprio_feature_size]."""
    teacher_deter: Tensor
    """The teacher's state after the tick, [..., 512]."""
    teacher_posterior_logits: Tensor
    """[..., NUM_CATEGORICALS, NUM_CLASSES]."""


class PairedReplayBuffer(SequenceBuffer[PairedTransition]):
    """Stores `capacity` ticks per environment: `image` in 8 bits, and `stoch` as class indices."""

    def __init__(self, capacity: int, num_envs: int, proprio_feature_size: int, device: Device) -> None:
        shape = capacity, num_envs
        data = PairedTransition(
            deter=device.zeros(*shape, DETER_SIZE, dtype=torch.float16),
            stoch=device.zeros(*shape, NUM_CATEGORICALS, dtype=torch.uint8),
            actions=device.zeros(*shape, STEPS_PER_TICK, NUM_LEG_MOTORS),
            not_done=device.zeros(*shape, 1),
            image=device.zeros(*shape, *DEPTH_SHAPE, dtype=torch.uint8),
            has_frame=device.zeros(*shape, 1),
            proprio=device.zeros(*shape, PROPRIO_SIZE),
            proprio_features=device.zeros(*shape, proprio_feature_size, dtype=torch.float16),
            teacher_deter=device.zeros(*shape, DETER_SIZE, dtype=torch.float16),
            teacher_posterior_logits=device.zeros(*shape, NUM_CATEGORICALS, NUM_CLASSES, dtype=torch.float16),
        )
        super().__init__(data)

    def add(self, transition: PairedTransition) -> None:
        """Overwrite the oldest tick with `transition`, [num_envs, ...]."""
        stoch = transition.stoch.unflatten(1, (NUM_CATEGORICALS, NUM_CLASSES)).argmax(-1)
        self._write_transition(transition._replace(image=quantize_image(transition.image), stoch=stoch))

    def sample(self, batch_size: int, length: int) -> PairedTransition:
        """Return sequences of consecutive ticks, with the shapes of `ReplayBuffer.sample`."""
        batch = PairedTransition(*self._sample_sequences(batch_size, length))
        return batch._replace(image=dequantize_image(batch.image), stoch=encode_one_hot(batch.stoch).flatten(1))
