import numpy as np
import pytest
import warp as wp

from cap_core.termination import TerminationReason
from cap_training.envs.assignment import TERRAIN_NAMES, make_training_assignment
from cap_training.envs.config import CurriculumConfig
from cap_training.envs.env import Env
from cap_training.envs.mdp.curriculum import update_curriculum
from cap_training.physics.mujoco_warp.backend import MujocoWarpPhysics
from training_rig import NOMINAL_TASK, write_arrays

ASSIGNMENT = make_training_assignment(CurriculumConfig(variant_count=2), 200, seed=0)


@pytest.fixture(scope="module")
def env():
    return Env(NOMINAL_TASK, ASSIGNMENT, MujocoWarpPhysics)


def terminate_episodes(env, reason, x_m=1.0, terrain="stair", **state):
    write_arrays(env.state, termination_reason=reason, terrain_index=TERRAIN_NAMES.index(terrain), **state)
    env.robot_state.root_pose.numpy()[:, 0] = x_m
    wp.launch(update_curriculum, env.num_envs, [env.state, env.robot_state, env.curriculum])


@pytest.mark.parametrize(
    ("reason", "success_rate", "level", "expected_rate", "expected_level"),
    [
        (TerminationReason.SUCCESS, 0.5, 4, 0.65, 5),
        (TerminationReason.SUCCESS, 0.4, 4, 0.58, 4),
        (TerminationReason.FALL, 0.9, 4, 0.63, 5),
        (TerminationReason.FALL, 0.5, 4, 0.35, 4),
        (TerminationReason.TIMEOUT, 0.4, 4, 0.28, 3),
        (TerminationReason.SUCCESS, 1.0, 10, 1.0, 10),
        (TerminationReason.STALL, 0.0, 0, 0.0, 0),
        (TerminationReason.DIVERGED, 0.1, 4, 0.1, 4),
        (TerminationReason.NONE, 0.9, 4, 0.9, 4),
    ],
)
def test_noise_level_follows_equation_7(env, reason, success_rate, level, expected_rate, expected_level):
    terminate_episodes(env, reason, success_rate=success_rate, noise_level=level)
    assert (env.state.success_rate.numpy()[0], env.noise_level[0]) == pytest.approx((expected_rate, expected_level))


@pytest.mark.parametrize(
    ("reason", "x_m", "level", "expected_level"),
    [
        (TerminationReason.SUCCESS, 9.5, 7, 8),
        (TerminationReason.FALL, 7.5, 3, 4),
        (TerminationReason.FALL, 7.5, 7, 7),
        (TerminationReason.FALL, 5.0, 3, 3),
        (TerminationReason.STALL, 4.0, 3, 2),
        (TerminationReason.FALL, 1.0, 0, 0),
        (TerminationReason.DIVERGED, 1.0, 3, 3),
    ],
)
def test_terrain_level_follows_distance(env, reason, x_m, level, expected_level):
    terminate_episodes(env, reason, x_m, terrain_level=level)
    assert set(env.terrain_level.tolist()) == {expected_level}


def test_promotion_from_top_level_resamples_level(env):
    terminate_episodes(env, TerminationReason.SUCCESS, terrain_level=9)
    assert set(env.terrain_level.tolist()) == set(range(2, 10))
    assert (env.terrain_level >= 8).float().mean() == pytest.approx(0.8, abs=0.08)


def test_timeout_on_open_ground_counts_as_success(env):
    write_arrays(env.curriculum, termination_counts=0)
    terminate_episodes(env, TerminationReason.TIMEOUT, terrain="flat")
    terminate_episodes(env, TerminationReason.TIMEOUT, terrain="gap")
    counts = env.curriculum.termination_counts.numpy()
    assert counts.shape == (len(TERRAIN_NAMES), 7)
    actual = [(TERRAIN_NAMES[terrain], TerminationReason(reason)) for terrain, reason in np.argwhere(counts == 200)]
    assert actual == [("gap", TerminationReason.TIMEOUT), ("flat", TerminationReason.SUCCESS)]


def test_reset_samples_course_of_terrain_and_level(env):
    levels = np.arange(200) % 10
    write_arrays(env.state, terrain_index=ASSIGNMENT.terrain_index, terrain_level=levels)
    env.reset()
    courses = [ASSIGNMENT.courses[index] for index in env.terrain.course_index.numpy()]
    assert [course.terrain for course in courses] == [TERRAIN_NAMES[index] for index in ASSIGNMENT.terrain_index]
    assert [int(course.difficulty / 1.04 * 10) for course in courses] == levels.tolist()
    assert set(env.terrain.course_index.numpy() % 2) == {0, 1}
