"""Runs the student and the teacher on the same scenes, and fills the paired replay buffer."""

from __future__ import annotations

import torch
import warp as wp
from torch import Tensor

from cap_core.bundle.session import STOCH_SIZE
from cap_core.camera.intrinsics import FAR_M
from cap_core.robot.observation import DETER_SIZE, STEPS_PER_TICK
from cap_core.termination import TerminationReason
from cap_sim.depth_noise.profiles import MAX_LEVEL, RENDER_RANGE_M
from cap_training.algorithms.adaptation_config import TeacherConfig
from cap_training.config import TrainConfig
from cap_training.device import Device, WarpGraph
from cap_training.envs.config import SensorConfig
from cap_training.envs.env import Env
from cap_training.networks.model import Model
from cap_training.networks.scaling import MAX_ACTION, scale_depth
from cap_training.networks.world_model import DepthEncoder
from cap_training.storage.history_buffer import HistoryBuffer
from cap_training.storage.paired_replay_buffer import PairedReplayBuffer, PairedTransition


class TeacherCameras:
    """A second camera in each environment, with the same pose history and the same random numbers as the first."""

    def __init__(self, env: Env, config: TeacherConfig) -> None:
        sensors = SensorConfig(
            legs_in_image=config.legs_in_image,
            frame_jitter_s=config.frame_jitter_s,
            pitch_jitter_rad=config.pitch_jitter_rad,
        )
        range_m = FAR_M if config.clip_before_noise else RENDER_RANGE_M
        self._env = env
        self._cameras = env.make_cameras(sensors, config.camera, config.d435_probability, range_m=range_m)
        self.depth_m = wp.to_torch(self._cameras.depth_m)
        """The corrupted images of the last `render_depth`, [num_envs, 48, 64]."""
        self.render_depth = WarpGraph(self._render_depth) if env.physics.supports_graph else self._render_depth

    def _render_depth(self) -> None:
        wp.copy(self._cameras.last_link_pose, self._env.cameras.last_link_pose)
        self._cameras.render(self._env.state)
        self._cameras.corrupt(self._env.state)


class PairedCollector:
    """The actor reads the student's features in even environments and the teacher's in odd ones. It adds no noise."""

    def __init__(
        self,
        config: TrainConfig,
        env: Env,
        model: Model,
        teacher: DepthEncoder,
        replay_buffer: PairedReplayBuffer,
        device: Device,
    ) -> None:
        self._config, self._env, self._model, self._teacher = config, env, model, teacher
        self._replay_buffer, self._device = replay_buffer, device
        self.teacher_cameras = TeacherCameras(env, config.adapt.teacher)
        self._history_buffer = HistoryBuffer(env.proprio)
        self.deter, self._teacher_deter = (device.zeros(env.num_envs, DETER_SIZE) for _ in range(2))
        self.stoch, self._teacher_stoch = (device.zeros(env.num_envs, STOCH_SIZE) for _ in range(2))
        self._depth_features = device.zeros(env.num_envs, model.feature_sizes.depth)
        self._not_done = device.zeros(env.num_envs, 1)
        self._is_student_driven = (torch.arange(env.num_envs, device=device.torch_device) % 2 == 0).unsqueeze(1)
        self._tick_graph = device.capture_graph(self._step_world_models)
        self._action_graph = device.capture_graph(self._write_actions)
        self._env_step_graph = device.capture_graph(self._record_env_step)
        env.noise_level.copy_(self._sample_noise_levels())
        self._collect_tick()

    def collect_steps(self, first_step: int, step_count: int) -> None:
        """Run `step_count` control steps. `first_step` is the number of control steps in all earlier calls."""
        for step in range(first_step, first_step + step_count):
            self._action_graph()
            self._env.step()
            self._env_step_graph()
            if (step + 1) % STEPS_PER_TICK == 0:
                self._collect_tick()

    def get_state(self) -> dict[str, Tensor]:
        """Return the live tensors that later steps depend on."""
        return {
            **self._history_buffer.get_state(),
            "deter": self.deter,
            "stoch": self.stoch,
            "teacher_deter": self._teacher_deter,
            "teacher_stoch": self._teacher_stoch,
            "depth_features": self._depth_features,
            "not_done": self._not_done,
        }

    def _collect_tick(self) -> None:
        self._env.render_depth()
        self.teacher_cameras.render_depth()
        self._tick_graph()

    def _sample_noise_levels(self) -> Tensor:
        """Return the larger of two uniform samples, [num_envs]. This favors high levels, which need more data."""
        return torch.randint(MAX_LEVEL + 1, (2, self._env.num_envs), device=self._device.torch_device).amax(0).int()

    def _compute_proprio_features(self) -> Tensor:
        return self._model.encode_history(self._model.scale_proprio(self._history_buffer.history), self._not_done)

    @torch.no_grad()
    def _step_world_models(self) -> None:
        model, teacher, inputs = self._model, self._teacher, (self._history_buffer.actions, self._not_done)
        image, proprio = scale_depth(self._env.depth_m), model.scale_proprio(self._env.proprio)
        has_frame = (torch.rand_like(self._not_done) >= self._config.faults.dropped_frames).float()
        with self._device.autocast():
            embedding = model.rssm.embed_observation(image, proprio)
            deter, state = model.rssm(self.deter, self.stoch, *inputs, embedding, has_frame)
            teacher_embedding = teacher.embed_observation(scale_depth(self.teacher_cameras.depth_m), proprio)
            teacher_deter, teacher_state = teacher(
                self._teacher_deter, self._teacher_stoch, *inputs, teacher_embedding, has_frame
            )
            actor_deter = torch.where(self._is_student_driven, deter, teacher_deter)
            self._depth_features.copy_(model.actor.projection(actor_deter))
            observations = image, has_frame, proprio, self._compute_proprio_features()
        targets = teacher_deter, teacher_state.posterior_logits
        self._replay_buffer.add(PairedTransition(self.deter, self.stoch, *inputs, *observations, *targets))
        self.deter.copy_(deter)
        self.stoch.copy_(state.stoch)
        self._teacher_deter.copy_(teacher_deter)
        self._teacher_stoch.copy_(teacher_state.stoch)
        self._not_done.fill_(1)

    @torch.no_grad()
    def _write_actions(self) -> None:
        with self._device.autocast():
            action, _ = self._model.actor(self._compute_proprio_features(), self._depth_features * self._not_done)
        self._env.action.copy_(action.clamp(-MAX_ACTION, MAX_ACTION))

    def _record_env_step(self) -> None:
        env = self._env
        done = env.termination_reason != TerminationReason.NONE
        self._history_buffer.append(env.action, env.proprio, done)
        self._not_done.masked_fill_(done.unsqueeze(1), 0)
        env.noise_level.copy_(torch.where(done, self._sample_noise_levels(), env.noise_level))
