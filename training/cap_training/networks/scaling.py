"""Normalization of the network inputs. All trained weights depend on these constants."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from cap_core.camera.intrinsics import FAR_M, NEAR_M
from cap_core.robot import observation
from cap_training.envs.specs import CONTROL

ACTION_SCALE = 0.25
MAX_ACTION = 12.0


class ProprioScaler(nn.Module):
    """Subtracts the default pose from the joint angles, and scales all components to about ±1."""

    offset: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        offset, scale = torch.zeros(observation.PROPRIO_SIZE), torch.ones(observation.PROPRIO_SIZE)
        offset[observation.JOINT_ANGLE] = torch.tensor(CONTROL.default_pose)
        scale[observation.ANGULAR_VELOCITY] = 0.25
        scale[observation.COMMAND] = torch.tensor([1.0, 1.0, 2.0])
        scale[observation.JOINT_VELOCITY] = 0.1
        scale[observation.PREVIOUS_ACTION] = ACTION_SCALE
        self.register_buffer("offset", offset, persistent=False)
        self.register_buffer("scale", scale, persistent=False)

    def forward(self, proprio: Tensor) -> Tensor:
        """Scale proprioception in SI units, [..., 45]."""
        return (proprio - self.offset) * self.scale


def clip_depth(depth_m: Tensor) -> Tensor:
    """Clip depth of any shape to [NEAR_M, FAR_M]. An invalid pixel, which is 0, becomes NEAR_M."""
    return depth_m.clamp(NEAR_M, FAR_M)


def scale_depth(depth_m: Tensor) -> Tensor:
    """Clip depth of any shape, and map [NEAR_M, FAR_M] to [−0.5, 0.5]."""
    return (clip_depth(depth_m) - NEAR_M) / (FAR_M - NEAR_M) - 0.5


def unscale_depth(image: Tensor) -> Tensor:
    """Invert `scale_depth`, and return clipped depth in meters."""
    return clip_depth((image + 0.5) * (FAR_M - NEAR_M) + NEAR_M)
