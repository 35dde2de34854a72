"""The per-environment state of the task, and the accessors that its kernels share."""

# mypy: disable-error-code="valid-type"

from enum import IntEnum

import warp as wp

from cap_sim.terrains import TERRAINS
from cap_training.envs.assignment import EnvAssignment
from cap_training.envs.kernel_math import FootVectors, LegVector, compute_heading_rad
from cap_training.structs import get_field_types

wp.set_module_options({"enable_backward": False})

_TerrainFlags = wp.types.vector(len(TERRAINS), wp.float32)
_IS_OPEN_GROUND = wp.constant(_TerrainFlags(*(float(spec.is_open_ground) for spec in TERRAINS.values())))


class RandomStream(IntEnum):
    """The independent random streams of an environment."""

    RESET = 0
    COURSE = 1
    COMMAND = 2
    DISTURBANCE = 3
    SENSORS = 4
    CAMERA = 5


_STREAM_COUNT = len(RandomStream)


@wp.struct
class EnvState:
    """The state of the task. Every array is [num_envs], and is saved in checkpoints."""

    terrain_index: wp.array(dtype=int)
    profile_index: wp.array(dtype=int)
    terrain_level: wp.array(dtype=int)
    noise_level: wp.array(dtype=int)
    success_rate: wp.array(dtype=float)
    """Exponential moving average over episodes, which drives the noise curriculum."""

    seed: wp.array(dtype=int)
    """Seed of the episode. All of its random numbers derive from this and `episode_step`."""
    noise_seed: wp.array(dtype=int)
    """Seed of the episode's depth corruption."""
    randomization_index: wp.array(dtype=int)
    """Index of the randomized motor, gyro and camera parameters that the episode uses."""
    episode_step: wp.array(dtype=int)
    """Control steps since the last reset."""
    termination_reason: wp.array(dtype=int)
    """The `TerminationReason` of the last step."""
    needs_physics_write: wp.array(dtype=wp.bool)
    """Whether a reset or a push changed the robot's state in this step."""
    steps_until_push: wp.array(dtype=int)

    command_m_s: wp.array(dtype=wp.vec2)
    """Commanded velocity along and across the target heading."""
    target_heading_rad: wp.array(dtype=float)
    turn_rate_rad_s: wp.array(dtype=float)
    """Rate of change of the target heading."""
    speed_ratio: wp.array(dtype=float)
    """Ratio of the actual to the commanded speed, low-pass filtered over about a second."""
    drift_m: wp.array(dtype=wp.vec2)
    """Leaky integral of the velocity error, along and across the target heading."""

    action: wp.array(dtype=LegVector)
    last_action: wp.array(dtype=LegVector)
    second_last_action: wp.array(dtype=LegVector)
    last_joint_velocity_rad_s: wp.array(dtype=LegVector)
    air_time_s: wp.array(dtype=wp.vec2)
    """Time for which each foot has been in the air; 0 while in contact."""
    contact_time_s: wp.array(dtype=wp.vec2)
    """Time for which each foot has been in contact; 0 while in the air."""
    last_foot_position_m: wp.array(dtype=FootVectors)
    """World-frame position of each foot at the last step."""
    reward: wp.array(dtype=float)


def make_env_state(assignment: EnvAssignment) -> EnvState:
    """Return a state with the terrains, profiles and noise levels of `assignment`, and zeros elsewhere."""
    state = EnvState()
    for name, array_type in get_field_types(EnvState).items():
        setattr(state, name, wp.zeros(len(assignment.terrain_index), dtype=array_type.dtype))
    state.terrain_index.assign(assignment.terrain_index.astype("i4"))
    state.profile_index.assign(assignment.profile_index.astype("i4"))
    state.noise_level.assign(assignment.noise_level.astype("i4"))
    return state


@wp.func
def make_rng(state: EnvState, env_index: int, stream: int) -> wp.uint32:
    """Return the random generator of a `RandomStream` for the environment's current episode and step."""
    return wp.rand_init(state.seed[env_index], state.episode_step[env_index] * _STREAM_COUNT + stream)


@wp.func
def is_on_open_ground(state: EnvState, env_index: int) -> bool:
    """Return whether the environment's terrain has no goal and no center line, and takes commands in any direction."""
    return _IS_OPEN_GROUND[state.terrain_index[env_index]] != 0.0


@wp.func
def compute_heading_error_rad(state: EnvState, env_index: int, pose: wp.transform) -> float:
    """Return the target heading minus the heading of `pose`, wrapped to ±π."""
    error_rad = state.target_heading_rad[env_index] - compute_heading_rad(pose)
    return wp.atan2(wp.sin(error_rad), wp.cos(error_rad))
