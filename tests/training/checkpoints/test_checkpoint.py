"""Saving and restoring a trainer, and reading weights from its files."""

import json
import math
import os
import pickle
import stat

import pytest
import safetensors.torch
import torch

from cap_core.errors import CapError
from cap_training.checkpoints import file_names
from cap_training.checkpoints.archive import read_archive, write_archive
from cap_training.checkpoints.checkpoint import load_saved_config, restore_checkpoint, save_checkpoint
from cap_training.checkpoints.weights import read_weights
from cap_training.distributed import ProcessGroup
from cap_training.networks.model import Model
from training_rig import (
    assert_tensors_equal,
    clone_tensors,
    make_tiny_config,
    make_trainer,
    replace_nested,
    run_iterations,
)

CONFIG = make_tiny_config(
    ppo__steps=24, samples=500.0, faults__late_latents=0.5, faults__feature_dropout=1.0, ppo__initial_std=4.0
)


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    """A run directory that was saved in the middle of a tick, and its trainer three iterations later."""
    run_directory, trainer = tmp_path_factory.mktemp("run"), make_trainer(CONFIG)
    trainer.env.noise_level.fill_(9)
    save_checkpoint(run_directory, run_iterations(trainer, 2), "debug")
    return run_directory, run_iterations(trainer, 3)


@pytest.fixture(scope="module")
def run_directory(saved_run):
    return saved_run[0]


def test_restored_trainer_continues_bit_for_bit(saved_run):
    run_directory, uninterrupted = saved_run
    checkpoint = read_archive(run_directory / file_names.CHECKPOINT)
    assert load_saved_config(checkpoint) == CONFIG
    resumed = make_trainer(CONFIG)
    restore_checkpoint(resumed, checkpoint)
    run_iterations(resumed, 3)
    assert resumed.env.curriculum.termination_counts.numpy().sum() > 4
    assert resumed.progress == uninterrupted.progress
    assert_tensors_equal(resumed.get_shared_state(), uninterrupted.get_shared_state())
    assert_tensors_equal(resumed.get_local_state(), uninterrupted.get_local_state())


def test_restore_rejects_other_shapes_and_world_size_without_side_effects(run_directory):
    checkpoint = read_archive(run_directory / file_names.CHECKPOINT)
    trainer = make_trainer(replace_nested(CONFIG, num_envs=6))
    before = clone_tensors(trainer.get_shared_state())
    with pytest.raises(CapError, match=r"incompatible.*has shape \(4,\); expected shape \(6,\)"):
        restore_checkpoint(trainer, checkpoint)
    assert_tensors_equal(trainer.get_shared_state(), before)
    trainer.process_group = ProcessGroup(world_size=2)
    with pytest.raises(CapError, match="written by 1 processes, and this run has 2"):
        restore_checkpoint(trainer, checkpoint)


def test_failed_or_diverged_save_keeps_previous_checkpoint(tmp_path, monkeypatch):
    trainer = make_trainer(make_tiny_config())
    save_checkpoint(tmp_path, trainer, "debug")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    run_iterations(trainer)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        with pytest.raises(CapError, match="No space left"):
            save_checkpoint(tmp_path, trainer, "debug")
    trainer.model.actor.log_std.data[0] = math.nan
    with pytest.raises(CapError, match="diverged"):
        save_checkpoint(tmp_path, trainer, "debug")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_file_mode_follows_directory_mode(run_directory, tmp_path):
    tmp_path.chmod(0o750)
    write_archive(tmp_path / "file", read_archive(run_directory / file_names.WEIGHTS).header, {"x": torch.ones(1)})
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o640


def test_reads_weights_from_checkpoint_weights_file_and_directory(run_directory):
    full_precision, half_precision, from_directory = (
        read_weights(str(run_directory / name)) for name in (file_names.CHECKPOINT, file_names.WEIGHTS, "")
    )
    assert full_precision.tensors.keys() == Model().state_dict().keys()
    assert_tensors_equal(half_precision.tensors, {name: x.half() for name, x in full_precision.tensors.items()})
    assert_tensors_equal(from_directory.tensors, half_precision.tensors)
    assert (half_precision.samples, half_precision.penalty_ramp) == (192, pytest.approx(192 / 250))
    assert (run_directory / file_names.WEIGHTS).stat().st_size < 25e6


def replace_header(content, **changes):
    """Return the bytes of an archive with `changes` applied to its header."""
    header_size = int.from_bytes(content[:8], "little")
    header = json.loads(json.loads(content[8 : 8 + header_size])["__metadata__"]["cap"])
    return safetensors.torch.save(safetensors.torch.load(content), {"cap": json.dumps({**header, **changes})})


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: b"", "truncated"),
        (lambda content: content[:100], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "not a checkpoint"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum"),
        (lambda content: safetensors.torch.save({"x": torch.ones(1)}), "not written by cap-train"),
        (lambda content: replace_header(content, position="far"), "not written by cap-train"),
        (lambda content: replace_header(content, format_version=5), "Update CAP"),
    ],
)
def test_rejects_corrupt_or_foreign_file(run_directory, tmp_path, corrupt, message):
    path = tmp_path / "weights.safetensors"
    path.write_bytes(corrupt((run_directory / file_names.WEIGHTS).read_bytes()))
    with pytest.raises(CapError, match=message):
        read_weights(str(path))


def test_rejects_missing_misshapen_or_non_finite_tensor(run_directory, tmp_path):
    archive, path, name = read_archive(run_directory / file_names.WEIGHTS), tmp_path / "file", "model.rssm.gates.weight"
    valid_tensor = archive.tensors.pop(name)
    for replacement, message in (
        ({}, "is missing"),
        ({name: torch.ones(3)}, "has shape"),
        ({name: math.nan * valid_tensor}, "not finite"),
    ):
        write_archive(path, archive.header, {**archive.tensors, **replacement})
        with pytest.raises(CapError, match=message):
            read_weights(str(path))


@pytest.mark.parametrize(
    ("name", "message"), [("", "neither a run nor a bundle"), ("missing", "Cannot read"), ("missing.pt", "Cannot read")]
)
def test_rejects_missing_source(tmp_path, name, message):
    with pytest.raises(CapError, match=message):
        read_weights(str(tmp_path / name))


@pytest.mark.parametrize("name", ["checkpoint.pt", "renamed"])
def test_rejects_pt_file_with_conversion_hint(tmp_path, name):
    torch.save({"ac": {"logstd": torch.zeros(12)}}, tmp_path / name)
    with pytest.raises(CapError, match=r"not supported.*`cap-train --init FILE\.pt` with an earlier CAP"):
        read_weights(str(tmp_path / name))


class CreatesDirectoryWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("save", [torch.save, lambda content, path: path.write_bytes(pickle.dumps(content))])
@pytest.mark.parametrize("name", ["checkpoint.pt", "checkpoint.safetensors"])
def test_loading_never_executes_code(tmp_path, save, name):
    save({"ac": CreatesDirectoryWhenUnpickled(tmp_path / "marker")}, tmp_path / name)
    with pytest.raises(CapError):
        read_weights(str(tmp_path / name))
    assert not (tmp_path / "marker").exists()
