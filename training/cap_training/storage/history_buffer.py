"""The observation and action history of an agent, in training and in evaluation."""

from __future__ import annotations

import torch
from torch import Tensor

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import HISTORY_STEPS, STEPS_PER_TICK


class HistoryBuffer:
    """Unscaled proprioception, `history` [num_envs, 5, 45], and `actions` [num_envs, 5, 12], both oldest first."""

    def __init__(self, proprio: Tensor) -> None:
        self.history = proprio.unsqueeze(1).repeat(1, HISTORY_STEPS, 1)
        self.actions = proprio.new_zeros(len(proprio), STEPS_PER_TICK, NUM_LEG_MOTORS)

    def append(self, action: Tensor, proprio: Tensor, done: Tensor) -> None:
        """Append one control step in place, and drop the oldest.

        Args:
            action: The action of this step, [num_envs, 12].
            proprio: The proprioception after it in SI units, [num_envs, 45].
            done: Boolean, [num_envs]. Where an episode has ended, `history` is filled with `proprio`.
        """
        newest = proprio.unsqueeze(1)
        self.history.copy_(torch.where(done[:, None, None], newest, torch.cat([self.history[:, 1:], newest], 1)))
        self.actions.copy_(torch.cat([self.actions[:, 1:], action.unsqueeze(1)], 1))

    def get_state(self) -> dict[str, Tensor]:
        """Return the live tensors, for a checkpoint."""
        return {"history": self.history, "actions": self.actions}
