"""The recurrent state-space model (RSSM) of Eq. 4, and its prediction heads.

Observations are scaled, and the recurrent state is an explicit argument. As in DreamerV3, `deter` is the deterministic
state and `stoch` the stochastic state. A tick is one step of the world model, or five control steps.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from cap_core.bundle.session import STOCH_SIZE
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import DETER_SIZE, PROPRIO_SIZE, STEPS_PER_TICK
from cap_training.envs.privileged_obs import SCAN_SIZE
from cap_training.networks.layers import Linear, make_mlp
from cap_training.networks.scaling import ACTION_SCALE

LOSS_NAMES = ("depth", "proprio", "kl", "scan", "velocity")
NUM_CATEGORICALS = NUM_CLASSES = 32
EMBEDDING_SIZE = _HIDDEN_SIZE = 512
_UNIMIX_RATIO = 0.01
_IMAGE_GAIN = 3.0
_BOTTLENECK_SHAPE = (128, 3, 4)
_BOTTLENECK_SIZE = 128 * 3 * 4


class StochasticState(NamedTuple):
    """The stochastic state of one tick, and the distributions behind it."""

    stoch: Tensor
    """[batch, stoch_size]. For the RSSM, the concatenated one-hot vectors."""
    posterior_logits: Tensor
    """[batch, NUM_CATEGORICALS, NUM_CLASSES]."""
    prior_logits: Tensor
    """[batch, NUM_CATEGORICALS, NUM_CLASSES]."""


def compute_unimix_probs(logits: Tensor) -> Tensor:
    """Return the softmax of [..., classes], mixed with 1% uniform probability so that KL divergences stay finite."""
    return (1 - _UNIMIX_RATIO) * logits.float().softmax(-1) + _UNIMIX_RATIO / logits.shape[-1]


def encode_one_hot(class_indices: Tensor) -> Tensor:
    """Convert class indices [..., NUM_CATEGORICALS] to float32 one-hot vectors [..., NUM_CATEGORICALS, NUM_CLASSES]."""
    return (class_indices.unsqueeze(-1) == torch.arange(NUM_CLASSES, device=class_indices.device)).float()


class DepthEncoder(nn.Module, ABC):
    """Accumulates depth images in `deter`, one tick at a time. `stoch` carries a tick's observation to the next."""

    deter_size: int
    stoch_size: int

    @abstractmethod
    def embed_observation(self, image: Tensor, proprio: Tensor) -> Tensor:
        """Encode a scaled image [batch, 48, 64] and scaled proprioception [batch, 45] as [batch, embedding size]."""

    @abstractmethod
    def predict_deter(self, deter: Tensor, stoch: Tensor, actions: Tensor, not_done: Tensor) -> Tensor:
        """Return the next tick's `deter`, [batch, deter_size].

        Args:
            deter: The previous tick's deterministic state, [batch, deter_size].
            stoch: The previous tick's stochastic state, [batch, stoch_size].
            actions: The unscaled actions since the previous tick, [batch, 5, 12].
            not_done: [batch, 1]. Where it is 0, an episode has ended and the result is the initial state.
        """

    @abstractmethod
    def infer_stoch(self, deter: Tensor, embedding: Tensor, has_frame: Tensor) -> StochasticState:
        """Return this tick's stochastic state.

        Args:
            deter: This tick's deterministic state, [batch, deter_size].
            embedding: The result of `embed_observation`.
            has_frame: [batch, 1]. Where it is 0, `embedding` is ignored.
        """

    def forward(
        self, deter: Tensor, stoch: Tensor, actions: Tensor, not_done: Tensor, embedding: Tensor, has_frame: Tensor
    ) -> tuple[Tensor, StochasticState]:
        """Advance by one tick, and return the results of `predict_deter` and `infer_stoch`."""
        deter = self.predict_deter(deter, stoch, actions, not_done)
        return deter, self.infer_stoch(deter, embedding, has_frame)


