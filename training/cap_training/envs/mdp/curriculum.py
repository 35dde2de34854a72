"""The terrain curriculum, and the depth-noise curriculum of the paper's Eq. 7. Both update when an episode ends."""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_core.termination import TerminationReason
from cap_sim.depth_noise.profiles import MAX_LEVEL
from cap_training.envs.assignment import TERRAIN_LEVEL_COUNT, TERRAIN_NAMES
from cap_training.envs.config import CurriculumConfig
from cap_training.envs.mdp.terminations import TRAINING_REASONS
from cap_training.envs.state import EnvState, RandomStream, is_on_open_ground, make_rng
from cap_training.physics.interface import RobotState
from cap_training.physics.terrain import TerrainData
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})

_SUCCESS_RATE_SMOOTHING = 0.3
_DEMOTION_X_M, _PROMOTION_X_M = 4.5, 7.0
_FIRST_STRICT_LEVEL = 7
"""From this level on, promotion requires reaching the goal."""


@wp.struct
class Curriculum:
    """The settings of the curricula, and the termination counts."""

    variant_count: int
    noise_thresholds: wp.vec2
    termination_counts: wp.array2d(dtype=int)
    """[terrain_index, reason] number of finished episodes. A timeout on open ground counts as a success."""


def make_curriculum(config: CurriculumConfig, variant_count: int) -> Curriculum:
    """Return a curriculum whose counts are zero."""
    return make_struct(
        Curriculum,
        variant_count=variant_count,
        noise_thresholds=config.noise_thresholds,
        termination_counts=wp.zeros((len(TERRAIN_NAMES), len(TRAINING_REASONS)), dtype=int),
    )


@wp.kernel
def update_curriculum(state: EnvState, robot: RobotState, curriculum: Curriculum) -> None:
    """Count each terminated episode, and update its environment's terrain level and noise level.

    A divergence is a failure of the simulator, not of the policy, so it changes neither level.
    """
    env_index = wp.tid()
    reason = state.termination_reason[env_index]
    if reason == TerminationReason.NONE:
        return
    if is_on_open_ground(state, env_index) and reason == TerminationReason.TIMEOUT:
        reason = int(TerminationReason.SUCCESS)
    wp.atomic_add(curriculum.termination_counts, state.terrain_index[env_index], reason, 1)
    if reason == TerminationReason.DIVERGED:
        return

    is_success = reason == TerminationReason.SUCCESS
    level = state.terrain_level[env_index]
    x_m = robot.root_pose[env_index][0]
    if is_success or (x_m > _PROMOTION_X_M and level < _FIRST_STRICT_LEVEL):
        level += 1
    elif x_m < _DEMOTION_X_M:
        level -= 1
    if level == TERRAIN_LEVEL_COUNT:  # Usually stay in the top two levels, and sometimes revisit a lower one.
        rng = make_rng(state, env_index, RandomStream.COURSE)
        level = wp.where(
            wp.randf(rng) < 0.8,
            wp.randi(rng, TERRAIN_LEVEL_COUNT - 2, TERRAIN_LEVEL_COUNT),
            wp.randi(rng, 2, TERRAIN_LEVEL_COUNT - 2),
        )
    state.terrain_level[env_index] = wp.max(level, 0)

    success_rate = wp.lerp(state.success_rate[env_index], wp.where(is_success, 1.0, 0.0), _SUCCESS_RATE_SMOOTHING)
    thresholds = curriculum.noise_thresholds
    level_change = wp.where(success_rate >= thresholds[1], 1, wp.where(success_rate <= thresholds[0], -1, 0))
    state.success_rate[env_index] = success_rate
    state.noise_level[env_index] = wp.clamp(state.noise_level[env_index] + level_change, 0, MAX_LEVEL)


@wp.kernel
def sample_courses(state: EnvState, terrain: TerrainData, curriculum: Curriculum) -> None:
    """Give each environment that was just reset a random course of its terrain and level."""
    env_index = wp.tid()
    if state.episode_step[env_index] == 0:
        rng = make_rng(state, env_index, RandomStream.COURSE)
        group = state.terrain_index[env_index] * TERRAIN_LEVEL_COUNT + state.terrain_level[env_index]
        terrain.course_index[env_index] = group * curriculum.variant_count + wp.randi(rng, 0, curriculum.variant_count)
