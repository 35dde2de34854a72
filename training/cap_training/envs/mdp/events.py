"""Episode resets, pushes and disturbance forces."""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.termination import TerminationReason
from cap_sim.scene.episode import START_HEADING_RAD, START_XY_M
from cap_sim.scene.randomization import DISTURBANCE_PERIOD_STEPS
from cap_training.envs.config import TaskConfig
from cap_training.envs.kernel_math import LegVector
from cap_training.envs.motors import Motors
from cap_training.envs.state import EnvState, RandomStream, make_rng
from cap_training.physics.interface import RobotState
from cap_training.physics.terrain import TerrainData, get_path_height_m
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})

(_MIN_START_X_M, _MIN_START_Y_M), (_MAX_START_X_M, _MAX_START_Y_M) = START_XY_M
_START_HEIGHT_M = 0.8


@wp.struct
class EventSettings:
    """The reset and disturbance settings of `TaskConfig`, for kernels."""

    joint_scale: wp.vec2
    joint_offset_rad: float
    push_m_s: float
    push_period_steps: int
    disturbance_n: float


def make_event_settings(config: TaskConfig) -> EventSettings:
    """Convert the reset and disturbance settings of `config` to a struct."""
    return make_struct(
        EventSettings,
        joint_scale=config.episode.joint_scale,
        joint_offset_rad=config.episode.joint_offset_rad,
        push_m_s=config.episode.push_m_s,
        push_period_steps=round(config.episode.push_period_s / CONTROL_PERIOD_S),
        disturbance_n=config.robot.disturbance_n,
    )


@wp.kernel
def reset_envs(state: EnvState, robot: RobotState, motors: Motors, settings: EventSettings) -> None:
    """Start a new episode in each environment whose episode has terminated."""
    env_index = wp.tid()
    state.needs_physics_write[env_index] = state.termination_reason[env_index] != TerminationReason.NONE
    if not state.needs_physics_write[env_index]:
        return
    state.episode_step[env_index] = 0
    rng = make_rng(state, env_index, RandomStream.RESET)
    # Without the XOR, two environments that once sampled the same seed would have identical seeds from then on.
    state.seed[env_index] = wp.randi(rng) ^ env_index
    state.noise_seed[env_index] = wp.randi(rng)
    state.randomization_index[env_index] = wp.randi(rng, 0, motors.delay_steps.shape[0])

    start_m = wp.vec3(
        wp.randf(rng, _MIN_START_X_M, _MAX_START_X_M), wp.randf(rng, _MIN_START_Y_M, _MAX_START_Y_M), _START_HEIGHT_M
    )
    heading_rad = START_HEADING_RAD * wp.randf(rng, -1.0, 1.0)
    robot.root_pose[env_index] = wp.transform(start_m, wp.quat_rpy(0.0, 0.0, heading_rad))
    robot.linear_velocity_m_s[env_index] = wp.vec3()
    robot.angular_velocity_rad_s[env_index] = wp.vec3()
    for joint in range(robot.joint_position_rad.shape[1]):
        position_rad = motors.default_position_rad[joint]
        if joint < NUM_LEG_MOTORS:
            position_rad *= wp.randf(rng, settings.joint_scale[0], settings.joint_scale[1])
            position_rad += settings.joint_offset_rad * wp.randf(rng, -1.0, 1.0)
        robot.joint_position_rad[env_index, joint] = position_rad
        robot.joint_velocity_rad_s[env_index, joint] = 0.0

    state.last_action[env_index] = LegVector()
    state.second_last_action[env_index] = LegVector()
    state.last_joint_velocity_rad_s[env_index] = LegVector()
    state.drift_m[env_index] = wp.vec2()
    state.air_time_s[env_index] = wp.vec2()
    state.contact_time_s[env_index] = wp.vec2()


@wp.kernel
def place_on_terrain(state: EnvState, robot: RobotState, terrain: TerrainData) -> None:
    """Raise each robot that was just reset by the ground height, since a course may start at the top of a stair."""
    env_index = wp.tid()
    if state.episode_step[env_index] == 0:
        pelvis_m = wp.transform_get_translation(robot.root_pose[env_index])
        pelvis_m[2] += get_path_height_m(terrain, env_index, pelvis_m)
        robot.root_pose[env_index] = wp.transform(pelvis_m, wp.transform_get_rotation(robot.root_pose[env_index]))


@wp.kernel
def apply_disturbances(state: EnvState, robot: RobotState, settings: EventSettings) -> None:
    """Set the external force of the next control step, and apply the pushes that are due (Table A4).

    The push timer continues across episodes.
    """
    env_index = wp.tid()
    rng = make_rng(state, env_index, RandomStream.DISTURBANCE)
    is_force_due = state.episode_step[env_index] % DISTURBANCE_PERIOD_STEPS == DISTURBANCE_PERIOD_STEPS - 1
    for axis in range(3):
        force_n = settings.disturbance_n * wp.randf(rng, -1.0, 1.0)
        robot.external_force_n[env_index, axis] = wp.where(is_force_due, force_n, 0.0)
    if state.steps_until_push[env_index] == 0:
        push = wp.vec3(wp.randf(rng, -1.0, 1.0), wp.randf(rng, -1.0, 1.0), 0.0)
        robot.linear_velocity_m_s[env_index] = robot.linear_velocity_m_s[env_index] + settings.push_m_s * push
        state.needs_physics_write[env_index] = True
        state.steps_until_push[env_index] = settings.push_period_steps
    state.steps_until_push[env_index] = state.steps_until_push[env_index] - 1
