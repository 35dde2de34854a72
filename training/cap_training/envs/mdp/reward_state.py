"""The state that reward terms carry between steps: timers, filters and last values.

The `compute_*` functions are pure. `update_reward_state` runs after the rewards, and is the only writer.
"""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_training.envs.kernel_math import FootVectors, LegVector, compute_heading_rad, rotate_by_yaw
from cap_training.envs.mdp.reward_inputs import CONTACT_THRESHOLD_N
from cap_training.envs.state import EnvState, is_on_open_ground
from cap_training.physics.interface import RobotState
from cap_training.physics.robot import FIRST_FOOT_LINK

wp.set_module_options({"enable_backward": False})

_DRIFT_TIME_CONSTANTS_S = wp.constant(wp.vec2(1.0, 3.0))
"""Along and across the target heading."""
_MAX_DRIFT_M = 0.5
_SPEED_RATIO_SMOOTHING = CONTROL_PERIOD_S / 1.2


@wp.func
def has_stop_command(state: EnvState, env_index: int) -> bool:
    """Return whether the commanded velocity is zero. The robot may still be commanded to turn."""
    return wp.length_sq(state.command_m_s[env_index]) == 0.0


@wp.func
def _compute_command_yaw_rad(state: EnvState, robot: RobotState, env_index: int) -> float:
    """Return the yaw of the frame that the command is in.

    That is the target heading, except in a continuous turn: the target then leads by up to 1 rad, so it is the robot's.
    """
    heading_rad = compute_heading_rad(robot.root_pose[env_index])
    return wp.where(state.turn_rate_rad_s[env_index] == 0.0, state.target_heading_rad[env_index], heading_rad)


@wp.func
def compute_speed_along_command_m_s(state: EnvState, robot: RobotState, env_index: int) -> float:
    """Return the component of the pelvis velocity in the commanded direction, or 0 under a stop command."""
    command_m_s = state.command_m_s[env_index]
    world_command_m_s = rotate_by_yaw(_compute_command_yaw_rad(state, robot, env_index), command_m_s[0], command_m_s[1])
    return wp.dot(robot.linear_velocity_m_s[env_index], world_command_m_s / (wp.length(command_m_s) + 1.0e-6))


@wp.func
def compute_drift_m(state: EnvState, robot: RobotState, env_index: int) -> wp.vec2:
    """Return `state.drift_m` after this step.

    On a course, the forward error counts only under a stop command, because obstacles require changes of speed.
    """
    world_velocity_m_s = robot.linear_velocity_m_s[env_index]
    command_m_s = state.command_m_s[env_index]
    yaw_rad = _compute_command_yaw_rad(state, robot, env_index)
    velocity_m_s = rotate_by_yaw(-yaw_rad, world_velocity_m_s[0], world_velocity_m_s[1])
    if not is_on_open_ground(state, env_index) and not has_stop_command(state, env_index):
        velocity_m_s[0] = command_m_s[0]
    drift_m = state.drift_m[env_index]
    for axis in range(2):
        rate_m_s = velocity_m_s[axis] - command_m_s[axis] - drift_m[axis] / _DRIFT_TIME_CONSTANTS_S[axis]
        drift_m[axis] = wp.clamp(drift_m[axis] + rate_m_s * CONTROL_PERIOD_S, -_MAX_DRIFT_M, _MAX_DRIFT_M)
    return drift_m


@wp.func
def is_foot_in_contact(robot: RobotState, env_index: int, foot: int) -> bool:
    """Return whether the vertical force on the left (0) or right (1) foot exceeds `CONTACT_THRESHOLD_N`."""
    return robot.contact_force_n[env_index, FIRST_FOOT_LINK + foot][2] > CONTACT_THRESHOLD_N


@wp.func
def compute_air_time_s(state: EnvState, robot: RobotState, env_index: int) -> wp.vec2:
    """Return `state.air_time_s` after this step."""
    time_s = state.air_time_s[env_index]
    for foot in range(2):
        time_s[foot] = wp.where(is_foot_in_contact(robot, env_index, foot), 0.0, time_s[foot] + CONTROL_PERIOD_S)
    return time_s


@wp.func
def compute_contact_time_s(state: EnvState, robot: RobotState, env_index: int) -> wp.vec2:
    """Return `state.contact_time_s` after this step."""
    time_s = state.contact_time_s[env_index]
    for foot in range(2):
        time_s[foot] = wp.where(is_foot_in_contact(robot, env_index, foot), time_s[foot] + CONTROL_PERIOD_S, 0.0)
    return time_s


@wp.kernel
def update_reward_state(state: EnvState, robot: RobotState) -> None:
    """Advance the speed ratio, the drift, the foot timers and the last values by one control step."""
    env_index = wp.tid()
    if not has_stop_command(state, env_index):
        ratio = compute_speed_along_command_m_s(state, robot, env_index) / wp.length(state.command_m_s[env_index])
        state.speed_ratio[env_index] = wp.lerp(state.speed_ratio[env_index], ratio, _SPEED_RATIO_SMOOTHING)
    state.drift_m[env_index] = compute_drift_m(state, robot, env_index)
    state.air_time_s[env_index] = compute_air_time_s(state, robot, env_index)
    state.contact_time_s[env_index] = compute_contact_time_s(state, robot, env_index)

    foot_position_m = FootVectors()
    for foot in range(2):
        foot_position_m[foot] = wp.transform_get_translation(robot.link_pose[env_index, FIRST_FOOT_LINK + foot])
    state.last_foot_position_m[env_index] = foot_position_m
    joint_velocity_rad_s = LegVector()
    for joint in range(NUM_LEG_MOTORS):
        joint_velocity_rad_s[joint] = robot.joint_velocity_rad_s[env_index, joint]
    state.last_joint_velocity_rad_s[env_index] = joint_velocity_rad_s
    state.second_last_action[env_index] = state.last_action[env_index]
    state.last_action[env_index] = state.action[env_index]
