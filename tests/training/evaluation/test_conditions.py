import numpy as np
import pytest

from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS
from cap_training.envs.assignment import PROFILE_NAMES, TERRAIN_NAMES, make_evaluation_assignment
from cap_training.evaluation.conditions import CONDITIONS, EVALUATION_SEEDS, PAPER_TRIAL_COUNT


@pytest.mark.parametrize(
    ("name", "expected_counts", "profile", "noise_levels"),
    [
        ("clean", {"stair": 1024, "platform": 1024, "gap": 1024, "hurdle": 1024}, "nominal", {0, 1, 2, 3}),
        ("noisy", {"stair": 1024, "platform": 1024, "gap": 1024, "hurdle": 1024}, "degraded", {7, 8, 9}),
        ("full_failure", {"stair": 4096}, "severe", {9}),
    ],
)
def test_conditions_match_appendix_b1(name, expected_counts, profile, noise_levels):
    assert len(EVALUATION_SEEDS) == 3
    assert {condition.corruption for condition in CONDITIONS.values()} == set(DEPTH_CONDITIONS.values())
    condition = CONDITIONS[name]
    assignment = make_evaluation_assignment(condition.corruption, condition.terrains, PAPER_TRIAL_COUNT, seed=0)
    assert dict(zip(TERRAIN_NAMES, np.bincount(assignment.terrain_index))) == expected_counts
    terrains = [TERRAIN_NAMES[index] for index in assignment.terrain_index]
    assert [course.terrain for course in assignment.courses] == terrains
    assert set(assignment.profile_index) == {PROFILE_NAMES.index(profile)}
    assert set(assignment.noise_level) == noise_levels
    difficulties = [course.difficulty for course in assignment.courses]
    assert 0.8 <= min(difficulties) < 0.801 < 0.999 < max(difficulties) < 1
