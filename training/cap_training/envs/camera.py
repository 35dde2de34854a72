"""The two depth images of the paper's A.2.

The input image comes from the tilting, randomized camera and is corrupted. The target image, which the world model
reconstructs, comes from a level, nominal camera and is clean.
"""

# mypy: disable-error-code="valid-type"

from typing import Sequence

import numpy as np
import warp as wp

from cap_core.bundle.manifest import CameraSpec
from cap_core.camera.intrinsics import FAR_M, Intrinsics
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_sim.depth_noise.corruption import SeverityVector, corrupt_kernel
from cap_sim.depth_noise.d435 import d435_kernel
from cap_sim.depth_noise.profiles import MAX_LEVEL, RENDER_RANGE_M, cap_failure_ratio, interpolate_severity
from cap_sim.scene.randomization import CameraParameters
from cap_training.envs.assignment import PROFILE_NAMES, TERRAIN_NAMES
from cap_training.envs.config import SensorConfig
from cap_training.envs.kernel_math import compute_heading_rad
from cap_training.envs.rays import Views, add_primitive, cast_rays, clear_view, make_views
from cap_training.envs.state import EnvState, RandomStream, make_rng
from cap_training.physics.interface import RobotState
from cap_training.physics.robot import TORSO_LINK, RobotModel
from cap_training.physics.terrain import TerrainData
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})


@wp.struct
class _CameraData:
    """The mounts and intrinsics of the cameras, and the leg shapes that they can see."""

    pitch_rad: float
    nominal_intrinsics: wp.vec4
    frame_jitter_s: float
    pitch_jitter_rad: float
    # [randomization_index]
    position_in_torso_m: wp.array(dtype=wp.vec3)
    roll_pitch_yaw_error_rad: wp.array(dtype=wp.vec3)
    intrinsics: wp.array(dtype=wp.vec4)
    # [shape]
    shape_count: int
    shape_link: wp.array(dtype=int)
    shape_pose: wp.array(dtype=wp.transform)
    shape_half_size_m: wp.array(dtype=wp.vec3)
    shape_is_capsule: wp.array(dtype=wp.bool)
    # [env, link]
    last_link_pose: wp.array2d(dtype=wp.transform)


@wp.func
def _extrapolate_link_pose(
    cameras: _CameraData, robot: RobotState, env_index: int, link: int, offset_steps: float
) -> wp.transform:
    """Return a link's world pose `offset_steps` control steps from now, at the velocity of the last step."""
    pose = robot.link_pose[env_index, link]
    last_pose = cameras.last_link_pose[env_index, link]
    position_m = wp.lerp(
        wp.transform_get_translation(last_pose), wp.transform_get_translation(pose), 1.0 + offset_steps
    )
    rotation, last_rotation = wp.transform_get_rotation(pose), wp.transform_get_rotation(last_pose)
    last_rotation = last_rotation * wp.sign(wp.dot(rotation, last_rotation))
    return wp.transform(position_m, wp.normalize(rotation + (rotation - last_rotation) * offset_steps))


@wp.func
def _load_course(
    views: Views, terrain: TerrainData, env_index: int, camera_pose: wp.transform, intrinsics: wp.vec4
) -> None:
    """Replace the contents of the environment's view by the floor and the boxes of its course."""
    course = terrain.course_index[env_index]
    clear_view(views, env_index, camera_pose, intrinsics, terrain.floor_height_m[course])
    for box in range(terrain.box_count[course]):
        add_primitive(
            views, env_index, camera_pose, terrain.box_pose[course, box], terrain.box_half_size_m[course, box], False
        )


@wp.kernel
def _prepare_input_views(
    views: Views, cameras: _CameraData, state: EnvState, robot: RobotState, terrain: TerrainData
) -> None:
    env_index = wp.tid()
    rng = make_rng(state, env_index, RandomStream.CAMERA)
    index = state.randomization_index[env_index]
    offset_steps = cameras.frame_jitter_s * wp.randf(rng, -1.0, 1.0) / CONTROL_PERIOD_S
    error_rad = cameras.roll_pitch_yaw_error_rad[index]
    pitch_rad = cameras.pitch_rad + error_rad[1] + cameras.pitch_jitter_rad * wp.randn(rng)
    mount = wp.transform(cameras.position_in_torso_m[index], wp.quat_rpy(error_rad[0], pitch_rad, error_rad[2]))
    camera_pose = _extrapolate_link_pose(cameras, robot, env_index, TORSO_LINK, offset_steps) * mount
    _load_course(views, terrain, env_index, camera_pose, cameras.intrinsics[index])
    for shape in range(cameras.shape_count):
        link_pose = _extrapolate_link_pose(cameras, robot, env_index, cameras.shape_link[shape], offset_steps)
        pose = link_pose * cameras.shape_pose[shape]
        add_primitive(
            views, env_index, camera_pose, pose, cameras.shape_half_size_m[shape], cameras.shape_is_capsule[shape]
        )


@wp.kernel
def _prepare_target_views(
    views: Views, cameras: _CameraData, state: EnvState, robot: RobotState, terrain: TerrainData
) -> None:
    env_index = wp.tid()
    position_m = wp.transform_point(
        robot.link_pose[env_index, TORSO_LINK], cameras.position_in_torso_m[state.randomization_index[env_index]]
    )
    rotation = wp.quat_rpy(0.0, cameras.pitch_rad, compute_heading_rad(robot.root_pose[env_index]))
    _load_course(views, terrain, env_index, wp.transform(position_m, rotation), cameras.nominal_intrinsics)


