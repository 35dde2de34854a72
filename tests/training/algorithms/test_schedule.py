import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_training.algorithms.schedule import TrainingProgress, compute_schedule
from cap_training.presets import PRESETS
from training_rig import make_tiny_config, replace_nested


def test_schedule_matches_expected_values():
    config = replace_nested(PRESETS["default"], samples=1000.0)

    def compute_values(samples, iteration=99):
        schedule = compute_schedule(config, TrainingProgress(iteration - 1).advance(config, samples, 0.0))
        weights = [schedule.reward_weights[name] for name in ("action_rate", "collision", "lateral_velocity", "gait")]
        return *weights, schedule.max_learning_rate, schedule.entropy_weight, schedule.world_model_learning_rate

    assert compute_values(0, 9) == pytest.approx((-0.012, -2, -2, 1.2, math.sqrt(1e-5 * 2e-3), 0.003, 3e-4))
    assert compute_values(250) == pytest.approx((-0.026, -3.5, -2, 1.2, 2e-3, 0.003, 6e-4 * 0.7875))
    assert compute_values(875) == pytest.approx((-0.04, -5, -2, 1.2, 5.225e-4, 0.0018, 6e-4 * 0.25625))
    assert compute_values(1000) == pytest.approx((-0.04, -5, -2, 1.2, 3e-5, 0.0006, 9e-5))


def test_progress_follows_the_budget_that_ends_first():
    config = replace_nested(PRESETS["default"], samples=1000.0, minutes=1.0)
    progresses = [TrainingProgress(samples=250, elapsed_s=elapsed_s) for elapsed_s in (6, 30, 90)]
    assert [progress.get_progress_fraction(config) for progress in progresses] == [0.25, 0.5, 1]


def test_extending_budget_keeps_penalty_ramp():
    config = replace_nested(PRESETS["default"], samples=1e6, minutes=1.0)
    assert TrainingProgress(samples=1000, penalty_ramp=1.0).advance(config, 10, 1.0).penalty_ramp == 1


@given(st.integers(0, 1200), st.integers(0, 300))
def test_teacher_ratio_fades_after_first_third(samples, pretrained_samples):
    config = make_tiny_config(schedule__teacher_samples=900.0)
    schedule = compute_schedule(config, TrainingProgress(samples=samples, pretrained_samples=pretrained_samples))
    assert schedule.teacher_ratio == pytest.approx(np.interp(samples + pretrained_samples, (300, 900), (1, 0)))
