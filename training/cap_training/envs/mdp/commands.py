"""Velocity commands: straight ahead on courses, and in any direction on open ground."""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_training.envs.config import CommandConfig
from cap_training.envs.kernel_math import compute_heading_rad
from cap_training.envs.specs import CONTROL, MAX_YAW_RATE_RAD_S
from cap_training.envs.state import EnvState, RandomStream, compute_heading_error_rad, is_on_open_ground, make_rng
from cap_training.physics.interface import RobotState
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})

_FLAT_RESAMPLE_PERIOD_STEPS = round(5.0 / CONTROL_PERIOD_S)
_FLAT_STOP_PROBABILITY = 0.25
_MAX_HEADING_CHANGE_RAD = 1.0
_MAX_HEADING_LEAD_RAD = MAX_YAW_RATE_RAD_S / CONTROL.heading_gain
"""The heading error that saturates the yaw rate command. The deployed controller has the same limit."""
_MIN_SPEED_M_S = 0.15
"""A slower command becomes a stop: the tracking reward is relative to the commanded speed, so noise would dominate."""
_INITIAL_STOP_PROBABILITY = 0.08
_RESUME_PROBABILITY = CONTROL_PERIOD_S / 1.4
"""Per step, so that a stop on a course lasts 1.4 s on average."""


@wp.struct
class CommandSettings:
    """The fields of `CommandConfig`, for kernels."""

    course_speed_m_s: wp.vec2
    course_slow_probability: float
    course_stops: wp.bool
    course_stop_period_s: float
    flat_vx_m_s: wp.vec2
    flat_vy_m_s: float
    flat_single_axis_probability: float
    flat_turn_probability: float


def make_command_settings(config: CommandConfig) -> CommandSettings:
    """Convert `config` to a struct."""
    return make_struct(CommandSettings, **vars(config))


@wp.func
def _set_command(state: EnvState, env_index: int, command_m_s: wp.vec2, target_heading_rad: float) -> None:
    state.command_m_s[env_index] = command_m_s
    state.target_heading_rad[env_index] = target_heading_rad
    state.speed_ratio[env_index] = 1.0
    state.turn_rate_rad_s[env_index] = 0.0


@wp.func
def _make_single_axis_command(settings: CommandSettings, selector: float, speed_fraction: float) -> wp.vec2:
    """Return a purely backward (`selector` < 0.5), left (< 0.75) or right command, in m/s.

    Uniform sampling almost never produces these commands, but operators often give them.
    """
    lateral_m_s = wp.where(selector < 0.75, settings.flat_vy_m_s, -settings.flat_vy_m_s)
    return speed_fraction * wp.where(selector < 0.5, wp.vec2(settings.flat_vx_m_s[0], 0.0), wp.vec2(0.0, lateral_m_s))


@wp.kernel
def resample_commands(state: EnvState, robot: RobotState, settings: CommandSettings) -> None:
    """Sample a new command where one is due, and advance the target heading of continuous turns."""
    env_index = wp.tid()
    rng = make_rng(state, env_index, RandomStream.COMMAND)
    step = state.episode_step[env_index]
    stop_sample = wp.randf(rng)
    pose = robot.root_pose[env_index]
    if is_on_open_ground(state, env_index):
        if step % _FLAT_RESAMPLE_PERIOD_STEPS == 0:
            lateral_m_s = wp.where(wp.randf(rng) < 0.5, 0.0, settings.flat_vy_m_s * wp.randf(rng, -1.0, 1.0))
            command_m_s = wp.vec2(wp.randf(rng, settings.flat_vx_m_s[0], settings.flat_vx_m_s[1]), lateral_m_s)
            if wp.randf(rng) < settings.flat_single_axis_probability:
                command_m_s = _make_single_axis_command(settings, wp.randf(rng), wp.randf(rng, 0.5, 1.0))
            if stop_sample < _FLAT_STOP_PROBABILITY or wp.length(command_m_s) < _MIN_SPEED_M_S:
                command_m_s = wp.vec2()
            heading_change_rad = _MAX_HEADING_CHANGE_RAD * wp.randf(rng, -1.0, 1.0)
            _set_command(state, env_index, command_m_s, compute_heading_rad(pose) + heading_change_rad)
            if wp.randf(rng) < settings.flat_turn_probability:
                state.target_heading_rad[env_index] = compute_heading_rad(pose)
                state.turn_rate_rad_s[env_index] = MAX_YAW_RATE_RAD_S * wp.randf(rng, -1.0, 1.0)
        turn_rate_rad_s = state.turn_rate_rad_s[env_index]
        if turn_rate_rad_s != 0.0:
            lead_rad = compute_heading_error_rad(state, env_index, pose) + turn_rate_rad_s * CONTROL_PERIOD_S
            lead_rad = wp.clamp(lead_rad, -_MAX_HEADING_LEAD_RAD, _MAX_HEADING_LEAD_RAD)
            state.target_heading_rad[env_index] = compute_heading_rad(pose) + lead_rad
        return

    is_stopped = step > 0 and state.command_m_s[env_index][0] == 0.0
    stop_probability = wp.where(step == 0, _INITIAL_STOP_PROBABILITY, CONTROL_PERIOD_S / settings.course_stop_period_s)
    if settings.course_stops and not is_stopped and stop_sample < stop_probability:
        _set_command(state, env_index, wp.vec2(), 0.0)
    elif step == 0 or (is_stopped and stop_sample < _RESUME_PROBABILITY):
        speed_m_s = wp.randf(rng, settings.course_speed_m_s[0], settings.course_speed_m_s[1])
        speed_m_s *= wp.where(wp.randf(rng) < settings.course_slow_probability, 0.5, 1.0)
        _set_command(state, env_index, wp.vec2(speed_m_s, 0.0), 0.0)
