import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_sim.terrains.courses import Box, CourseOptions, make_course


def make_seeded_course(terrain, difficulty=1.0, seed=0):
    return make_course(terrain, difficulty, np.random.default_rng(seed))


def get_x_spans(boxes):
    return np.array([(box.center_m[0] - box.half_size_m[0], box.center_m[0] + box.half_size_m[0]) for box in boxes])


@pytest.mark.parametrize(
    ("terrain", "difficulty", "rise_m"),
    [("stair", 0, 0.05), ("stair", 1, 0.23), ("platform", 0, 0.10), ("platform", 1, 0.45), ("hurdle", 1, 0.45)],
)
def test_step_heights_match_paper(terrain, difficulty, rise_m):
    course = make_seeded_course(terrain, difficulty)
    steps = np.diff([course.get_height_m(x_m, 0) for x_m in np.arange(0, 15, 0.04)])
    steps = steps[np.abs(steps) > 1e-9]
    assert len(steps) >= 4
    np.testing.assert_allclose(np.abs(steps), rise_m)


@pytest.mark.parametrize(("difficulty", "width_m", "half_corridor_m"), [(0, 0.10, 1.5), (1, 0.85, 0.9)])
def test_gap_and_corridor_widths_match_paper(difficulty, width_m, half_corridor_m):
    course = make_seeded_course("gap", difficulty)
    spans = get_x_spans(course.boxes[1:])
    np.testing.assert_allclose(spans[1:, 0] - spans[:-1, 1], width_m)
    assert [course.get_height_m(1, half_corridor_m + side) for side in (-0.01, 0.01)] == [0, -1]
    assert course.get_height_m(spans[0, 1] + 0.05, 0) == -1


@given(st.sampled_from(["stair", "platform", "gap", "hurdle", "mixed", "flat"]), st.floats(0, 1), st.integers(0, 999))
def test_course_is_deterministic_and_level_at_both_ends(terrain, difficulty, seed):
    course = make_seeded_course(terrain, difficulty, seed)
    assert course == make_seeded_course(terrain, difficulty, seed)
    assert [course.get_height_m(x_m, 0.5) for x_m in (-1, 1.79, 15.5)] == pytest.approx([0, 0, 0])
    assert len(course.boxes) <= 40


def test_mixed_uses_all_four_obstacles():
    heights = {
        round(make_seeded_course("mixed", 0.5, seed).get_height_m(x_m, 0), 3)
        for seed in range(12)
        for x_m in np.arange(2, 9, 0.1)
    }
    assert heights >= {-1, 0.14, 0.25, 0.275}


def test_top_height_of_yawed_and_pitched_boxes():
    rotated = Box((5, 0, 0), (2, 0.1, 0.3), (math.cos(math.pi / 8), 0, 0, math.sin(math.pi / 8)))
    assert (rotated.get_top_height_m(6, 1), rotated.get_top_height_m(6, -1)) == pytest.approx((0.3, -math.inf))
    ramp = Box((0, 0, 0), (2, 1, 0.1), (math.cos(math.pi / 8), 0, -math.sin(math.pi / 8), 0))
    assert ramp.get_top_height_m(1, 0) == pytest.approx(1 + 0.1 * math.sqrt(2))


def sample_heights(course, y_m=0.0, step_m=0.01):
    return np.array([course.get_height_m(x_m, y_m) for x_m in np.arange(0, 10, step_m)])


@pytest.mark.parametrize(("terrain", "rise_m"), [("ascent", 0.23), ("descent", -0.23)])
def test_long_flight_has_15_steps_before_goal(terrain, rise_m):
    treads_m = [2 * make_seeded_course(terrain, seed=seed).boxes[5].half_size_m[0] for seed in range(60)]
    assert (min(treads_m), max(treads_m)) == pytest.approx((0.25, 0.4), abs=0.01)
    steps_m = np.diff(sample_heights(make_seeded_course(terrain, seed=int(np.argmax(treads_m))), step_m=0.1)[:90])
    np.testing.assert_allclose(steps_m[np.abs(steps_m) > 1e-9], [rise_m] * 15)


def test_slopes_are_continuous_and_reach_18_degrees():
    gradients = np.diff(sample_heights(make_seeded_course("slope"))) / 0.01
    assert (gradients.min(), gradients.max()) == pytest.approx(np.tan(np.radians((-18, 18))))


def test_rough_lanes_differ():
    left_m, right_m = (sample_heights(make_seeded_course("rough"), y_m, 0.1) for y_m in (0.1, -0.1))
    assert 0.04 < np.abs(left_m - right_m).max() <= max(left_m.max(), right_m.max()) <= 0.08


@given(st.sampled_from(["stair", "gap", "descent", "slope"]), st.floats(-0.52, 0.52), st.floats(0, 9), st.floats(-1, 1))
def test_angled_course_is_rotated_straight_course(terrain, angle_rad, x_m, y_m):
    straight, rotated = (
        make_course(terrain, 0.7, np.random.default_rng(1), options=CourseOptions(angle)) for angle in (0.0, angle_rad)
    )
    across_m = 2 + (x_m - 2) * math.cos(angle_rad) + y_m * math.sin(angle_rad)
    expected_m = [straight.get_height_m(across_m + epsilon_m, 0) for epsilon_m in (-1e-6, 1e-6)]
    assert min(expected_m) - 1e-5 <= rotated.get_height_m(x_m, y_m) <= max(expected_m) + 1e-5


@given(st.sampled_from(["stair", "gap", "descent"]), st.integers(0, 999))
def test_clutter_is_beside_path_and_preserves_course(terrain, seed):
    plain = make_seeded_course(terrain, seed=seed)
    cluttered = make_course(terrain, 1.0, np.random.default_rng(seed), options=CourseOptions(clutter=True))
    assert cluttered.boxes[:-4] == plain.boxes
    for box in cluttered.boxes[-4:]:
        assert 0.9 <= abs(box.center_m[1]) - box.half_size_m[1] <= 1.6
        assert box.get_top_height_m(*box.center_m[:2]) >= plain.get_height_m(box.center_m[0], 0) + 0.2


@given(st.sampled_from(["stair", "gap", "ascent"]), st.integers(0, 999))
def test_corridor_walls_rise_above_course(terrain, seed):
    plain = make_seeded_course(terrain, seed=seed)
    *boxes, right, left = make_course(
        terrain, 1.0, np.random.default_rng(seed), options=CourseOptions(corridor=True)
    ).boxes
    assert tuple(boxes) == plain.boxes
    for side, wall in ((-1, right), (1, left)):
        assert 0.55 <= side * wall.center_m[1] - wall.half_size_m[1] <= 1.0
        assert wall.get_top_height_m(5.5, wall.center_m[1]) > plain.get_height_m(12, 0) + 2


@given(st.sampled_from(["stair", "gap", "ascent"]), st.integers(0, 999))
def test_dead_end_is_past_goal_and_unclimbable(terrain, seed):
    plain = make_seeded_course(terrain, seed=seed)
    *boxes, block = make_course(terrain, 1.0, np.random.default_rng(seed), options=CourseOptions(dead_end=True)).boxes
    assert tuple(boxes) == plain.boxes
    assert all(block.get_top_height_m(9.5, y_m) == -math.inf for y_m in (-0.5, 0, 0.5))
    assert block.get_top_height_m(*block.center_m[:2]) >= plain.get_height_m(block.center_m[0] - 0.3, 0) + 0.7 - 1e-6
