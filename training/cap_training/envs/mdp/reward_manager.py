"""Gathers the `RewardInputs` of each environment, evaluates the registered terms on them, and sums the reward."""

# mypy: disable-error-code="valid-type, index"

from typing import Sequence

import warp as wp

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_training.envs.config import TaskConfig
from cap_training.envs.kernel_math import (
    FootVectors,
    LegVector,
    compute_heading_rad,
    project_gravity,
    rotate_by_yaw,
    square,
)
from cap_training.envs.mdp.reward_inputs import LegLinkVectors, RewardInputs, RewardSettings, SoleCorners
from cap_training.envs.mdp.reward_state import (
    compute_air_time_s,
    compute_contact_time_s,
    compute_drift_m,
    compute_speed_along_command_m_s,
    has_stop_command,
    is_foot_in_contact,
)
from cap_training.envs.mdp.rewards import REWARD_TERMS
from cap_training.envs.motors import Motors
from cap_training.envs.specs import CONTROL, MAX_YAW_RATE_RAD_S
from cap_training.envs.state import EnvState, compute_heading_error_rad, is_on_open_ground
from cap_training.physics.interface import RobotState
from cap_training.physics.robot import FIRST_FOOT_LINK, FIRST_LEG_LINK, LINK_COUNT, RobotModel
from cap_training.physics.terrain import TerrainData, get_height_m
from cap_training.structs import get_field_types, make_struct

wp.set_module_options({"enable_backward": False})

TermVector = wp.types.vector(len(REWARD_TERMS), wp.float32)
"""One value for each reward term, in registry order."""

_IS_ADDED_AFTER_CLIP = wp.constant(TermVector(*(float(term.is_added_after_clip) for term in REWARD_TERMS.values())))
_HEADING_GAIN = CONTROL.heading_gain
_MAX_STANDING_HEADING_ERROR_RAD = 0.2


@wp.struct
class RewardData:
    """The reward settings, the weights, and the terms of the last step."""

    settings: RewardSettings
    sole_corners_m: wp.array(dtype=wp.vec3)
    """[4], in the foot frame."""
    weights: wp.array(dtype=TermVector)
    """[1]. It is an array so that the schedule can change the weights after a graph is captured."""
    terms: wp.array(dtype=TermVector)
    """[env], unweighted."""


def make_reward_data(config: TaskConfig, model: RobotModel, num_envs: int) -> RewardData:
    """Return reward buffers with the full, unramped weights of `config`."""
    settings = {name: getattr(config.reward_parameters, name) for name in get_field_types(RewardSettings)}
    return make_struct(
        RewardData,
        settings=make_struct(RewardSettings, **settings),
        sole_corners_m=wp.array(model.sole_corners_m, dtype=wp.vec3),
        weights=wp.array([list(config.rewards.to_dict().values())], dtype=TermVector),
        terms=wp.zeros(num_envs, dtype=TermVector),
    )


@wp.func
def _is_ground_level(terrain: TerrainData, env_index: int, pose: wp.transform) -> bool:
    pelvis_m, spacing_m = wp.transform_get_translation(pose), rotate_by_yaw(compute_heading_rad(pose), 0.1, 0.0)
    reference_m = get_height_m(terrain, env_index, pelvis_m)
    for sample in range(-5, 10):
        if wp.abs(get_height_m(terrain, env_index, pelvis_m + float(sample) * spacing_m) - reference_m) > 0.01:
            return False
    return True


