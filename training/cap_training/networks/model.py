"""The container of all networks, and the three functions that are exported as a bundle's ONNX graphs."""

from __future__ import annotations

import functools
from typing import Callable, NamedTuple

import torch
from torch import Tensor, nn

from cap_core.robot.observation import DETER_SIZE, HISTORY_STEPS, PROPRIO_SIZE
from cap_training.networks.baselines import (
    FRAME_FEATURE_SIZE,
    FrameStack,
    FrameStackCnn,
    HeightMapEstimator,
    NullEncoder,
)
from cap_training.networks.config import MethodConfig
from cap_training.networks.layers import make_mlp
from cap_training.networks.policy import DEPTH_FEATURE_SIZE, VAE_LATENT_SIZE, Actor, Critic, FeatureSizes, Vae
from cap_training.networks.scaling import MAX_ACTION, ProprioScaler, scale_depth, unscale_depth
from cap_training.networks.world_model import (
    DepthEncoder,
    HarmonyScales,
    PredictionHeads,
    RecurrentEncoder,
    Rssm,
    StochasticState,
)


class _PerceptionSpec(NamedTuple):
    make_encoder: Callable[[], DepthEncoder]
    make_projection: Callable[[], nn.Module]
    feature_size: int


_make_deter_projection = functools.partial(make_mlp, DETER_SIZE, 64, 64, DEPTH_FEATURE_SIZE)
_PERCEPTION_SPECS = {
    "world_model": _PerceptionSpec(Rssm, _make_deter_projection, DEPTH_FEATURE_SIZE),
    "estimator": _PerceptionSpec(HeightMapEstimator, _make_deter_projection, DEPTH_FEATURE_SIZE),
    "frames": _PerceptionSpec(FrameStack, FrameStackCnn, FRAME_FEATURE_SIZE),
    "none": _PerceptionSpec(NullEncoder, nn.Identity, NullEncoder.deter_size),
}
_PROPRIO_FEATURE_SIZES = {
    "vae": PROPRIO_SIZE + VAE_LATENT_SIZE,
    "raw": HISTORY_STEPS * PROPRIO_SIZE,
    "none": PROPRIO_SIZE,
}
_DEFAULT_METHOD = MethodConfig()


class Model(nn.Module):
    """All networks of one method.

    `rssm` is the method's depth encoder, whether or not that is an RSSM. `heads` and `harmony` exist only if it is
    recurrent. The `run_*` methods have the signatures of the graphs in `cap_core.bundle.session`.
    """

    def __init__(self, initial_std: float = 1.0, method: MethodConfig = _DEFAULT_METHOD) -> None:
        super().__init__()
        make_encoder, make_projection, depth_feature_size = _PERCEPTION_SPECS[method.perception]
        self.method = method
        self.feature_sizes = FeatureSizes(_PROPRIO_FEATURE_SIZES[method.history], depth_feature_size)
        self.scale_proprio = ProprioScaler()
        self.actor = Actor(make_projection(), self.feature_sizes, method.mixture, initial_std)
        self.critic = Critic(make_projection(), self.feature_sizes, method.mixture, method.critic_scan)
        self.vae = Vae() if method.history == "vae" else None
        self.rssm = make_encoder()
        if isinstance(self.rssm, RecurrentEncoder):
            self.heads, self.harmony = PredictionHeads(has_decoders=isinstance(self.rssm, Rssm)), HarmonyScales()

    def encode_history(self, history: Tensor, deter_valid: Tensor) -> Tensor:
        """Return the actor's `proprio_features`, [batch, feature_sizes.proprio].

        Args:
            history: Scaled proprioception, oldest first, [batch, 5, 45].
            deter_valid: [batch, 1]. A switch zeroes the VAE latent where it is 1, so the actor gets only one latent.
        """
        if self.vae is None:
            return history.flatten(1) if self.method.history == "raw" else history[:, -1]
        latent = self.vae.encode(history)[0]
        return torch.cat([history[:, -1], latent if self.method.switch == "none" else latent * (1 - deter_valid)], 1)

    def run_policy(self, history: Tensor, deter: Tensor, deter_valid: Tensor) -> tuple[Tensor, Tensor]:
        """Return the clipped action mean [batch, 12] and the gate [batch, 4].

        Args:
            history: Proprioception in SI units, oldest first, [batch, 5, 45].
            deter: [batch, rssm.deter_size].
            deter_valid: [batch, 1]. Where it is 0, the depth features are zeroed.
        """
        proprio_features = self.encode_history(self.scale_proprio(history), deter_valid)
        action, gate = self.actor(proprio_features, self.actor.projection(deter) * deter_valid)
        return action.clamp(-MAX_ACTION, MAX_ACTION), gate

    def infer_stoch(self, deter: Tensor, depth: Tensor, depth_valid: Tensor, proprio: Tensor) -> StochasticState:
        """Return this tick's stochastic state. The arguments are those of `run_world_model`."""
        embedding = self.rssm.embed_observation(scale_depth(depth), self.scale_proprio(proprio))
        return self.rssm.infer_stoch(deter, embedding, depth_valid)

    def run_world_model(
        self, deter: Tensor, depth: Tensor, depth_valid: Tensor, proprio: Tensor, actions: Tensor, reset: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the next tick's `deter` [batch, rssm.deter_size] and this tick's `stoch` [batch, rssm.stoch_size].

        Args:
            deter: This tick's deterministic state, [batch, rssm.deter_size].
            depth: Depth in meters, [batch, 48, 64].
            depth_valid: [batch, 1]. Where it is 0, `depth` and `proprio` are ignored.
            proprio: Proprioception in SI units at the time of the frame, [batch, 45].
            actions: The actions of the five control steps after the frame, [batch, 5, 12].
            reset: [batch, 1]. Where it is 1, the next `deter` is the initial state.
        """
        stoch = self.infer_stoch(deter, depth, depth_valid, proprio).stoch
        return self.rssm.predict_deter(deter, stoch, actions, 1 - reset), stoch

    def run_decoder(self, deter: Tensor, stoch: Tensor) -> tuple[Tensor]:
        """Return the denoised depth in meters, [batch, 48, 64], for one tick's [batch, 512] and [batch, 1024]."""
        return (unscale_depth(self.heads.decode_depth(deter, stoch)),)
