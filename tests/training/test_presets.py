from dataclasses import astuple
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_core.errors import CapError
from cap_core.utils.settings import walk_settings
from cap_training.algorithms.schedule import TrainingProgress, compute_schedule
from cap_training.commands.options import parse_arguments
from cap_training.presets import EVALUATION_TASK, PRESETS

DEFAULT, PAPER = PRESETS["default"], PRESETS["paper"]
TABLE_A3 = [2, 2, -2, -1, -0.05, -2, -12, -0.5, 1, 0.1, -0.02, -1, -1, -15, -2.5e-7, -5e-4, -1e-5, -0.3, -2, -1, -1]


def get_values_by_flag(config):
    return {flag: value for flag, value, _ in walk_settings(config)}


def test_paper_preset_matches_published_tables():
    ppo, world_model, task = PAPER.ppo, PAPER.world_model, PAPER.task
    assert (PAPER.num_envs, PAPER.samples / PAPER.num_envs / ppo.steps) == (16384, 20000)
    assert (ppo.steps, ppo.epochs, ppo.minibatches, ppo.learning_rate, ppo.target_kl) == (24, 5, 4, 1e-3, 0.01)
    assert (ppo.clip, ppo.discount, ppo.gae_lambda, ppo.entropy_weight) == (0.2, 0.99, 0.95, 0.01)
    assert (ppo.value_weight, ppo.max_gradient_norm, ppo.critic_fraction) == (1, 1, 1)
    assert (world_model.learning_rate, world_model.updates) == (1e-4, 10)
    assert (world_model.batch_size, world_model.sequence_length) == (16, 48)
    assert (PAPER.vae.learning_rate, PAPER.vae.kl_weight, PAPER.vae.max_gradient_norm) == (1e-3, 0.005, 10)
    assert task.reward_parameters.base_height_m == 0.72
    assert astuple(task.robot) == (5, 0.05, (0, 1.25), 0.1, 0.01, 0.015, 50)
    assert astuple(task.episode)[:4] == ((0.8, 1.2), 0.1, 0.75, 16)
    assert astuple(task.camera) == (0.02, (1, 2, 1), (-0.1, 0.15), (-0.15, 0.1), 0.05)


def test_paper_preset_enables_only_published_rewards_and_terrains():
    assert [weight for weight in PAPER.task.rewards.to_dict().values() if weight] == TABLE_A3
    terrain_weights = {name: weight for name, weight in PAPER.task.curriculum.terrains.to_dict().items() if weight}
    assert terrain_weights == {
        "flat": 0.06,
        "stair": 0.24,
        "platform": 0.22,
        "gap": 0.16,
        "hurdle": 0.24,
        "mixed": 0.08,
    }


@given(st.integers(0, 20000))
def test_paper_preset_has_constant_schedule(iteration):
    schedule_values = compute_schedule(PAPER, TrainingProgress(iteration, iteration * 24 * 16384))
    assert schedule_values.reward_weights == PAPER.task.rewards.to_dict()
    assert schedule_values[1:] == pytest.approx((1e-2, 0.01, 1e-4, 0))


def test_docs_list_every_departure_from_paper():
    page = (Path(__file__).parents[2] / "docs" / "reference" / "departures.md").read_text()
    paper_values = get_values_by_flag(PAPER)
    departures = [flag for flag, value in get_values_by_flag(DEFAULT).items() if value != paper_values[flag]]
    undocumented = [flag for flag in departures if f"`{flag[2:]}`" not in page]
    assert undocumented == [], "The default differs from --preset paper. Add it to docs/reference/departures.md."


def test_evaluation_task_uses_paper_settings():
    task = EVALUATION_TASK
    assert (task.rewards, task.robot, task.camera) == (PAPER.task.rewards, PAPER.task.robot, PAPER.task.camera)
    assert not any(astuple(task.hardware))
    assert task.commands.course_slow_probability == task.reward_parameters.termination_penalty == 0
    assert (task.commands.course_speed_m_s, task.commands.course_stops) == ((0.8, 0.8), False)
    assert task.episode.max_lateral_offset_m == 0.75


def test_every_setting_has_working_flag():
    expected = {**get_values_by_flag(PAPER), "--minutes": 2.5, "--device.compile": True, "--device.kind": "cpu"}
    arguments = []
    for flag, value, field in walk_settings(PAPER):
        if isinstance(field.default, bool):
            expected[flag] = not value
            group, _, name = flag.rpartition(".")
            arguments.append(f"{group}.no-{name}" if value else flag)
            continue
        if field.metadata["bounds"] and isinstance(value, (int, float)):
            expected[flag] = type(value)(sum(field.metadata["bounds"]) / 2)
        arguments += [flag, *map(str, expected[flag] if isinstance(value, tuple) else [expected[flag]])]
    assert get_values_by_flag(parse_arguments(arguments, DEFAULT)[1]) == expected


@pytest.mark.parametrize(
    ("command_line", "expected_budget"),
    [
        ("", (PAPER.samples, None)),
        ("--minutes 5", (None, 5)),
        ("--samples=1e6", (1e6, None)),
        ("--minutes 5 --samples 9", (9, 5)),
    ],
)
def test_budget_flag_replaces_preset_budget(command_line, expected_budget):
    _, config = parse_arguments(command_line.split(), PAPER)
    assert (config.samples, config.minutes) == expected_budget


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("--worlds 0", "--worlds is 0"),
        ("--worlds 100", "multiple of --ppo.minibatches"),
        ("--ppo.learning-rate nan", "--ppo.learning-rate is nan"),
        ("--task.rewards.collision 15", "--task.rewards.collision is 15"),
        ("--task.robot.friction 1 0.5", "lowest value first"),
        ("--task.curriculum.profiles 0 0 0", "positive weight"),
        ("--world-model.ticks 200", "replay-ticks is 128"),
        ("--world-model.replay-ticks 9000", "exceeds the limit"),
        ("--worlds 262144 --ppo.steps 100", "exceeds the limit"),
        ("--task.rewards.torques -2.5e9", "--task.rewards.torques is -25"),
        ("--method.switch calibrated --method.history none", "chooses between two latents"),
        ("--ppo.symmetry-weight 1", "needs supervised features"),
        ("--schedule.teacher-samples 1e6", "needs supervised features"),
        ("--world-model.feature-weight 1 --method.perception frames", "needs a recurrent model"),
        ("--adapt.enabled --method.perception none", "Adaptation needs --method.perception world_model"),
        ("--adapt.enabled --world-model.replay-ticks 1000", "exceeds the adaptation limit"),
        ("--samples None", "no budget"),
        ("--minutes -1", "--minutes is -1"),
        ("--monitor.evaluation-trials 6", "multiple of 4"),
    ],
)
def test_rejects_invalid_value_and_names_flag(command_line, message):
    with pytest.raises(CapError, match=message):
        parse_arguments(command_line.split(), DEFAULT)[1].validate()