class RecurrentEncoder(DepthEncoder):
    """A depth CNN, a proprioception MLP, and DreamerV3's GRU."""

    deter_size = DETER_SIZE

    def __init__(self) -> None:
        super().__init__()
        self.depth_encoder = nn.Sequential(
            nn.PixelUnshuffle(4),  # A single-channel convolution would underuse the tensor cores.
            *(nn.Conv2d(16, 48, 3, 1, 1), nn.ELU()),
            *(nn.Conv2d(48, 64, 4, 2, 1), nn.ELU()),
            *(nn.Conv2d(64, 128, 4, 2, 1), nn.ELU()),
            *(nn.Flatten(), Linear(_BOTTLENECK_SIZE, _HIDDEN_SIZE), nn.LayerNorm(_HIDDEN_SIZE), nn.ELU()),
        )
        self.proprio_encoder = make_mlp(PROPRIO_SIZE, 256, 256).append(nn.ELU())
        self.merge = Linear(_HIDDEN_SIZE + 256, _HIDDEN_SIZE)
        self.from_stoch = Linear(self.stoch_size, _HIDDEN_SIZE)
        self.from_actions = Linear(STEPS_PER_TICK * NUM_LEG_MOTORS, _HIDDEN_SIZE, bias=False)
        self.input_norm = nn.LayerNorm(_HIDDEN_SIZE)
        self.gates = Linear(_HIDDEN_SIZE + DETER_SIZE, 3 * DETER_SIZE, bias=False)
        self.gates_norm = nn.LayerNorm(3 * DETER_SIZE)

    @override
    def embed_observation(self, image: Tensor, proprio: Tensor) -> Tensor:
        image_embedding = self.depth_encoder(_IMAGE_GAIN * image.unsqueeze(1))
        return self.merge(torch.cat([image_embedding, self.proprio_encoder(proprio)], 1))

    @override
    def predict_deter(self, deter: Tensor, stoch: Tensor, actions: Tensor, not_done: Tensor) -> Tensor:
        deter = deter * not_done
        inputs = self.from_stoch(stoch * not_done) + self.from_actions(actions.flatten(1) * (ACTION_SCALE * not_done))
        gates = self.gates_norm(self.gates(torch.cat([functional.elu(self.input_norm(inputs)), deter], 1))).float()
        reset, candidate, update = gates.split(DETER_SIZE, 1)
        return deter + torch.sigmoid(update - 1) * (torch.tanh(reset.sigmoid() * candidate) - deter)


class Rssm(RecurrentEncoder):
    """CAP's world model. `stoch` is a sample of the posterior in training mode, and its mode in evaluation mode."""

    stoch_size = STOCH_SIZE

    def __init__(self) -> None:
        super().__init__()
        self.from_deter = Linear(DETER_SIZE, _HIDDEN_SIZE, bias=False)
        self.posterior = nn.Sequential(nn.LayerNorm(_HIDDEN_SIZE), nn.ELU(), Linear(_HIDDEN_SIZE, STOCH_SIZE))
        self.prior = nn.Sequential(
            Linear(DETER_SIZE, _HIDDEN_SIZE), nn.LayerNorm(_HIDDEN_SIZE), nn.ELU(), Linear(_HIDDEN_SIZE, STOCH_SIZE)
        )

    @override
    def infer_stoch(self, deter: Tensor, embedding: Tensor, has_frame: Tensor) -> StochasticState:
        """Where `has_frame` is 0, the prior replaces the posterior."""
        prior = self.prior(deter)
        posterior = torch.where(has_frame > 0, self.posterior(self.from_deter(deter) + embedding), prior)
        posterior = posterior.reshape(-1, NUM_CATEGORICALS, NUM_CLASSES)
        prior = prior.reshape(-1, NUM_CATEGORICALS, NUM_CLASSES)
        if self.training:
            probs = compute_unimix_probs(posterior)
            class_indices = (probs / -torch.rand_like(probs).log()).argmax(-1)  # Gumbel-max sampling.
            stoch = encode_one_hot(class_indices) + (probs - probs.detach())  # Straight-through gradient.
        else:
            stoch = encode_one_hot(posterior.argmax(-1))
        return StochasticState(stoch.flatten(1), posterior, prior)


class PredictionHeads(nn.Module):
    """The heads whose losses train a recurrent encoder.

    The decoders `depth` and `proprio` read `deter` and `stoch`, and exist only if `has_decoders`. `velocity_and_scan`
    (base velocity and height scan) and `offset` (lateral offset from the center line) read only `deter`.
    """

    def __init__(self, has_decoders: bool) -> None:
        super().__init__()
        self.has_decoders = has_decoders
        if has_decoders:
            self.depth = nn.Sequential(
                *(Linear(DETER_SIZE + STOCH_SIZE, _BOTTLENECK_SIZE), nn.ELU(), nn.Unflatten(1, _BOTTLENECK_SHAPE)),
                *(nn.ConvTranspose2d(128, 64, 4, 2, 1), nn.ELU()),
                *(nn.ConvTranspose2d(64, 48, 4, 2, 1), nn.ELU()),
                *(nn.Conv2d(48, 16, 3, 1, 1), nn.PixelShuffle(4)),
            )
            self.proprio = make_mlp(DETER_SIZE + STOCH_SIZE, 256, PROPRIO_SIZE)
        self.velocity_and_scan = make_mlp(DETER_SIZE, 256, 3 + SCAN_SIZE)
        self.offset = Linear(DETER_SIZE, 1)

    def decode_depth(self, deter: Tensor, stoch: Tensor) -> Tensor:
        """Predict the scaled, noise-free, level image [batch, 48, 64] from [batch, 512] and [batch, 1024]."""
        return self.depth(torch.cat([deter, stoch], 1))[:, 0].float()


class HarmonyScales(nn.Module):
    """HarmonyDream's learned scale for each of `LOSS_NAMES`."""

    def __init__(self) -> None:
        super().__init__()
        self.log_scales = nn.Parameter(torch.zeros(len(LOSS_NAMES)))
