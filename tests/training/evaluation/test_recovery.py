import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_sim.terrains.courses import GOAL_X_M, make_stair_to_plane_course
from cap_training.evaluation.recovery import FootTrajectory, analyze_recovery

COURSE = make_stair_to_plane_course(1.0, np.random.default_rng(0))
ANKLE_HEIGHT_M = 0.035
STAIR_SWINGS = [(0.23, 0.1), (0.46, 0.1), (0.69, 0.1), (0.92, 0.1)]


def make_trajectory(swings):
    """Build a trajectory with alternating feet from (landing height, clearance) pairs, in meters."""
    heights_m = [ANKLE_HEIGHT_M, ANKLE_HEIGHT_M]
    samples = [(list(heights_m), [False, False])]
    for swing_index, (landing_height_m, clearance_m) in enumerate(swings):
        swing_foot = swing_index % 2
        for lift_m in (0.01, 0.02, clearance_m, 0.02, 0, 0):
            heights_m[swing_foot] = ANKLE_HEIGHT_M + landing_height_m + lift_m
            samples.append((list(heights_m), [lift_m > 0 and foot == swing_foot for foot in range(2)]))
    z_m, is_airborne = map(np.array, zip(*samples))
    return FootTrajectory(COURSE, z_m[..., None] * [0, 0, 1], is_airborne)


@given(st.floats(0, 1), st.integers(0, 1000))
def test_course_has_four_risers_then_plane(difficulty, seed):
    course = make_stair_to_plane_course(difficulty, np.random.default_rng(seed))
    heights_m = np.array([course.get_height_m(x_m, 0) for x_m in np.arange(0, GOAL_X_M + 1, 0.1)])
    rises_m = np.diff(heights_m)
    assert rises_m[np.abs(rises_m) > 1e-6] == pytest.approx([0.05 + 0.18 * difficulty] * 4)
    assert np.ptp(heights_m[40:]) < 1e-9


@pytest.mark.parametrize(
    ("first_clearances_m", "expected_count"),
    [([0.1, 0.1, 0.1], 0), ([0.3, 0.14, 0.1], 1), ([0.3, 0.16, 0.1], 2), ([0.3, 0.1, 0.3], 1)],
)
def test_counts_consecutive_high_steps_on_plane(first_clearances_m, expected_count):
    plane_swings = [(0.92, clearance_m) for clearance_m in first_clearances_m + [0.1] * 7]
    recovery = analyze_recovery(make_trajectory(STAIR_SWINGS + plane_swings))
    assert recovery.clearances_m[:3] == pytest.approx(first_clearances_m)
    assert (recovery.steady_clearance_m, recovery.extra_step_count) == (pytest.approx(0.1), expected_count)


@pytest.mark.parametrize("swings", [STAIR_SWINGS[:3] + [(0.69, 0.1)] * 12, STAIR_SWINGS + [(0.92, 0.1)] * 9])
def test_skips_trial_with_too_few_swings_on_plane(swings):
    assert analyze_recovery(make_trajectory(swings)) is None
