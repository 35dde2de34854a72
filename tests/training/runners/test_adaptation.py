"""`cap-train --preset adapt`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from cap_core.bundle.storage import Bundle
from cap_core.errors import CapError
from cap_core.utils.public_keys import to_document
from cap_sim.scene.randomization import CameraRanges
from cap_training.checkpoints import file_names
from cap_training.checkpoints.archive import read_archive
from cap_training.checkpoints.checkpoint import restore_checkpoint, save_checkpoint
from cap_training.checkpoints.inheritance import inherit_settings, require_same_policy
from cap_training.checkpoints.weights import read_weights
from cap_training.commands.train import train
from cap_training.envs.specs import compute_command_ranges
from cap_training.presets import PRESETS
from training_rig import (
    assert_tensors_equal,
    clone_tensors,
    find_changed_names,
    load_default_weights,
    make_tiny_config,
    make_trainer,
    replace_nested,
    run_iterations,
)

ADAPT = PRESETS["adapt"]
WIDE_LENS = CameraRanges(fx_error=(-0.4, -0.3), fy_error=(-0.4, -0.3))
SMALL_RUN = [
    *("--worlds", "8", "--task.curriculum.variants", "1", "--monitor.evaluation-trials", "0"),
    *("--world-model.updates", "1", "--world-model.batch", "2", "--world-model.ticks", "3"),
    *("--world-model.replay-ticks", "8"),
]


def make_weights(settings):
    return replace(load_default_weights(), settings=settings)


def make_adaptation_trainer(**changes):
    return make_trainer(make_tiny_config("adapt", num_envs=8, **changes), load_default_weights())


def test_identical_cameras_render_identical_images():
    trainer = make_adaptation_trainer()
    trainer.collect_rollout()
    assert torch.equal(trainer.env.depth_m, trainer.collector.teacher_cameras.depth_m)


def test_clip_before_noise_affects_only_pixels_beyond_far_clip():
    trainer = make_adaptation_trainer(adapt__teacher__clip_before_noise=True)
    env = trainer.env
    differs = env.depth_m != trainer.collector.teacher_cameras.depth_m
    env.cameras.render(env.state)
    assert differs.any()
    assert (env.depth_m[differs] > 2.5).all()


def test_teacher_image_is_independent_of_student_camera():
    stock_trainer = make_adaptation_trainer()
    trainer = make_adaptation_trainer(
        task__camera=WIDE_LENS, task__hardware__d435_probability=1.0, task__sensors__pitch_jitter_rad=0.1
    )
    assert torch.equal(trainer.collector.teacher_cameras.depth_m, stock_trainer.env.depth_m)
    assert (trainer.env.depth_m != stock_trainer.env.depth_m).float().mean() > 0.3


def test_distillation_reduces_losses_and_trains_only_posterior_path():
    sizes = {"world_model__batch_size": 8, "world_model__sequence_length": 4, "world_model__updates": 5}
    trainer = make_adaptation_trainer(task__camera=WIDE_LENS, **sizes)
    before = clone_tensors(trainer.get_shared_state())
    trainer.collect_rollout()
    losses = []
    for _ in range(6):
        trainer.distillation.update()
        losses.append(trainer.distillation.losses.clone())
    assert (losses[-1] < 0.7 * losses[0]).all()
    changed_names = find_changed_names(before, trainer.get_shared_state())
    trained_names = {name for name in changed_names if not name.startswith("optimizer.")}
    assert trained_names == {name for name in before if name.startswith("model.rssm.") and ".prior." not in name}


def test_resumes_bit_for_bit_without_teacher_file(tmp_path):
    config = make_tiny_config("adapt", ppo__steps=24, task__camera=WIDE_LENS)
    trainer = run_iterations(make_trainer(config, load_default_weights()))
    save_checkpoint(tmp_path, trainer, "adapt")
    run_iterations(trainer, 2)
    resumed = make_trainer(config)
    restore_checkpoint(resumed, read_archive(tmp_path / file_names.CHECKPOINT))
    run_iterations(resumed, 2)
    assert_tensors_equal(resumed.get_shared_state(), trainer.get_shared_state())
    assert_tensors_equal(resumed.get_local_state(), trainer.get_local_state())


def test_inherits_task_from_student_and_teacher_camera_from_teacher():
    paper = PRESETS["paper"]
    student_weights = make_weights(to_document(replace_nested(paper, task__camera=WIDE_LENS)))
    config = inherit_settings(ADAPT, student_weights, make_weights(to_document(paper)))
    task, teacher = config.task, config.adapt.teacher
    assert compute_command_ranges(task) == compute_command_ranges(paper.task) != compute_command_ranges(ADAPT.task)
    assert (task.camera, task.curriculum.profile_weights) == (WIDE_LENS, ADAPT.task.curriculum.profile_weights)
    assert (teacher.camera, teacher.d435_probability, teacher.frame_jitter_s) == (CameraRanges(), 0, 0)
    assert teacher.clip_before_noise is False


@pytest.mark.parametrize(("format_version", "d435_probability"), [(1, 0), (2, 0.3), (3, 0.3)])
def test_teacher_before_format_4_clips_before_noise(format_version, d435_probability):
    layout = json.loads((Path(__file__).parents[2] / "data" / f"checkpoint_{format_version}.json").read_text())
    weights = make_weights(layout["header"]["config"])
    teacher = inherit_settings(ADAPT, weights, weights).adapt.teacher
    assert (teacher.clip_before_noise, teacher.d435_probability) == (True, d435_probability)


def test_rejects_weights_without_settings():
    with pytest.raises(CapError, match="--init has no record of the camera"):
        inherit_settings(ADAPT, make_weights({}), load_default_weights())


def test_rejects_teacher_with_different_actor():
    student = load_default_weights()
    teacher = replace(student, tensors={**student.tensors, "actor.gate.0.bias": torch.zeros(128)})
    with pytest.raises(CapError, match=r"different actors: 'actor\.gate\.0\.bias'"):
        require_same_policy(ADAPT, student, teacher)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("--preset adapt", "Adaptation needs trained weights.*--init"),
        ("--teacher default", "--teacher is only read by --preset adapt"),
        ("--preset adapt --init default --teacher missing.safetensors", "Cannot read missing.safetensors"),
        ("--preset adapt --init default --task.commands.flat-vy-m-s 1", "does not train the actor"),
        ("--preset adapt --init default --method.no-mixture", "differs from that of --init"),
    ],
)
def test_rejects_invalid_arguments_before_writing(command_line, message, tmp_path):
    with pytest.raises(CapError, match=message):
        train([*command_line.split(), "--out", str(tmp_path / "run")])
    assert not (tmp_path / "run").exists()


def test_command_resumes_and_exports_bundle_with_same_actor(tmp_path, bundle):
    arguments = ["--preset", "adapt", "--init", "default", "--out", str(tmp_path), "--task.hardware.d435", "1"]
    assert train([*arguments, *SMALL_RUN, "--samples", "200"]).data["finished"]
    assert train([*arguments, *SMALL_RUN, "--samples", "400", "--resume"]).data["samples"] == 400
    manifest = Bundle.load(tmp_path / file_names.BUNDLE).manifest
    settings = manifest.provenance.configuration
    assert (settings["task"]["hardware"]["d435"], settings["adapt"]["teacher"]["d435"]) == (1, 0.3)
    assert manifest.commands == bundle.manifest.commands
    before, after = load_default_weights().tensors, read_weights(str(tmp_path / file_names.BUNDLE)).tensors
    assert {name.split(".")[0] for name in find_changed_names(before, after)} == {"rssm"}
