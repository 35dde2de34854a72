"""The conditions that end an episode."""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.termination import TerminationReason
from cap_sim.terrains.courses import GOAL_X_M
from cap_sim.trial import MAX_ROLL_PITCH_RAD, MIN_PELVIS_HEIGHT_M, TRIAL_TIMEOUT_S
from cap_training.envs.config import TaskConfig
from cap_training.envs.kernel_math import project_gravity
from cap_training.envs.mdp.reward_manager import RewardData, TermVector
from cap_training.envs.state import EnvState, is_on_open_ground
from cap_training.physics.interface import RobotState
from cap_training.physics.robot import FIRST_FOOT_LINK
from cap_training.physics.terrain import TerrainData, get_path_height_m
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})

EPISODE_STEPS = round(TRIAL_TIMEOUT_S / CONTROL_PERIOD_S)
TRAINING_REASONS = tuple(reason for reason in TerminationReason if reason <= TerminationReason.DIVERGED)
"""The reasons that the trainer produces. Each value is also its column in the stored termination counts."""

_PIT_FOOT_HEIGHT_M = -0.2
_DIVERGENCE_SPEED_M_S, _DIVERGENCE_SPEED_RAD_S = 20.0, 200.0


@wp.struct
class TerminationSettings:
    """The termination thresholds of `EpisodeConfig`, and the penalty for a failure."""

    max_lateral_offset_m: float
    stall_speed_ratio: float
    pit_is_fall: wp.bool
    penalty: float


def make_termination_settings(config: TaskConfig) -> TerminationSettings:
    """Convert the termination settings of `config` to a struct."""
    return make_struct(
        TerminationSettings,
        max_lateral_offset_m=config.episode.max_lateral_offset_m,
        stall_speed_ratio=config.episode.stall_speed_ratio,
        pit_is_fall=config.episode.pit_is_fall,
        penalty=config.reward_parameters.termination_penalty,
    )


@wp.func
def _has_diverged(robot: RobotState, rewards: RewardData, env_index: int) -> bool:
    """NaN fails every comparison. The reward terms read the whole state, so they expose a NaN anywhere in it."""
    is_valid = wp.length(robot.linear_velocity_m_s[env_index]) < _DIVERGENCE_SPEED_M_S
    is_valid = is_valid and wp.isfinite(rewards.terms[env_index])
    is_valid = is_valid and wp.length(robot.angular_velocity_rad_s[env_index]) < _DIVERGENCE_SPEED_RAD_S
    is_valid = is_valid and wp.isfinite(wp.transform_get_translation(robot.root_pose[env_index]))
    for joint in range(robot.joint_position_rad.shape[1]):
        is_valid = is_valid and wp.abs(robot.joint_velocity_rad_s[env_index, joint]) < _DIVERGENCE_SPEED_RAD_S
    return not is_valid


@wp.func
def _has_fallen(robot: RobotState, terrain: TerrainData, settings: TerminationSettings, env_index: int) -> bool:
    pose = robot.root_pose[env_index]
    pelvis_m, gravity = wp.transform_get_translation(pose), project_gravity(pose)
    tilt_rad = wp.max(wp.abs(wp.atan2(-gravity[1], -gravity[2])), wp.abs(wp.asin(gravity[0])))
    lowest_foot_m = wp.min(
        robot.link_pose[env_index, FIRST_FOOT_LINK][2], robot.link_pose[env_index, FIRST_FOOT_LINK + 1][2]
    )
    is_too_low = pelvis_m[2] - get_path_height_m(terrain, env_index, pelvis_m) < MIN_PELVIS_HEIGHT_M
    return is_too_low or tilt_rad > MAX_ROLL_PITCH_RAD or (settings.pit_is_fall and lowest_foot_m < _PIT_FOOT_HEIGHT_M)


@wp.kernel
def check_termination(
    state: EnvState, robot: RobotState, terrain: TerrainData, rewards: RewardData, settings: TerminationSettings
) -> None:
    """Count the step, set `termination_reason` as `cap_sim.trial.check_termination` does, and penalize a failure.

    Open ground has no goal and no lateral limit. A diverged step has zero reward.
    """
    env_index = wp.tid()
    state.episode_step[env_index] = state.episode_step[env_index] + 1
    pose = robot.root_pose[env_index]
    is_on_course = not is_on_open_ground(state, env_index)
    reason = int(TerminationReason.NONE)
    if _has_diverged(robot, rewards, env_index):
        reason = int(TerminationReason.DIVERGED)
        state.reward[env_index] = 0.0
        rewards.terms[env_index] = TermVector()
    elif _has_fallen(robot, terrain, settings, env_index):
        reason = int(TerminationReason.FALL)
    elif is_on_course and wp.abs(pose[1]) > settings.max_lateral_offset_m:
        reason = int(TerminationReason.OFF_COURSE)
    elif is_on_course and pose[0] >= GOAL_X_M:
        reason = int(TerminationReason.SUCCESS)
    elif settings.stall_speed_ratio > 0.0 and state.speed_ratio[env_index] < settings.stall_speed_ratio:
        reason = int(TerminationReason.STALL)
    elif state.episode_step[env_index] >= EPISODE_STEPS:
        reason = int(TerminationReason.TIMEOUT)
    state.termination_reason[env_index] = reason
    if reason == TerminationReason.FALL or reason == TerminationReason.STALL or reason == TerminationReason.OFF_COURSE:
        state.reward[env_index] = state.reward[env_index] - settings.penalty
