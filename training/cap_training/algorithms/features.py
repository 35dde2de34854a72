"""Regression targets for the actor's 32 depth features, and the left-right reflection of the actor's tensors."""

from __future__ import annotations

import torch
from torch import Tensor

from cap_core.robot.observation import PROPRIO_SIZE
from cap_training.envs import privileged_obs as privileged_layout

ODD_FEATURE_COUNT = 10
"""The number of leading features that change sign under reflection. The others are invariant."""
PROFILE_FEATURES = slice(ODD_FEATURE_COUNT, ODD_FEATURE_COUNT + privileged_layout.PROFILE_ROWS)
"""The features that hold the height profile."""

_ROW_GROUPS = ((1, 3), (3, 5), (5, 7), (7, 9), (9, 11), (11, 14), (14, 17))
_LEG_SIGNS = (1.0, -1.0, -1.0, 1.0, 1.0, -1.0)
_LEG_ORDER = (*range(6, 12), *range(6))
_INVALID_PIXEL_THRESHOLD = -0.495


def compute_feature_targets(
    height_profile: Tensor, privileged_obs: Tensor, image: Tensor, profile_error: Tensor
) -> Tensor:
    """Return the ground-truth depth features, [batch, 32].

    Args:
        height_profile: Scaled terrain height along the right and the left foot's lane, [batch, 2, PROFILE_ROWS].
        privileged_obs: The critic's observation, [batch, 195].
        image: The scaled, corrupted depth image, [batch, 48, 64].
        profile_error: RMS error of the predicted profile, [batch]. Its estimate gives the actor an uncertainty.
    """
    center, lateral = height_profile.mean(1), height_profile[:, 1] - height_profile[:, 0]
    scan = privileged_obs[:, privileged_layout.SCAN].unflatten(1, privileged_layout.SCAN_SHAPE)[:, 4:]
    right, middle, left = scan[..., :2].mean((1, 2)), scan[..., 4:7].mean((1, 2)), scan[..., -2:].mean((1, 2))
    vx, vy, vz = privileged_obs[:, privileged_layout.VELOCITY].unbind(1)
    invalid_ratio = (image < _INVALID_PIXEL_THRESHOLD).float().mean((1, 2))
    odd_features = [lateral[:, start:stop].mean(1) for start, stop in _ROW_GROUPS]
    odd_features += [2 * vy, privileged_obs[:, privileged_layout.LATERAL_OFFSET], left - right]
    even_features = [vx, vz, (left + right) / 2 - middle, invalid_ratio, 3 * profile_error]
    return torch.cat([torch.stack(odd_features, 1), center, torch.stack(even_features, 1)], 1)


class Reflection:
    """Reflects tensors through the robot's sagittal plane."""

    def __init__(self, device: torch.device) -> None:
        joint_order = [start + joint for start in range(9, PROPRIO_SIZE, 12) for joint in _LEG_ORDER]
        base_signs = (-1.0, 1.0, -1.0, 1.0, -1.0, 1.0, 1.0, -1.0, -1.0)
        self._proprio_order = torch.tensor([*range(9), *joint_order], device=device)
        self._proprio_signs = torch.tensor(base_signs + _LEG_SIGNS * 6, device=device)
        self._action_order = torch.tensor(_LEG_ORDER, device=device)
        self._action_signs = torch.tensor(_LEG_SIGNS * 2, device=device)
        self._feature_signs = torch.where(torch.arange(32, device=device) < ODD_FEATURE_COUNT, -1.0, 1.0)

    def reflect_proprio(self, proprio: Tensor) -> Tensor:
        """Reflect scaled proprioception, [..., 45]."""
        return proprio[..., self._proprio_order] * self._proprio_signs.to(proprio.dtype)

    def reflect_action(self, action: Tensor) -> Tensor:
        """Reflect actions, [..., 12]."""
        return action[..., self._action_order] * self._action_signs

    def reflect_features(self, features: Tensor) -> Tensor:
        """Reflect supervised depth features, [..., 32]."""
        return features * self._feature_signs.to(features.dtype)