@wp.func
def _add_tracking_inputs(inputs: RewardInputs, state: EnvState, robot: RobotState, env_index: int) -> RewardInputs:
    pose, velocity_m_s = robot.root_pose[env_index], robot.linear_velocity_m_s[env_index]
    is_stopped = has_stop_command(state, env_index)
    commanded_m_s = wp.length(state.command_m_s[env_index])
    speed_m_s = compute_speed_along_command_m_s(state, robot, env_index)
    lateral_speed_squared = square(velocity_m_s[0]) + square(velocity_m_s[1]) - square(speed_m_s)
    speed_error_m_s = wp.max(commanded_m_s - speed_m_s, 0.0) + 0.5 * wp.max(speed_m_s - commanded_m_s, 0.0)
    speed_tracking = wp.max(commanded_m_s - speed_error_m_s, 0.0) / (commanded_m_s + 1.0e-6)
    stillness = float(0.0)
    if is_stopped:
        stillness = wp.exp(-10.0 * lateral_speed_squared)

    heading_error_rad = compute_heading_error_rad(state, env_index, pose)
    commanded_rad_s = wp.clamp(_HEADING_GAIN * heading_error_rad, -MAX_YAW_RATE_RAD_S, MAX_YAW_RATE_RAD_S)
    yaw_rate_rad_s = wp.transform_vector(pose, robot.angular_velocity_rad_s[env_index])[2]
    yaw_rate_tracking = wp.exp(-square(yaw_rate_rad_s - commanded_rad_s) / 0.3) * (speed_tracking + stillness)
    is_aligned = wp.abs(heading_error_rad) < _MAX_STANDING_HEADING_ERROR_RAD

    inputs.command_m_s = state.command_m_s[env_index]
    inputs.is_standing = is_stopped and is_aligned and state.turn_rate_rad_s[env_index] == 0.0
    inputs.heading_error_rad = heading_error_rad
    inputs.speed_tracking = speed_tracking
    inputs.stillness = stillness
    inputs.yaw_rate_tracking = yaw_rate_tracking
    inputs.gait_scale = wp.where(is_stopped, yaw_rate_tracking, speed_tracking)
    inputs.lateral_speed_squared = lateral_speed_squared
    inputs.drift_m = compute_drift_m(state, robot, env_index)
    return inputs


@wp.func
def _read_leg_values(values: wp.array(dtype=float)) -> LegVector:
    """Return the leg joints' entries of a [joint] array, which may also have the waist's."""
    leg_values = LegVector()
    for joint in range(NUM_LEG_MOTORS):
        leg_values[joint] = values[joint]
    return leg_values


@wp.func
def _add_joint_inputs(
    inputs: RewardInputs, state: EnvState, robot: RobotState, motors: Motors, env_index: int
) -> RewardInputs:
    min_position_rad, max_position_rad = LegVector(), LegVector()
    for joint in range(NUM_LEG_MOTORS):
        min_position_rad[joint] = motors.position_limits_rad[joint][0]
        max_position_rad[joint] = motors.position_limits_rad[joint][1]
    contact_force_n = LegLinkVectors()
    for link in range(FIRST_LEG_LINK, LINK_COUNT):
        contact_force_n[link - FIRST_LEG_LINK] = robot.contact_force_n[env_index, link]

    inputs.joint_position_rad = _read_leg_values(robot.joint_position_rad[env_index])
    inputs.default_joint_position_rad = _read_leg_values(motors.default_position_rad)
    inputs.min_joint_position_rad = min_position_rad
    inputs.max_joint_position_rad = max_position_rad
    inputs.joint_velocity_rad_s = _read_leg_values(robot.joint_velocity_rad_s[env_index])
    inputs.last_joint_velocity_rad_s = state.last_joint_velocity_rad_s[env_index]
    inputs.max_joint_velocity_rad_s = _read_leg_values(motors.max_velocity_rad_s[env_index])
    inputs.joint_torque_nm = _read_leg_values(robot.joint_torque_nm[env_index])
    inputs.demanded_torque_nm = _read_leg_values(motors.demanded_torque_nm[env_index])
    inputs.max_torque_nm = _read_leg_values(motors.max_torque_nm[env_index])
    inputs.action = state.action[env_index]
    inputs.last_action = state.last_action[env_index]
    inputs.leg_contact_force_n = contact_force_n
    return inputs


