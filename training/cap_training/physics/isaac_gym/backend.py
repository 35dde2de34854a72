"""The `Physics` interface on Isaac Gym's tensor API.

Isaac Gym does not document its CUDA streams, so the device is synchronized between its calls and Warp's launches.
"""

from __future__ import annotations

from typing import Sequence

import mujoco
import torch
import warp as wp
from isaacgym import gymapi, gymtorch
from typing_extensions import override

from cap_sim.scene.randomization import RobotParameters
from cap_training.physics.interface import Physics, make_robot_state
from cap_training.physics.isaac_gym import exchange
from cap_training.physics.isaac_gym.ground import make_ground_mesh
from cap_training.physics.isaac_gym.kinematics import compute_link_poses, make_kinematic_tree
from cap_training.physics.isaac_gym.scene import Scene, require_success
from cap_training.physics.robot import RobotModel
from cap_training.physics.terrain import TerrainData
from cap_training.structs import make_struct


class IsaacGymPhysics(Physics):
    """Isaac Gym accepts one state write for each step, so `write_state` is deferred until the next `step`."""

    supports_graph = False

    def __init__(self, robot_model: RobotModel, terrain: TerrainData, parameters: Sequence[RobotParameters]) -> None:
        self._num_envs = num_envs = len(parameters)
        model, ground = mujoco.MjModel.from_xml_string(robot_model.xml), make_ground_mesh(terrain)
        self._scene = scene = Scene(robot_model, model, ground, parameters)
        self._gym, self._sim = gym, sim = scene.gym, scene.sim
        self._kinematic_tree = make_kinematic_tree(model, robot_model.link_body_names)
        self.robot_state = make_robot_state(num_envs, len(robot_model.motor_indices))

        self._root_states, self._dof_states = (
            gym.acquire_actor_root_state_tensor(sim),
            gym.acquire_dof_state_tensor(sim),
        )
        self._tensors = make_struct(
            exchange.GymTensors,
            root_state=_wrap_tensor(self._root_states, (num_envs, 13), wp.float32),
            body_state=_wrap_tensor(gym.acquire_rigid_body_state_tensor(sim), (num_envs, -1, 13), wp.float32),
            dof_state=_wrap_tensor(self._dof_states, (num_envs, -1, 2), wp.vec2),
            contact_force_n=_wrap_tensor(gym.acquire_net_contact_force_tensor(sim), (num_envs, -1, 3), wp.vec3),
            dof_torque_nm=wp.zeros((num_envs, len(scene.joint_dof))),
            body_force_n=wp.zeros((num_envs, len(scene.body_names)), dtype=wp.vec3),
            body_torque_nm=wp.zeros((num_envs, len(scene.body_names)), dtype=wp.vec3),
            joint_dof=wp.array(scene.joint_dof, dtype=int),
            link_body=wp.array([scene.body_names.index(name) for name in robot_model.link_body_names], dtype=int),
            pelvis_com_m=wp.array(scene.pelvis_com_m, dtype=wp.vec3),
            course_index=terrain.course_index,
            origin_m=wp.array(ground.origin_m, dtype=wp.vec3),
            has_pending_write=wp.zeros(num_envs, dtype=wp.bool),
        )
        # A tensor descriptor holds only an address, so these attributes keep the tensors alive.
        self._inputs = [
            wp.to_torch(self._tensors.dof_torque_nm).view(-1),
            wp.to_torch(self._tensors.body_force_n).view(-1, 3),
            wp.to_torch(self._tensors.body_torque_nm).view(-1, 3),
        ]
        self._written_actors = torch.empty(0)
        self._has_pending_writes = False
        self._simulate()  # PhysX uploads new actors to the GPU in its first step.

    @override
    def step(self) -> None:
        gym, sim = self._gym, self._sim
        wp.launch(exchange.write_inputs, self._num_envs, [self._tensors, self.robot_state])
        if self._has_pending_writes:
            self._flush_pending_writes()
        wp.synchronize_device()
        dof_torque, body_force, body_torque = map(gymtorch.unwrap_tensor, self._inputs)
        require_success(gym.set_dof_actuation_force_tensor(sim, dof_torque), "apply the joint torques")
        require_success(
            gym.apply_rigid_body_force_tensors(sim, body_force, body_torque, gymapi.ENV_SPACE), "apply a force"
        )
        self._simulate()
        gym.refresh_dof_state_tensor(sim)
        wp.synchronize_device()
        wp.launch(exchange.read_joints, self.robot_state.joint_position_rad.shape, [self._tensors, self.robot_state])

    @override
    def read_state(self) -> None:
        wp.synchronize_device()
        self._gym.refresh_actor_root_state_tensor(self._sim)
        self._gym.refresh_rigid_body_state_tensor(self._sim)
        self._gym.refresh_net_contact_force_tensor(self._sim)
        wp.synchronize_device()
        wp.launch(exchange.read_links, self._num_envs, [self._tensors, self.robot_state])

    @override
    def write_state(self, mask: wp.array) -> None:
        wp.launch(exchange.mark_pending_writes, self._num_envs, [self._tensors, mask])
        wp.launch(compute_link_poses, self.robot_state.link_pose.shape, [self._kinematic_tree, self.robot_state, mask])
        self._has_pending_writes = True

    @override
    def get_state(self) -> dict[str, wp.array]:
        """Return no arrays: PhysX does not expose its contact caches, and a first step starts from `robot_state`."""
        return {}

    @override
    def close(self) -> None:
        self._scene.close()

    def _flush_pending_writes(self) -> None:
        wp.launch(exchange.write_state, self._num_envs, [self._tensors, self.robot_state])
        self._written_actors = wp.to_torch(self._tensors.has_pending_write).nonzero().flatten().int()
        self._tensors.has_pending_write.zero_()
        self._has_pending_writes = False
        if count := len(self._written_actors):
            wp.synchronize_device()
            gym, sim, actors = self._gym, self._sim, gymtorch.unwrap_tensor(self._written_actors)
            require_success(
                gym.set_dof_state_tensor_indexed(sim, self._dof_states, actors, count), "set the joint states"
            )
            require_success(
                gym.set_actor_root_state_tensor_indexed(sim, self._root_states, actors, count), "set the root states"
            )

    def _simulate(self) -> None:
        self._gym.simulate(self._sim)
        self._gym.fetch_results(self._sim, True)


def _wrap_tensor(tensor: gymapi.Tensor, shape: tuple[int, ...], dtype: type) -> wp.array:
    return wp.from_torch(gymtorch.wrap_tensor(tensor).view(shape), dtype=dtype)
