import pickle
import subprocess
import sys

import numpy as np
import pytest

from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS
from cap_sim.terrains import TERRAINS
from cap_training.envs.assignment import (
    PROFILE_NAMES,
    TERRAIN_NAMES,
    make_evaluation_assignment,
    make_training_assignment,
)
from cap_training.envs.config import CurriculumConfig, TerrainWeights

ASSIGN_WITH_EXTRA_TERRAIN = """
import pickle, sys
from cap_sim.terrains.registry import TerrainSegment, register_terrain

@register_terrain("extra")
def sample_extra(difficulty, rng):
    "A test terrain."
    return [TerrainSegment(rng.uniform(0.5, 1.0), 0.1), TerrainSegment(1.0, 0.0)]

from cap_training.envs.assignment import make_training_assignment
from cap_training.envs.config import CurriculumConfig

config = CurriculumConfig(variant_count=2)
assert config.terrains.extra == 0
pickle.dump(make_training_assignment(config, 200, seed=0), sys.stdout.buffer)
"""


def test_terrains_and_profiles_follow_weights():
    assignment = make_training_assignment(CurriculumConfig(variant_count=1), 5000, seed=1)
    weights = np.array([spec.default_weight for spec in TERRAINS.values()])
    assert weights[:10].tolist() == [0.2, 0.15, 0.15, 0.2, 0.04, 0.14, 0.03, 0.03, 0.03, 0.03]
    counts = np.bincount(assignment.terrain_index, minlength=len(weights))
    assert (np.abs(counts - 5000 * weights / weights.sum()) < 0.999).all()

    needs_vision = np.array([spec.needs_vision for spec in TERRAINS.values()])[assignment.terrain_index]
    blind_profiles, vision_profiles = assignment.profile_index[~needs_vision], assignment.profile_index[needs_vision]
    assert PROFILE_NAMES == ("nominal", "degraded", "severe")
    assert np.bincount(blind_profiles) / len(blind_profiles) == pytest.approx([0.45, 0.38, 0.17], abs=0.03)
    assert np.bincount(vision_profiles) / len(vision_profiles) == pytest.approx([0.45, 0.55], abs=0.03)


def test_terrain_weights_derive_from_registry():
    assert TerrainWeights().to_dict() == {name: spec.default_weight for name, spec in TERRAINS.items()}
    assert tuple(TerrainWeights().to_dict()) == TERRAIN_NAMES


def test_new_terrain_with_zero_weight_changes_no_samples():
    expected = make_training_assignment(CurriculumConfig(variant_count=2), 200, seed=0)
    actual = pickle.loads(subprocess.check_output([sys.executable, "-c", ASSIGN_WITH_EXTRA_TERRAIN]))
    assert actual.courses[:-20] == expected.courses
    assert {course.terrain for course in actual.courses[-20:]} == {"extra"}
    assert actual.seed == expected.seed
    np.testing.assert_array_equal(actual.terrain_index, expected.terrain_index)
    np.testing.assert_array_equal(actual.profile_index, expected.profile_index)


def test_obstacles_reach_full_height_at_fifth_level():
    def get_top_m(course):
        return max(box.center_m[2] + box.half_size_m[2] for box in course.boxes)

    courses = make_training_assignment(CurriculumConfig(variant_count=2, clutter_probability=0), 2, seed=0).courses
    platforms = [course for course in courses if course.terrain == "platform"]
    assert all(get_top_m(course) < 0.051 for course in platforms[:2])
    expected_m = [0.1 + 0.35 * course.difficulty for course in platforms[8:]]
    assert [get_top_m(course) for course in platforms[8:]] == pytest.approx(expected_m)


def test_courses_differ_between_seeds_ranks_and_evaluation():
    config, corruption = CurriculumConfig(variant_count=2), DEPTH_CONDITIONS["clean"]
    assignments = [make_training_assignment(config, 8, seed, rank) for seed in (0, 1) for rank in (0, 1)]
    assignments += [make_evaluation_assignment(corruption, ["stair", "gap"], 100, seed) for seed in (0, 1)]
    courses = [course for assignment in assignments for course in assignment.courses]
    layouts = [course.boxes for course in courses if not TERRAINS[course.terrain].is_open_ground]
    assert len(set(layouts)) == len(layouts) >= 4 * 9 * 20 + 200


def test_only_training_courses_are_angled_or_cluttered():
    def measure_options(assignment):
        """Return the angled fraction, the cluttered fraction and the maximum angle in degrees."""
        courses = [course for course in assignment.courses if course.terrain == "platform"]
        angles_rad = np.array([2 * np.arcsin(course.boxes[1].quat_wxyz[3]) for course in courses])
        is_cluttered = [course.boxes[-1].center_m[1] != 0 for course in courses]
        return (angles_rad != 0).mean(), np.mean(is_cluttered), np.degrees(np.abs(angles_rad).max())

    training = make_training_assignment(CurriculumConfig(variant_count=30), 2, seed=0)
    evaluation = make_evaluation_assignment(DEPTH_CONDITIONS["clean"], ["platform"], 100, seed=0)
    assert measure_options(training) == pytest.approx((0.2, 0.2, 26), rel=0.25)
    assert measure_options(evaluation) == (0, 0, 0)
