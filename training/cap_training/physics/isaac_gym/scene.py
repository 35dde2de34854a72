"""Builds an Isaac Gym simulation: the PhysX settings, the ground, and one randomized robot for each environment."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import ClassVar, Sequence

import mujoco
import numpy as np
import warp as wp
from isaacgym import gymapi

from cap_core.errors import CapError
from cap_core.robot.g1 import get_joint_name
from cap_core.robot.kinematics import FEET, PELVIS
from cap_sim.scene.randomization import RobotParameters
from cap_training.physics.interface import STEP_S
from cap_training.physics.isaac_gym.asset import UNLIMITED, build_robot_urdf
from cap_training.physics.isaac_gym.ground import GroundMesh, make_square_grid_m
from cap_training.physics.robot import TORSO_LINK, RobotModel

COM_RESOLUTION_M = 0.01
"""The GPU pipeline cannot move an actor's center of mass, so each shift is a separate asset. This keeps them few."""
FRICTION_RESOLUTION = 0.005
"""Each friction value is a separate material, and PhysX supports at most 65,536."""
_CONTACT_PAIRS_PER_ENV, _MIN_CONTACT_PAIRS = 1024, 2**23
_SPAWN_SPACING_M, _SPAWN_HEIGHT_M = 2.0, 2.0
_NO_GRAPHICS = -1
_COLLISION_FILTERS = {"left": 0b01, "right": 0b10, PELVIS: 0b11}
"""Shapes that have a bit in common do not collide, so the only self-collisions are between the two legs."""


def require_success(result: object, operation: str) -> None:
    """Raise if `result` is None or False, which is how Isaac Gym reports a failure after printing it."""
    if not result:
        raise CapError(f"Isaac Gym could not {operation}. See its message above, and docs/how-to/isaac-gym.md.")