@wp.func
def _add_foot_inputs(
    inputs: RewardInputs, state: EnvState, robot: RobotState, corners_m: wp.array(dtype=wp.vec3), env_index: int
) -> RewardInputs:
    position_m, heel_m, toe_m = FootVectors(), FootVectors(), FootVectors()
    velocity_m_s, gravity, force_n = FootVectors(), FootVectors(), FootVectors()
    corner_ground_m, corner_clearance_m, clearance_m = SoleCorners(), SoleCorners(), wp.vec2()
    last_position_m = state.last_foot_position_m[env_index]
    airborne_count = int(0)
    for foot in range(2):
        pose = robot.link_pose[env_index, FIRST_FOOT_LINK + foot]
        position_m[foot] = wp.transform_get_translation(pose)
        heel_m[foot] = wp.transform_point(pose, 0.5 * (corners_m[0] + corners_m[2]))
        toe_m[foot] = wp.transform_point(pose, 0.5 * (corners_m[1] + corners_m[3]))
        mean_velocity_m_s = (position_m[foot] - last_position_m[foot]) / CONTROL_PERIOD_S
        velocity_m_s[foot] = wp.where(state.episode_step[env_index] > 0, mean_velocity_m_s, wp.vec3())
        gravity[foot] = project_gravity(pose)
        force_n[foot] = robot.contact_force_n[env_index, FIRST_FOOT_LINK + foot]
        airborne_count += wp.where(is_foot_in_contact(robot, env_index, foot), 0, 1)
        for corner in range(4):
            corner_m = wp.transform_point(pose, corners_m[corner])
            ground_m = get_height_m(inputs.terrain, env_index, corner_m)
            corner_ground_m[foot, corner] = ground_m
            corner_clearance_m[foot, corner] = corner_m[2] - wp.max(ground_m, 0.0)
        clearance_m[foot] = wp.dot(corner_clearance_m[foot], wp.vec4(0.25))

    inputs.foot_position_m = position_m
    inputs.heel_position_m = heel_m
    inputs.toe_position_m = toe_m
    inputs.foot_velocity_m_s = velocity_m_s
    inputs.foot_projected_gravity = gravity
    inputs.foot_force_n = force_n
    inputs.corner_ground_height_m = corner_ground_m
    inputs.corner_clearance_m = corner_clearance_m
    inputs.foot_clearance_m = clearance_m
    inputs.air_time_s = compute_air_time_s(state, robot, env_index)
    inputs.last_air_time_s = state.air_time_s[env_index]
    inputs.contact_time_s = compute_contact_time_s(state, robot, env_index)
    inputs.airborne_foot_count = airborne_count
    return inputs


@wp.func
def _gather_inputs(
    state: EnvState, robot: RobotState, terrain: TerrainData, motors: Motors, rewards: RewardData, env_index: int
) -> RewardInputs:
    pose = robot.root_pose[env_index]
    inputs = RewardInputs()
    inputs.settings = rewards.settings
    inputs.terrain = terrain
    inputs.env_index = env_index
    inputs.is_on_course = not is_on_open_ground(state, env_index)
    inputs.is_ground_level = _is_ground_level(terrain, env_index, pose)
    inputs.root_pose = pose
    inputs.linear_velocity_m_s = robot.linear_velocity_m_s[env_index]
    inputs.angular_velocity_rad_s = robot.angular_velocity_rad_s[env_index]
    inputs.projected_gravity = project_gravity(pose)
    inputs = _add_tracking_inputs(inputs, state, robot, env_index)
    inputs = _add_joint_inputs(inputs, state, robot, motors, env_index)
    return _add_foot_inputs(inputs, state, robot, rewards.sole_corners_m, env_index)


def _compose_terms(functions: Sequence[wp.Function], first_index: int = 0) -> wp.Function:
    """Return a Warp function (inputs, terms) -> terms that stores each function's value, from `first_index` on.

    A loop over `wp.static(functions[index])` would be shorter, but Warp 1.10 leaves such functions out of its kernel
    cache key, so an edited term would not be recompiled. Halving keeps the recursion of Warp's code generator shallow.
    """
    if len(functions) == 1:
        (compute_term,) = functions

        @wp.func
        def evaluate_term(inputs: RewardInputs, terms: TermVector) -> TermVector:
            terms[first_index] = compute_term(inputs)
            return terms

        return evaluate_term

    middle = len(functions) // 2
    evaluate_first = _compose_terms(functions[:middle], first_index)
    evaluate_second = _compose_terms(functions[middle:], first_index + middle)

    @wp.func
    def evaluate_halves(inputs: RewardInputs, terms: TermVector) -> TermVector:
        return evaluate_second(inputs, evaluate_first(inputs, terms))

    return evaluate_halves


_evaluate_terms = _compose_terms([term.function for term in REWARD_TERMS.values()])


@wp.kernel
def compute_rewards(
    state: EnvState, robot: RobotState, terrain: TerrainData, motors: Motors, rewards: RewardData
) -> None:
    """Set `rewards.terms` and `state.reward` for one control step.

    The weighted sum is clipped at zero, so that ending an episode early never increases its return. Terms with
    `is_added_after_clip` are added afterwards.
    """
    env_index = wp.tid()
    terms = _evaluate_terms(_gather_inputs(state, robot, terrain, motors, rewards, env_index), TermVector())
    weights = rewards.weights[0]
    unclipped = wp.dot(terms, wp.cw_mul(weights, _IS_ADDED_AFTER_CLIP))
    rewards.terms[env_index] = terms
    state.reward[env_index] = (wp.max(wp.dot(terms, weights) - unclipped, 0.0) + unclipped) * CONTROL_PERIOD_S
