"""Generates the courses, and assigns a terrain and a depth-noise profile to each environment."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Sequence, get_args

import numpy as np

from cap_sim.depth_noise.profiles import CorruptionRange, Profile
from cap_sim.terrains import TERRAINS, TerrainName, TerrainSpec
from cap_sim.terrains.courses import EVALUATION_DIFFICULTY, Course, CourseOptions, make_course
from cap_training.envs.config import CurriculumConfig

TERRAIN_NAMES: tuple[TerrainName, ...] = tuple(TERRAINS)
PROFILE_NAMES: tuple[Profile, ...] = get_args(Profile)
TERRAIN_LEVEL_COUNT = 10

_FULL_HEIGHT_DIFFICULTY = 0.4
_FULL_GAP_COSINE = math.cos(math.radians(26))
"""Gaps at larger angles are narrowed, because the path across them grows by 1 / cos(angle)."""
_MAIN_STREAM_TERRAIN_COUNT = 6
"""The first terrains sample their courses from the run's main random stream. Later terrains and all course options use
a second stream, so that registering a terrain changes no course of a saved run."""
_TRAINING_STREAM, _EVALUATION_STREAM = range(2)
"""Separate random streams, so that no seed trains on a course that is used for evaluation."""


@dataclass(frozen=True)
class EnvAssignment:
    """The courses of a set of environments, and what each environment starts with. Arrays are [num_envs]."""

    courses: Sequence[Course]
    variant_count: int
    """If positive, the curricula run and `courses` is ordered by terrain, level and variant. If 0, environment k keeps
    course k."""
    terrain_index: np.ndarray
    """Index into `TERRAIN_NAMES`."""
    profile_index: np.ndarray
    """Index into `PROFILE_NAMES`."""
    noise_level: np.ndarray
    seed: int
    """Seed of all remaining randomness."""


def make_training_assignment(config: CurriculumConfig, num_envs: int, seed: int, rank: int = 0) -> EnvAssignment:
    """Return the assignment of one training process. Environments start at the lowest terrain and noise levels."""
    rng = np.random.default_rng([_TRAINING_STREAM, seed, rank])
    second_rng = np.random.default_rng([_TRAINING_STREAM, seed, rank, 1])
    courses = []
    for index, spec in enumerate(TERRAINS.values()):
        course_rng = rng if index < _MAIN_STREAM_TERRAIN_COUNT else second_rng
        for level in np.repeat(np.arange(TERRAIN_LEVEL_COUNT), config.variant_count):
            difficulty = config.max_difficulty * (level + course_rng.uniform()) / TERRAIN_LEVEL_COUNT
            height_scale = float(np.interp(difficulty, (0, _FULL_HEIGHT_DIFFICULTY), (config.initial_height_scale, 1)))
            options = _sample_course_options(config, spec, second_rng)
            if spec.has_pit:
                difficulty *= min(1.0, math.cos(options.angle_rad) / _FULL_GAP_COSINE) ** 1.5
            courses.append(make_course(spec.name, difficulty, course_rng, height_scale, options))
    terrain_index = _sample_by_weight(list(config.terrains.to_dict().values()), num_envs, rng)
    profile_index = _sample_by_weight(config.profile_weights, num_envs, rng)
    needs_vision = np.array([spec.needs_vision for spec in TERRAINS.values()])[terrain_index]
    profile_index[needs_vision & (profile_index == PROFILE_NAMES.index("severe"))] = PROFILE_NAMES.index("degraded")
    noise_level = np.zeros(num_envs, int)
    return EnvAssignment(
        courses, config.variant_count, terrain_index, profile_index, noise_level, seed=int(rng.integers(2**62))
    )


def make_evaluation_assignment(
    corruption: CorruptionRange, terrains: Sequence[TerrainName], trial_count: int, seed: int
) -> EnvAssignment:
    """Return one environment and one course for each trial, split equally among `terrains`.

    The randomized robots depend only on `seed`, so all evaluation conditions of a seed use the same ones.
    """
    course_rng = np.random.default_rng([_EVALUATION_STREAM, seed])
    noise_rng = np.random.default_rng([_EVALUATION_STREAM, seed, 1])
    names = [terrains[trial % len(terrains)] for trial in range(trial_count)]
    return EnvAssignment(
        seed=int(course_rng.integers(2**62)),
        courses=[make_course(name, course_rng.uniform(*EVALUATION_DIFFICULTY), course_rng) for name in names],
        variant_count=0,
        terrain_index=np.array([TERRAIN_NAMES.index(name) for name in names]),
        profile_index=np.full(trial_count, PROFILE_NAMES.index(corruption.profile)),
        noise_level=noise_rng.integers(corruption.min_level, corruption.max_level + 1, trial_count),
    )


def _sample_course_options(config: CurriculumConfig, spec: TerrainSpec, rng: np.random.Generator) -> CourseOptions:
    """Sample the options of one course. Open ground gets no walls or crates, since robots walk anywhere on it."""
    max_angle_rad = math.radians(config.max_angle_deg)
    angle_rad = rng.uniform(-max_angle_rad, max_angle_rad) * (rng.uniform() < config.angled_probability)
    clutter = rng.uniform() < config.clutter_probability
    corridor, dead_end = (
        probability > 0 and rng.uniform() < probability
        for probability in (config.corridor_probability, config.dead_end_probability)
    )
    return CourseOptions(angle_rad) if spec.is_open_ground else CourseOptions(angle_rad, clutter, corridor, dead_end)


def _sample_by_weight(weights: Sequence[float], count: int, rng: np.random.Generator) -> np.ndarray:
    """Return [count] indices into `weights` in random order, each occurring in proportion to its weight."""
    bounds = np.cumsum(weights) / np.sum(weights)
    return rng.permutation(np.searchsorted(bounds, (np.arange(count) + 0.5) / count))
