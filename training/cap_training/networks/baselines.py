"""The depth encoders that replace the world model in the baselines of B.2."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from cap_core.robot.observation import DEPTH_SHAPE
from cap_training.networks.layers import make_mlp
from cap_training.networks.world_model import EMBEDDING_SIZE, DepthEncoder, RecurrentEncoder, StochasticState

NUM_STACKED_FRAMES, FRAME_FEATURE_SIZE = 8, 128
_FRAME_SHAPE = (DEPTH_SHAPE[0] // 2, DEPTH_SHAPE[1] // 2)
_FRAME_SIZE = _FRAME_SHAPE[0] * _FRAME_SHAPE[1]


def _make_deterministic_state(stoch: Tensor) -> StochasticState:
    """Return `stoch` [batch, stoch_size] with the logits of a distribution that has a single class."""
    logits = stoch.new_zeros(len(stoch), 1, 1)
    return StochasticState(stoch, logits, logits)


class HeightMapEstimator(RecurrentEncoder):
    """The PIE baseline: the embedding feeds the GRU directly, without sampling."""

    stoch_size = EMBEDDING_SIZE

    @override
    def infer_stoch(self, deter: Tensor, embedding: Tensor, has_frame: Tensor) -> StochasticState:
        """Where `has_frame` is 0, `stoch` is zero."""
        return _make_deterministic_state(functional.elu(embedding) * has_frame)


class FrameStack(DepthEncoder):
    """The Hiking baseline: `deter` is the last eight images at half resolution, oldest first. It has no parameters."""

    deter_size, stoch_size = NUM_STACKED_FRAMES * _FRAME_SIZE, _FRAME_SIZE

    @override
    def embed_observation(self, image: Tensor, proprio: Tensor) -> Tensor:
        return functional.avg_pool2d(image.unsqueeze(1), 2).flatten(1)

    @override
    def predict_deter(self, deter: Tensor, stoch: Tensor, actions: Tensor, not_done: Tensor) -> Tensor:
        return torch.cat([deter[:, _FRAME_SIZE:], stoch], 1) * not_done

    @override
    def infer_stoch(self, deter: Tensor, embedding: Tensor, has_frame: Tensor) -> StochasticState:
        """Where `has_frame` is 0, the previous frame is repeated."""
        return _make_deterministic_state(torch.where(has_frame > 0, embedding, deter[:, -_FRAME_SIZE:]))


class FrameStackCnn(nn.Module):
    """The Hiking baseline's projection from a frame stack to features. Only PPO trains it."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Sequential(
            nn.Conv2d(NUM_STACKED_FRAMES, 4, 3, 1, 1), nn.ELU(), nn.MaxPool2d(2), nn.Flatten()
        )
        self.head = make_mlp(_FRAME_SIZE, 256, 256, FRAME_FEATURE_SIZE)

    def forward(self, stack: Tensor) -> Tensor:
        """Map [..., FrameStack.deter_size] to [..., FRAME_FEATURE_SIZE]."""
        features = self.head(self.convolution(stack.reshape(-1, NUM_STACKED_FRAMES, *_FRAME_SHAPE)))
        return features.reshape(*stack.shape[:-1], FRAME_FEATURE_SIZE)


class NullEncoder(DepthEncoder):
    """The Blind baseline: the state is always zero."""

    deter_size = stoch_size = 1

    @override
    def embed_observation(self, image: Tensor, proprio: Tensor) -> Tensor:
        return proprio.new_zeros(len(proprio), 1)

    @override
    def predict_deter(self, deter: Tensor, stoch: Tensor, actions: Tensor, not_done: Tensor) -> Tensor:
        return torch.zeros_like(deter)

    @override
    def infer_stoch(self, deter: Tensor, embedding: Tensor, has_frame: Tensor) -> StochasticState:
        return _make_deterministic_state(embedding)
