"""The vectorized environment: torch tensors that `step` and `render_depth` update in place."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np
import torch
import warp as wp

from cap_core.bundle.manifest import CameraSpec, ControlSpec
from cap_core.termination import TerminationReason
from cap_sim.depth_noise.profiles import RENDER_RANGE_M
from cap_sim.scene.randomization import CameraRanges
from cap_training.device import WarpGraph
from cap_training.envs import motors
from cap_training.envs.assignment import EnvAssignment
from cap_training.envs.camera import Cameras
from cap_training.envs.config import SensorConfig, TaskConfig
from cap_training.envs.hardware import sample_hardware
from cap_training.envs.mdp import commands, curriculum, events, observations, reward_manager, reward_state, terminations
from cap_training.envs.privileged_obs import SCAN_SIZE
from cap_training.envs.specs import CAMERA, CONTROL
from cap_training.envs.state import EnvState, make_env_state
from cap_training.physics.interface import PhysicsFactory, RobotState
from cap_training.physics.robot import make_robot_model
from cap_training.physics.terrain import make_terrain_data
from cap_training.structs import get_arrays


class Env:
    """Write `action`, call `step`, and read the other tensors. `render_depth` updates the images and the profile.

    An environment whose episode terminates is reset in the same step. `reward` and `termination_reason` then belong to
    the old episode, and the observations to the new one. All tensors are on Warp's current device.

    Attributes:
        action: Input, [num_envs, 12]. Joint targets are the default pose plus `control.action_scale` times this.
        reward: [num_envs].
        termination_reason: `TerminationReason` values, [num_envs].
        terrain_level: [num_envs].
        noise_level: [num_envs].
        proprio: Noisy, unscaled proprioception in the layout of `cap_core.robot.observation`, [num_envs, 45].
        privileged_obs: [num_envs, 195], in the layout of the module `privileged_obs`.
        height_profile: Scaled ground heights along the right and the left foot, [num_envs, 2, 17].
        depth_m: Corrupted depth, [num_envs, 48, 64].
        target_depth_m: Clean depth from a level camera, [target_count, 48, 64].
        reward_weights: Input, [len(REWARD_TERMS)], per second.
        reward_terms: Unweighted terms of the last step, [num_envs, len(REWARD_TERMS)].
    """

    def __init__(
        self,
        config: TaskConfig,
        assignment: EnvAssignment,
        backend: PhysicsFactory,
        target_count: int = 1,
        control: ControlSpec = CONTROL,
        camera: CameraSpec = CAMERA,
        use_graphs: bool = True,
    ) -> None:
        self.num_envs = num_envs = len(assignment.terrain_index)
        rng, hardware_rng = np.random.default_rng(assignment.seed), np.random.default_rng([assignment.seed, 1])
        model = make_robot_model(control, config.compliant_waist)
        robots = [
            replace(config.robot.sample(rng), hardware=sample_hardware(config.hardware, hardware_rng))
            for _ in range(num_envs)
        ]
        self._robot_model, self._camera_spec = model, camera
        self._camera_rng, self._d435_samples = copy.deepcopy(rng), hardware_rng.uniform(size=num_envs)

        self.terrain = make_terrain_data(assignment.courses, num_envs)
        self.physics = backend(model, self.terrain, robots)
        self.robot_state = self.physics.robot_state
        self.state = state = make_env_state(assignment)
        self.motors = motors.make_motors(model, control, robots, config.robot.delay_s)
        self.curriculum = curriculum.make_curriculum(config.curriculum, assignment.variant_count)
        self.cameras = self.make_cameras(
            config.sensors, config.camera, config.hardware.d435_probability, target_count, rng=rng
        )
        self.observations = observations.make_observations(config, control, robots)
        self._rewards = reward_manager.make_reward_data(config, model, num_envs)
        self._terminations = terminations.make_termination_settings(config)
        self._events = events.make_event_settings(config)
        self._commands = commands.make_command_settings(config.commands)
        state.seed.assign(rng.integers(2**31, size=num_envs, dtype="i4"))
        state.steps_until_push.assign(rng.integers(self._events.push_period_steps, size=num_envs, dtype="i4"))

        self.action, self.reward = wp.to_torch(state.action), wp.to_torch(state.reward)
        self.termination_reason = wp.to_torch(state.termination_reason)
        self.terrain_level, self.noise_level = wp.to_torch(state.terrain_level), wp.to_torch(state.noise_level)
        self.proprio = wp.to_torch(self.observations.proprio)
        self.privileged_obs = wp.to_torch(self.observations.privileged_obs)
        self.height_profile = wp.to_torch(self.observations.height_profile)
        self.depth_m, self.target_depth_m = wp.to_torch(self.cameras.depth_m), wp.to_torch(self.cameras.target_depth_m)
        self.reward_weights, self.reward_terms = wp.to_torch(self._rewards.weights)[0], wp.to_torch(self._rewards.terms)
        self.step, self.render_depth = (
            WarpGraph(function) if use_graphs and self.physics.supports_graph else function
            for function in (self._step, self._render_depth)
        )
        self.reset()

    def make_cameras(
        self,
        sensors: SensorConfig,
        ranges: CameraRanges,
        d435_fraction: float,
        target_count: int = 1,
        range_m: float = RENDER_RANGE_M,
        rng: np.random.Generator | None = None,
    ) -> Cameras:
        """Return one camera for each environment. Without `rng`, their random samples are those of `self.cameras`."""
        spec, rng = self._camera_spec, rng or copy.deepcopy(self._camera_rng)
        parameters = [ranges.sample(rng, spec.intrinsics) for _ in range(self.num_envs)]
        cameras = Cameras(
            sensors, spec, parameters, self._robot_model, self.robot_state, self.terrain, target_count, range_m
        )
        cameras.has_d435_faults.assign(self._d435_samples < d435_fraction)
        return cameras

    def reset(self) -> None:
        """Start a new episode in every environment, without counting a termination."""
        self.termination_reason.fill_(TerminationReason.TIMEOUT)
        self._prepare_next_step()

    def get_state(self) -> dict[str, torch.Tensor]:
        """Return views of all arrays that later steps depend on, by attribute name."""
        arrays = {
            **{f"state.{name}": array for name, array in get_arrays(self.state, EnvState).items()},
            **{f"robot_state.{name}": array for name, array in get_arrays(self.robot_state, RobotState).items()},
            **{f"physics.{name}": array for name, array in self.physics.get_state().items()},
            "course_index": self.terrain.course_index,
            "termination_counts": self.curriculum.termination_counts,
            "proprio": self.observations.proprio,
            "privileged_obs": self.observations.privileged_obs,
        }
        return {name: wp.to_torch(array) for name, array in arrays.items()}

    def close(self) -> None:
        """Release the simulator. `step` must not be called afterwards."""
        self.physics.close()

    def compute_rewards(self) -> None:
        """Set `reward_terms` and `reward` from the current state, and then advance the state that the terms read."""
        state, robot = self.state, self.robot_state
        wp.launch(
            reward_manager.compute_rewards, self.num_envs, [state, robot, self.terrain, self.motors, self._rewards]
        )
        wp.launch(reward_state.update_reward_state, self.num_envs, [state, robot])

    def check_termination(self) -> None:
        """Count the step, set `termination_reason`, and subtract any termination penalty from `reward`."""
        inputs = [self.state, self.robot_state, self.terrain, self._rewards, self._terminations]
        wp.launch(terminations.check_termination, self.num_envs, inputs)

    def resample_commands(self) -> None:
        """Sample a new command in each environment where one is due at its episode step."""
        wp.launch(commands.resample_commands, self.num_envs, [self.state, self.robot_state, self._commands])

    def apply_disturbances(self) -> None:
        """Set the external forces of the next step, and apply the pushes that are due."""
        wp.launch(events.apply_disturbances, self.num_envs, [self.state, self.robot_state, self._events])

    def compute_observations(self) -> None:
        """Set `proprio` and `privileged_obs` from the current state."""
        robot, outputs = self.robot_state, self.observations
        wp.launch(observations.compute_observations, self.num_envs, [self.state, robot, outputs])
        wp.launch(observations.compute_height_scan, (self.num_envs, SCAN_SIZE), [robot, self.terrain, outputs])

    def _step(self) -> None:
        state, robot = self.state, self.robot_state
        self.cameras.save_link_poses()
        for substep in range(motors.DECIMATION):
            wp.launch(motors.compute_torques, robot.joint_torque_nm.shape, [state, robot, self.motors, substep])
            self.physics.step()
        self.physics.read_state()
        self.compute_rewards()
        self.check_termination()
        if self.curriculum.variant_count:
            wp.launch(curriculum.update_curriculum, self.num_envs, [state, robot, self.curriculum])
        self._prepare_next_step()

    def _prepare_next_step(self) -> None:
        state, robot = self.state, self.robot_state
        wp.launch(events.reset_envs, self.num_envs, [state, robot, self.motors, self._events])
        if self.curriculum.variant_count:
            wp.launch(curriculum.sample_courses, self.num_envs, [state, self.terrain, self.curriculum])
        wp.launch(events.place_on_terrain, self.num_envs, [state, robot, self.terrain])
        self.resample_commands()
        self.apply_disturbances()
        self.physics.write_state(state.needs_physics_write)
        self.compute_observations()

    def _render_depth(self) -> None:
        self.cameras.render(self.state)
        self.cameras.corrupt(self.state)
        inputs = [self.robot_state, self.terrain, self.observations]
        wp.launch(observations.compute_height_profile, self.height_profile.shape, inputs)
