"""Checkpoints of every released format still resume.

`tests/data/checkpoint_*.json` hold the released headers and tensor layouts. Never regenerate them: add a migration.
"""

import json
from pathlib import Path

import msgspec
import pytest
import safetensors.torch
import torch

from cap_core.utils.public_keys import to_document
from cap_training.checkpoints import file_names
from cap_training.checkpoints.archive import compute_crc32, read_archive
from cap_training.checkpoints.checkpoint import load_saved_config, restore_checkpoint, save_checkpoint
from cap_training.checkpoints.migration import load_config
from cap_training.checkpoints.tensor_names import to_stored_names
from cap_training.checkpoints.weights import read_weights
from cap_training.config import TrainConfig
from cap_training.networks.config import MethodConfig
from cap_training.networks.model import Model
from training_rig import make_tiny_config, make_trainer, replace_nested

FORMAT_1_ASSIGNMENT_SEED = 2436272742591539419
"""It is sampled after all courses, so it shows that a saved run still gets the same courses."""
FORMAT_4_SETTINGS = {
    **dict.fromkeys(("adapt.enabled", "ppo.muon", "world_model.muon"), False),
    **dict.fromkeys(("ppo.symmetry_weight", "world_model.feature_weight", "schedule.teacher_samples"), 0),
    **dict.fromkeys(("task.curriculum.corridors", "task.curriculum.dead_ends"), 0),
    "task.curriculum.max_angle_deg": 26,
    "task.commands.course_stop_period_s": 60,
}
"""The settings that format 4 added, with the values that reproduce the earlier formats."""
REGISTRY_PREFIXES = ("task.rewards.", "task.curriculum.terrains.")
TERMINATION_COUNTS = "ranks.env.endings"


def flatten_document(document, prefix=""):
    for key, value in document.items():
        yield from flatten_document(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def resume_released_format(format_version, path):
    """Resume a checkpoint of ones. Return the trainer, and the added settings that this function does not check."""
    layout = json.loads((Path(__file__).parents[2] / "data" / f"checkpoint_{format_version}.json").read_text())
    tensors = {
        name: torch.ones(shape, dtype=getattr(torch, dtype)) for name, (dtype, *shape) in layout["tensors"].items()
    }
    tensors["ranks.random"][0] = torch.get_rng_state()
    header = {**layout["header"], "crc32": compute_crc32(tensors)}
    safetensors.torch.save_file(tensors, path, {"cap": json.dumps(header)})
    checkpoint = read_archive(path)
    trainer = make_trainer(load_saved_config(checkpoint))
    restore_checkpoint(trainer, checkpoint)
    assert trainer.progress.samples == 100
    state = to_stored_names({**trainer.get_shared_state(), **trainer.get_local_state()})
    state[TERMINATION_COUNTS] = state[TERMINATION_COUNTS][: tensors[TERMINATION_COUNTS].shape[1]]
    assert [name for name in tensors if name != "ranks.random" and not (state[name] == 1).all()] == []

    saved_settings = dict(flatten_document(layout["header"]["config"]))
    settings = dict(flatten_document(json.loads(json.dumps(to_document(trainer.config)))))
    assert saved_settings.items() <= settings.items()
    assert (trainer.config.method, trainer.config.sim) == (MethodConfig(), "mujoco")
    added = {key: settings[key] for key in settings.keys() - saved_settings if not key.startswith(("method.", "sim"))}
    added_weights = {key: added.pop(key) for key in list(added) if key.startswith(REGISTRY_PREFIXES)}
    assert not any(added_weights.values())
    if format_version < 4:
        assert {key: added.pop(key) for key in FORMAT_4_SETTINGS} == FORMAT_4_SETTINGS
        added = {key: value for key, value in added.items() if not key.startswith("adapt.")}
    return trainer, added


@pytest.mark.parametrize("format_version", [2, 3, 4])
def test_resumes_formats_2_to_4(tmp_path, format_version):
    """The checkpoint of format 4 is from an adaptation."""
    _, added_settings = resume_released_format(format_version, tmp_path / "checkpoint")
    assert added_settings == {}


def test_resumes_format_1(tmp_path):
    path = tmp_path / "checkpoint"
    trainer, added_settings = resume_released_format(1, path)
    assert {key: value for key, value in added_settings.items() if value} == {
        "ppo.policy_weight": 1,
        "task.reward_shape.neutral_air_time_s": 0.5,
    }
    assert trainer.assignment.seed == FORMAT_1_ASSIGNMENT_SEED
    assert read_weights(str(path)).tensors.keys() < Model().state_dict().keys()


def test_missing_reward_term_and_terrain_get_zero_weight():
    settings = to_document(TrainConfig())
    del settings["task"]["rewards"]["gait"], settings["task"]["curriculum"]["terrains"]["rough"]
    expected = replace_nested(TrainConfig(), task__rewards__gait=0.0, task__curriculum__terrains__rough=0.0)
    assert load_config(settings) == expected != TrainConfig()


def test_termination_counts_are_padded_for_later_terrains(tmp_path):
    trainer = make_trainer(make_tiny_config())
    counts = trainer.env.curriculum.termination_counts.numpy()
    counts[:] = 3
    save_checkpoint(tmp_path, trainer, "debug")
    checkpoint = read_archive(tmp_path / file_names.CHECKPOINT)
    checkpoint.tensors[TERMINATION_COUNTS] = checkpoint.tensors[TERMINATION_COUNTS][:, :-1]
    restore_checkpoint(trainer, checkpoint)
    assert (counts[:-1] == 3).all()
    assert not counts[-1].any()


@pytest.mark.parametrize("settings", [{"task": 1}, {"task": {"rewards": []}}, {"task": {}, "ppo": "fast"}])
def test_malformed_settings_raise_validation_error(settings):
    with pytest.raises(msgspec.ValidationError):
        load_config(settings)