@wp.kernel
def _reset_last_link_poses(cameras: _CameraData, state: EnvState, robot: RobotState) -> None:
    env_index, link = wp.tid()
    if state.episode_step[env_index] == 0:
        cameras.last_link_pose[env_index, link] = robot.link_pose[env_index, link]


@wp.kernel
def _look_up_severities(
    state: EnvState,
    table: wp.array3d(dtype=SeverityVector),
    severities: wp.array(dtype=SeverityVector),
    times_s: wp.array(dtype=float),
) -> None:
    env_index = wp.tid()
    severities[env_index] = table[
        state.terrain_index[env_index], state.profile_index[env_index], state.noise_level[env_index]
    ]
    times_s[env_index] = float(state.episode_step[env_index]) * CONTROL_PERIOD_S


def _pack_intrinsics(intrinsics: Intrinsics) -> Sequence[float]:
    return intrinsics.fx, intrinsics.fy, intrinsics.cx, intrinsics.cy


class Cameras:
    """One camera for each environment. Only the first `target_count` environments also render the target image.

    Attributes:
        depth_m: The input images, [num_envs, 48, 64]. They are rendered up to `range_m`, and clipped at `FAR_M` only
            after the corruption.
        target_depth_m: The target images, [target_count, 48, 64], rendered up to `FAR_M`.
        last_link_pose: World poses of the links before the last control step, [num_envs, LINK_COUNT].
        has_d435_faults: Which cameras have a D435's artifacts, [num_envs].
    """

    def __init__(
        self,
        config: SensorConfig,
        spec: CameraSpec,
        parameters: Sequence[CameraParameters],
        model: RobotModel,
        robot_state: RobotState,
        terrain: TerrainData,
        target_count: int,
        range_m: float = RENDER_RANGE_M,
    ) -> None:
        self._robot_state, self._terrain = robot_state, terrain
        num_envs, shapes = len(parameters), model.leg_shapes
        mount_m = spec.position_in_pelvis_m - model.torso_in_pelvis_m
        self._data = make_struct(
            _CameraData,
            pitch_rad=spec.pitch_rad,
            nominal_intrinsics=_pack_intrinsics(spec.intrinsics),
            frame_jitter_s=config.frame_jitter_s,
            pitch_jitter_rad=config.pitch_jitter_rad,
            position_in_torso_m=wp.array(mount_m + np.array([camera.shift_m for camera in parameters]), dtype=wp.vec3),
            roll_pitch_yaw_error_rad=wp.array(
                np.array([camera.roll_pitch_yaw_rad for camera in parameters]), dtype=wp.vec3
            ),
            intrinsics=wp.array([_pack_intrinsics(camera.intrinsics) for camera in parameters], dtype=wp.vec4),
            shape_count=len(shapes) if config.legs_in_image else 0,
            shape_link=wp.array([shape.link for shape in shapes], dtype=int),
            shape_pose=wp.array([(*shape.position_m, *shape.quat_xyzw) for shape in shapes], dtype=wp.transform),
            shape_half_size_m=wp.array(np.array([shape.half_size_m for shape in shapes]), dtype=wp.vec3),
            shape_is_capsule=wp.array([shape.is_capsule for shape in shapes], dtype=wp.bool),
            last_link_pose=wp.zeros_like(robot_state.link_pose),
        )
        max_boxes = terrain.box_pose.shape[1]
        self._input_views = make_views(num_envs, max_boxes + len(shapes), range_m)
        self._target_views = make_views(target_count, max_boxes, FAR_M)
        self.depth_m, self.target_depth_m = self._input_views.depth_m, self._target_views.depth_m
        self.last_link_pose = self._data.last_link_pose

        severity_table = [
            [
                [cap_failure_ratio(interpolate_severity(profile, level), name) for level in range(MAX_LEVEL + 1)]
                for profile in PROFILE_NAMES
            ]
            for name in TERRAIN_NAMES
        ]
        self._severity_table = wp.array(np.array(severity_table), dtype=SeverityVector)
        self._severities, self._times_s = wp.zeros(num_envs, dtype=SeverityVector), wp.zeros(num_envs)
        self.has_d435_faults = wp.zeros(num_envs, dtype=wp.bool)

    def save_link_poses(self) -> None:
        """Store the link poses from which the frame jitter extrapolates. Call this before each control step."""
        wp.copy(self.last_link_pose, self._robot_state.link_pose)

    def render(self, state: EnvState) -> None:
        """Render `depth_m` and `target_depth_m`, without corruption."""
        wp.launch(_reset_last_link_poses, self.last_link_pose.shape, [self._data, state, self._robot_state])
        for kernel, views in ((_prepare_input_views, self._input_views), (_prepare_target_views, self._target_views)):
            wp.launch(kernel, views.depth_m.shape[0], [views, self._data, state, self._robot_state, self._terrain])
            wp.launch(cast_rays, views.depth_m.shape, [views])

    def corrupt(self, state: EnvState) -> None:
        """Corrupt `depth_m` in place, according to each environment's terrain, noise profile and noise level."""
        times_s = self._times_s
        wp.launch(_look_up_severities, times_s.shape, [state, self._severity_table, self._severities, times_s])
        row_grid = self.depth_m.shape[:2]
        wp.launch(d435_kernel, row_grid, [self.depth_m, self.has_d435_faults, state.noise_seed, times_s])
        wp.launch(corrupt_kernel, row_grid, [self.depth_m, self._severities, state.noise_seed, times_s, FAR_M])