class Scene:
    """Actor k is the robot of environment k. The importer chooses the order of its bodies and joints."""

    _has_open_instance: ClassVar[bool] = False

    def __init__(
        self, robot_model: RobotModel, model: mujoco.MjModel, ground: GroundMesh, parameters: Sequence[RobotParameters]
    ) -> None:
        if Scene._has_open_instance:  # PhysX would abort the process.
            raise CapError("Isaac Gym supports only one simulation in a process. Close the previous one first.")
        self._robot_model, device = robot_model, wp.get_device()
        self.gym = gym = gymapi.acquire_gym()
        settings = _make_sim_params(len(parameters), device.is_cuda)
        self.sim = gym.create_sim(max(device.ordinal, 0), _NO_GRAPHICS, gymapi.SIM_PHYSX, settings)
        require_success(self.sim, "create a simulation")
        Scene._has_open_instance = self._is_open = True
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._add_ground(ground)
            self._add_robots(model, parameters)
            require_success(gym.prepare_sim(self.sim), f"allocate {len(parameters)} environments")
            on_failure.pop_all()

    def close(self) -> None:
        """Free the simulation and its tensors."""
        if self._is_open:
            wp.synchronize_device()
            self.gym.destroy_sim(self.sim)
            Scene._has_open_instance = self._is_open = False

    def _add_robots(self, model: mujoco.MjModel, parameters: Sequence[RobotParameters]) -> None:
        gym = self.gym
        quantized_shifts = np.round([robot.com_shift_m / COM_RESOLUTION_M for robot in parameters]).astype(int)
        shifts, asset_indices = np.unique(quantized_shifts, axis=0, return_inverse=True)
        assets = self._load_assets(model, COM_RESOLUTION_M * shifts)
        self.body_names: list[str] = gym.get_asset_rigid_body_names(assets[0])
        dof_names = gym.get_asset_dof_names(assets[0])
        self.joint_dof = [dof_names.index(get_joint_name(motor)) for motor in self._robot_model.motor_indices]
        self.pelvis_com_m = np.zeros((len(parameters), 3))

        # Spawn the robots apart and in the air, since PhysX detects contacts before the first state is written.
        spawn_points_m = make_square_grid_m(len(parameters), _SPAWN_SPACING_M) + np.array([0, 0, _SPAWN_HEIGHT_M])
        for env_index, (asset, robot) in enumerate(zip(asset_indices.ravel(), parameters)):
            pose = gymapi.Transform(gymapi.Vec3(*spawn_points_m[env_index].tolist()))
            # With zero size, every environment's frame is the scene frame. Each is a separate collision group.
            env = gym.create_env(self.sim, gymapi.Vec3(), gymapi.Vec3(), len(parameters))
            actor = gym.create_actor(env, assets[asset], pose, "g1", env_index, 0)
            self._set_shape_properties(env, actor, robot)
            self._set_dof_properties(env, actor, robot)
            self.pelvis_com_m[env_index] = self._add_payload(env, actor, robot)

    def _add_ground(self, ground: GroundMesh) -> None:
        """Add frictionless ground. PhysX averages two surfaces, so feet get twice their friction and the rest none."""
        plane, mesh = gymapi.PlaneParams(), gymapi.TriangleMeshParams()
        for surface in (plane, mesh):
            surface.static_friction = surface.dynamic_friction = surface.restitution = 0.0
        plane.normal = gymapi.Vec3(0.0, 0.0, 1.0)
        self.gym.add_ground(self.sim, plane)
        if len(ground.triangles):
            mesh.nb_vertices, mesh.nb_triangles = len(ground.vertices_m), len(ground.triangles)
            self.gym.add_triangle_mesh(self.sim, ground.vertices_m.ravel(), ground.triangles.ravel(), mesh)

    def _load_assets(self, model: mujoco.MjModel, com_shifts_m: np.ndarray) -> list[gymapi.Asset]:
        options = gymapi.AssetOptions()
        options.default_dof_drive_mode = int(gymapi.DOF_MODE_EFFORT)
        options.replace_cylinder_with_capsule = options.use_physx_armature = True
        options.linear_damping = options.angular_damping = 0.0
        options.max_linear_velocity = options.max_angular_velocity = UNLIMITED
        assets = []
        with tempfile.TemporaryDirectory() as directory:
            for index, shift_m in enumerate(com_shifts_m):
                path = Path(directory, f"g1_{index}.urdf")
                path.write_text(build_robot_urdf(model, self._robot_model.link_body_names[TORSO_LINK], shift_m))
                assets.append(self.gym.load_asset(self.sim, directory, path.name, options))
                require_success(assets[-1], "load the robot")
        return assets

    def _set_shape_properties(self, env: gymapi.Env, actor: int, robot: RobotParameters) -> None:
        foot_friction = 2 * FRICTION_RESOLUTION * round(robot.friction / FRICTION_RESOLUTION)
        shapes = self.gym.get_actor_rigid_shape_properties(env, actor)
        for name, span in zip(self.body_names, self.gym.get_actor_rigid_body_shape_indices(env, actor)):
            for shape in shapes[span.start : span.start + span.count]:
                shape.friction = foot_friction if name in FEET else 0.0
                shape.restitution = 0.0
                shape.filter = _COLLISION_FILTERS[name.partition("_")[0]]
        require_success(self.gym.set_actor_rigid_shape_properties(env, actor, shapes), "set a robot's friction")

    def _set_dof_properties(self, env: gymapi.Env, actor: int, robot: RobotParameters) -> None:
        dofs = self.gym.get_actor_dof_properties(env, actor)
        dofs["stiffness"] = dofs["damping"] = dofs["friction"] = 0.0
        dofs["armature"][self.joint_dof] = robot.hardware.variant.rotor_inertia_kg_m2[self._robot_model.motor_indices]
        require_success(self.gym.set_actor_dof_properties(env, actor, dofs), "set a robot's rotor inertias")

    def _add_payload(self, env: gymapi.Env, actor: int, robot: RobotParameters) -> tuple[float, float, float]:
        """Add the payload without changing the inertia. Return the pelvis' center of mass in its frame, in meters."""
        bodies = self.gym.get_actor_rigid_body_properties(env, actor)
        bodies[self.body_names.index(self._robot_model.link_body_names[TORSO_LINK])].mass += robot.payload_kg
        require_success(self.gym.set_actor_rigid_body_properties(env, actor, bodies, False), "set a robot's payload")
        com_m = bodies[self.body_names.index(PELVIS)].com
        return com_m.x, com_m.y, com_m.z


def _make_sim_params(num_envs: int, on_gpu: bool) -> gymapi.SimParams:
    """Return the simulation parameters. The solver settings and buffer sizes are those of legged_gym."""
    params = gymapi.SimParams()
    params.dt, params.substeps = STEP_S, 1
    params.up_axis, params.gravity = gymapi.UP_AXIS_Z, gymapi.Vec3(0.0, 0.0, -9.81)
    params.use_gpu_pipeline = params.physx.use_gpu = on_gpu
    params.physx.solver_type = 1  # Temporal Gauss-Seidel
    params.physx.num_position_iterations, params.physx.num_velocity_iterations = 4, 0
    params.physx.contact_offset, params.physx.rest_offset = 0.01, 0.0
    params.physx.bounce_threshold_velocity, params.physx.max_depenetration_velocity = 0.5, 1.0
    params.physx.contact_collection = gymapi.CC_ALL_SUBSTEPS
    params.physx.max_gpu_contact_pairs = max(_CONTACT_PAIRS_PER_ENV * num_envs, _MIN_CONTACT_PAIRS)
    params.physx.default_buffer_size_multiplier = 5.0
    return params
