"""Steps an agent in the evaluation task, with the timing of the deployed stack."""

from __future__ import annotations

import torch
from torch import Tensor

from cap_core.bundle.session import WORLD_MODEL
from cap_core.robot.observation import STEPS_PER_TICK
from cap_core.termination import TerminationReason
from cap_training.envs.assignment import EnvAssignment
from cap_training.envs.env import Env
from cap_training.evaluation.agents import Agent, SwitchParameters
from cap_training.networks.scaling import clip_depth
from cap_training.physics.backends import Simulator, load_backend
from cap_training.presets import EVALUATION_TASK
from cap_training.storage.history_buffer import HistoryBuffer

LOSS_SMOOTHING = 0.1
"""The weight of the newest tick in the exponential moving average of the reconstruction loss."""


class DepthFailureDetector:
    """The low-pass filter and threshold of Appendix B.2 on the reconstruction loss of each environment.

    Attributes:
        loss_m2: [num_envs, 1] the unfiltered loss of the latest tick, in m².
    """

    def __init__(self, switch: SwitchParameters, num_envs: int, device: torch.device) -> None:
        self._switch = switch
        self.loss_m2 = torch.zeros(num_envs, 1, device=device)
        self._smoothed_loss_m2 = torch.zeros_like(self.loss_m2)

    def update(self, deter: Tensor, stoch: Tensor, depth_m: Tensor) -> Tensor:
        """Filter the loss of one tick. The reconstruction target is the input frame, since a robot has no clean one.

        Args:
            deter: [num_envs, deter_size] the recurrent state before the tick.
            stoch: The stochastic state that the world model inferred from `depth_m`.
            depth_m: [num_envs, height, width] the input frame, in meters.

        Returns:
            [num_envs, 1] the policy's `deter_valid` input: 1 to use the world model's features, 0 to walk blind.
        """
        denoised_m = self._switch.decoder(deter=deter, stoch=stoch)[0]
        self.loss_m2 = (denoised_m - clip_depth(depth_m)).square().mean((1, 2)).unsqueeze(1)
        self._smoothed_loss_m2 = self._smoothed_loss_m2.lerp(self.loss_m2, LOSS_SMOOTHING)
        return (self._smoothed_loss_m2 <= self._switch.multiplier * self._switch.calibrated_m2).float()


class PolicyRunner:
    """An agent in closed loop with its environments, which reset when their episodes end.

    With `is_camera_covered`, every depth pixel is invalid.

    Attributes:
        deter_valid: [num_envs, 1] 0 where the agent's switch has made the policy blind, and 1 elsewhere.
    """

    def __init__(
        self, agent: Agent, assignment: EnvAssignment, sim: Simulator, is_camera_covered: bool = False
    ) -> None:
        self.env = env = Env(EVALUATION_TASK, assignment, load_backend(sim), control=agent.control, camera=agent.camera)
        self.step_count = 0
        self._agent, self._is_camera_covered = agent, is_camera_covered
        self._history_buffer = HistoryBuffer(env.proprio)
        self._tick_proprio = env.proprio.clone()
        self._ones = env.proprio.new_ones(env.num_envs, 1)
        self._reset_mask = torch.zeros_like(self._ones)
        self.deter_valid = self._ones
        self.detector = DepthFailureDetector(agent.switch, env.num_envs, env.proprio.device) if agent.switch else None
        input_shapes = {**WORLD_MODEL.inputs, "deter": (agent.deter_size,)}
        zero_inputs = {name: env.proprio.new_zeros(env.num_envs, *shape) for name, shape in input_shapes.items()}
        self._deter: Tensor = agent.world_model(**{**zero_inputs, "reset": self._ones})[0]

    def step(self) -> None:
        """Run one control step. The world model runs after a tick's last step, on the frame from before its first."""
        env, history_buffer = self.env, self._history_buffer
        if self.step_count % STEPS_PER_TICK == 0:
            env.render_depth()
            if self._is_camera_covered:
                env.depth_m.zero_()
            self._tick_proprio.copy_(env.proprio)
        outputs = self._agent.policy(history=history_buffer.history, deter=self._deter, deter_valid=self.deter_valid)
        env.action.copy_(outputs[0])
        env.step()
        done = env.termination_reason != TerminationReason.NONE
        history_buffer.append(env.action, env.proprio, done)
        self._reset_mask.masked_fill_(done.unsqueeze(1), 1)
        self.step_count += 1
        if self.step_count % STEPS_PER_TICK == 0:
            self._step_world_model()

    def close(self) -> None:
        """Release the simulator."""
        self.env.close()

    def _step_world_model(self) -> None:
        previous_deter, depth_m = self._deter, self.env.depth_m
        outputs = self._agent.world_model(
            deter=previous_deter,
            depth=depth_m,
            depth_valid=self._ones,
            proprio=self._tick_proprio,
            actions=self._history_buffer.actions,
            reset=self._reset_mask,
        )
        self._deter = outputs[0]
        self._reset_mask.zero_()
        if self.detector:
            self.deter_valid = self.detector.update(previous_deter, outputs[1], depth_m)
