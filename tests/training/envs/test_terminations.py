import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_core.termination import TerminationReason
from cap_sim import trial
from cap_training.presets import EVALUATION_TASK
from training_rig import make_env, make_seeded_course, place_robots, write_arrays

MIXED_COURSE = make_seeded_course("mixed", seed=2)


@pytest.fixture(scope="module")
def evaluation_env():
    return make_env([MIXED_COURSE], EVALUATION_TASK)


def check_termination(env, step=0):
    write_arrays(env.state, episode_step=step)
    env.check_termination()
    return TerminationReason(env.termination_reason.item())


def make_grid_strategy(low, high):
    """Return a strategy of values 0.01 apart, offset so that none lies on a threshold."""
    return st.integers(round(100 * low), round(100 * high)).map(lambda value: value / 100 + 0.003)


@given(
    position_m=st.tuples(make_grid_strategy(0, 11), make_grid_strategy(-0.9, 0.9), make_grid_strategy(0.2, 2)),
    angles_rad=st.tuples(make_grid_strategy(-1.2, 1.2), make_grid_strategy(-1.2, 1.2), make_grid_strategy(-3, 3)),
    step=st.sampled_from([0, 998, 999]),
)
def test_evaluation_termination_matches_cap_sim(evaluation_env, position_m, angles_rad, step):
    place_robots(evaluation_env, position_m, angles_rad)
    quat_wxyz = np.roll(evaluation_env.robot_state.root_pose.numpy()[0, 3:], 1)
    expected = trial.check_termination(MIXED_COURSE, position_m, quat_wxyz, (step + 1) / 50)
    assert check_termination(evaluation_env, step) == expected


def test_only_training_terminates_on_stall_and_pit(evaluation_env):
    for env, expected in (
        (make_env([MIXED_COURSE]), [TerminationReason.STALL, TerminationReason.FALL]),
        (evaluation_env, [TerminationReason.NONE] * 2),
    ):
        place_robots(env, (0, 0, 0.8))
        write_arrays(env.state, speed_ratio=0.1)
        stalled_reason = check_termination(env)
        place_robots(env, (0, 0, 0.5))
        assert [stalled_reason, check_termination(env)] == expected


def test_open_ground_has_no_goal_or_lateral_limit():
    env = make_env([make_seeded_course("flat")])
    place_robots(env, (12, 5, 0.8))
    assert check_termination(env) == TerminationReason.NONE
    assert check_termination(env, 999) == TerminationReason.TIMEOUT


@pytest.mark.parametrize(
    ("position_m", "speed_ratio", "expected_reason", "expected_reward"),
    [
        ((0, 0, 0.2), 1, TerminationReason.FALL, -14.95),
        ((0, 0, 0.8), 0.1, TerminationReason.STALL, -14.95),
        ((0, 1, 0.8), 1, TerminationReason.OFF_COURSE, -14.95),
        ((15, 0, 0.8), 1, TerminationReason.SUCCESS, 0.05),
    ],
)
def test_only_failures_are_penalized(position_m, speed_ratio, expected_reason, expected_reward):
    env = make_env([MIXED_COURSE])
    place_robots(env, position_m)
    write_arrays(env.state, speed_ratio=speed_ratio, reward=0.05)
    assert check_termination(env) == expected_reason
    assert env.reward.item() == pytest.approx(expected_reward)
