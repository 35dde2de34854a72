"""The world model's replay buffer: a ring buffer on the device, with the newest ticks of some environments."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import DEPTH_SHAPE, DETER_SIZE, PROPRIO_SIZE, STEPS_PER_TICK
from cap_training.device import Device
from cap_training.envs import privileged_obs as privileged_layout
from cap_training.networks.world_model import EMBEDDING_SIZE, NUM_CATEGORICALS, encode_one_hot
from cap_training.storage.rollout_storage import write_row


class Transition(NamedTuple):
    """The inputs and the training targets of one tick of the world model. All except `actions` are scaled."""

    deter: Tensor
    """The state before the tick, [..., 512]."""
    stoch: Tensor
    """The state before the tick, [..., stoch_size]."""
    actions: Tensor
    """[..., 5, 12]."""
    not_done: Tensor
    """[..., 1]; 0 if an episode has ended since the previous tick."""
    image: Tensor
    """The corrupted depth image, [..., 48, 64]."""
    has_frame: Tensor
    """[..., 1]; 0 if the frame was dropped."""
    proprio: Tensor
    """[..., 45]."""
    target_image: Tensor
    """The noise-free, level depth image, [..., 48, 64]."""
    privileged_obs: Tensor
    """[..., 195]."""
    height_profile: Tensor
    """[..., 2, PROFILE_ROWS]."""


TransitionT = TypeVar("TransitionT", bound=NamedTuple)


def quantize_image(image: Tensor) -> Tensor:
    """Round a scaled image of any shape to 0–255. One unit is 9 mm of depth."""
    return ((image + 0.5) * 255).round()


def dequantize_image(quantized: Tensor) -> Tensor:
    """Invert `quantize_image`."""
    return quantized / 255 - 0.5


class SequenceBuffer(Generic[TransitionT]):
    """A ring buffer of [capacity, num_envs, ...] tensors. The first two fields of `data` are `deter` and `stoch`."""

    def __init__(self, data: TransitionT) -> None:
        self.data = data
        self.capacity, self.num_envs = data[0].shape[:2]
        self.write_count = data[0].new_zeros(1, dtype=torch.int64)

    def get_state(self) -> dict[str, Tensor]:
        """Return the live tensors, for a checkpoint."""
        return {"write_count": self.write_count, **self.data._asdict()}

    def _write_transition(self, transition: TransitionT) -> None:
        write_row(self.data, self.write_count % self.capacity, transition)
        self.write_count += 1

    def _sample_sequences(self, batch_size: int, length: int) -> list[Tensor]:
        """Return float32 tensors: the initial state as [batch_size, ...], and the rest as [length, batch_size, ...]."""
        device = self.write_count.device
        start_count = self.write_count.clamp(max=self.capacity) - length + 1
        age = (torch.rand(batch_size, device=device) * start_count).long()
        rows = (self.write_count - length - age + torch.arange(length, device=device).unsqueeze(1)) % self.capacity
        env_indices = torch.randint(self.num_envs, (batch_size,), device=device)
        return [buffer[rows if index >= 2 else rows[0], env_indices].float() for index, buffer in enumerate(self.data)]


class ReplayBuffer(SequenceBuffer[Transition]):
    """Stores `capacity` ticks per environment: images in 8 bits, and `stoch` as class indices if `is_categorical`."""

    def __init__(self, capacity: int, num_envs: int, device: Device, is_categorical: bool = True) -> None:
        self._is_categorical = is_categorical
        shape = capacity, num_envs
        stoch_size, stoch_dtype = (NUM_CATEGORICALS, torch.uint8) if is_categorical else (EMBEDDING_SIZE, torch.float16)
        data = Transition(
            deter=device.zeros(*shape, DETER_SIZE, dtype=torch.float16),
            stoch=device.zeros(*shape, stoch_size, dtype=stoch_dtype),
            actions=device.zeros(*shape, STEPS_PER_TICK, NUM_LEG_MOTORS),
            not_done=device.zeros(*shape, 1),
            image=device.zeros(*shape, *DEPTH_SHAPE, dtype=torch.uint8),
            has_frame=device.zeros(*shape, 1),
            proprio=device.zeros(*shape, PROPRIO_SIZE),
            target_image=device.zeros(*shape, *DEPTH_SHAPE, dtype=torch.uint8),
            privileged_obs=device.zeros(*shape, privileged_layout.SIZE, dtype=torch.float16),
            height_profile=device.zeros(*shape, 2, privileged_layout.PROFILE_ROWS, dtype=torch.float16),
        )
        super().__init__(data)

    def add(self, transition: Transition) -> None:
        """Overwrite the oldest tick with `transition`, [num_envs, ...]."""
        stoch = transition.stoch
        if self._is_categorical:
            stoch = stoch.unflatten(1, (NUM_CATEGORICALS, -1)).argmax(-1)
        image, target_image = quantize_image(transition.image), quantize_image(transition.target_image)
        self._write_transition(transition._replace(image=image, target_image=target_image, stoch=stoch))

    def sample(self, batch_size: int, length: int) -> Transition:
        """Return sequences of consecutive ticks, [length, batch_size, ...]. The buffer must hold `length` ticks.

        `deter` and `stoch` are [batch_size, ...]: the state before the first tick.
        """
        batch = Transition(*self._sample_sequences(batch_size, length))
        stoch = encode_one_hot(batch.stoch).flatten(1) if self._is_categorical else batch.stoch
        image, target_image = dequantize_image(batch.image), dequantize_image(batch.target_image)
        return batch._replace(image=image, target_image=target_image, stoch=stoch)
