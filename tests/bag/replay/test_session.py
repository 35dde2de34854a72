"""Replay of CAP's own recordings."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from cap_bag.io.entries import RecordingLabel, deserialize_message, make_message, serialize_message
from cap_bag.io.images import decode_pixels, replace_pixels
from cap_cli.commands.corrupt import CorruptCommand
from cap_core.bundle.storage import write_bundle
from cap_core.camera.intrinsics import DEPTH_TOPIC
from cap_core.errors import CapError
from cap_ros import conversion, topics
from foreign_bags import DATA_DIRECTORY, RAW_STREAM, run_replay, write_bag


def test_sample_reproduces_actions_and_reaches_denoising_gain_of_4(sample_bag, tmp_path):
    result = run_replay(sample_bag, tmp_path, corrupt="degraded:8")
    assert (result["reproduced"], result["warnings"], result["trips"]) == (True, [], 0)
    assert result["max_action_error"] <= 1e-4
    assert result["compared_steps"] > 500
    arrays, comparison = result["arrays"], result["against_clean"]
    clean_m = arrays["clean_depth"]
    input_rmse_m, denoised_rmse_m = (
        np.sqrt(np.mean((arrays[name].clip(0.2, 2.5) - clean_m.clip(0.2, 2.5))[clean_m > 0] ** 2))
        for name in ("depth", "denoised")
    )
    assert input_rmse_m / denoised_rmse_m >= 4
    assert comparison["denoising_gain"] == pytest.approx(input_rmse_m / denoised_rmse_m, rel=0.01)
    assert comparison["action_shift"] == pytest.approx(
        np.sqrt(np.nanmean((arrays["action"] - arrays["clean_action"]) ** 2)), rel=0.02
    )
    assert min(comparison["latent_shift"], comparison["reconstruction_shift_m"]) > 0.01
    assert any("would stand" in event["text"] for event in result["events"])


def test_excerpt_reproduces_deterministically(excerpt_bag, tmp_path):
    first, second = run_replay(excerpt_bag, tmp_path), run_replay(excerpt_bag, tmp_path)
    assert (first["reproduced"], first["warnings"]) == (True, [])
    assert first["compared_steps"] == 5 * first["ticks"] - 4
    assert first["text"] == second["text"]
    for name, array in first["arrays"].items():
        np.testing.assert_array_equal(array, second["arrays"][name])


def test_actions_depend_on_depth_not_recorded_latents(excerpt_bag, copy_bag, tmp_path):
    def halve_depth(message, _):
        if message.topic.name != DEPTH_TOPIC:
            return [message]
        image = deserialize_message(message)
        return [message._replace(data=serialize_message(replace_pixels(image, decode_pixels(image) // 2)))]

    result = run_replay(copy_bag(excerpt_bag, tmp_path / "halved", halve_depth), tmp_path)
    assert result["max_action_error"] > 0.05
    assert "differ from the recorded actions" in result["text"]


def test_ignores_frame_that_reached_world_model_too_late(excerpt_bag, copy_bag, tmp_path):
    def add_frame_nearer_to_tick(message, time_s):
        if message.topic.name != DEPTH_TOPIC:
            return [message]
        pixels = decode_pixels(deserialize_message(message)) // 2
        late_image = conversion.depth_to_message(pixels, round(time_s, 1) - 1e-4, make_message)
        return [message, message._replace(data=serialize_message(late_image))]

    assert run_replay(copy_bag(excerpt_bag, tmp_path / "late", add_frame_nearer_to_tick), tmp_path)["reproduced"]


@pytest.mark.parametrize("topic", [DEPTH_TOPIC, topics.CONTROL, topics.LATENT])
def test_lost_messages_warn_and_affect_only_their_steps(excerpt_bag, copy_bag, tmp_path, topic):
    def drop_messages(message, time_s):
        return [] if message.topic.name == topic and 7.93 < time_s < 8.05 else [message]

    result = run_replay(copy_bag(excerpt_bag, tmp_path / "lossy", drop_messages), tmp_path)
    assert result["reproduced"]
    assert result["compared_steps"] > 70
    assert "the recorded latent was used" in result["warnings"][0]


def test_corrupted_copy_never_uses_recorded_latents(excerpt_bag, tmp_path):
    CorruptCommand(str(excerpt_bag), tmp_path / "out", dropout=("1:1.6",)).run()
    result = run_replay(tmp_path / "out", tmp_path)
    assert result["corruption"] == "dropout 1:1.6, seed 0"
    assert not any("recorded latent" in warning for warning in result["warnings"])
    errors = np.abs(result["arrays"]["action"] - result["arrays"]["recorded_action"])
    assert np.nanmax(errors[:9]) <= 1e-4 < errors[12:].max()


def test_uses_embedded_bundle_unless_overridden(bundle, excerpt_bag, copy_bag, tmp_path):
    with np.load(bundle.path / "reference.npz") as reference:
        graphs = {name: bundle.read_file(name) for name in ("policy.onnx", "world_model.onnx")}
        other_bundle = write_bundle(tmp_path / "other", bundle.manifest, graphs, dict(reference))
    result = run_replay(excerpt_bag, tmp_path, bundle=str(other_bundle.path), write_video=True)
    assert "but recorded with" in result["text"]
    assert "denoised" not in result["arrays"]
    # The weights are the same, but the recurrent state starts from a reset, so the error decays.
    errors = np.abs(result["arrays"]["action"] - result["arrays"]["recorded_action"]).mean(axis=(1, 2))
    assert errors[-5:].mean() < 0.5 * errors[1:4].mean()

    bag = copy_bag(excerpt_bag, tmp_path / "bag", label=RecordingLabel(bundle_identity=other_bundle.identity))
    shutil.copytree(other_bundle.path, bag / "bundle")
    assert run_replay(bag, tmp_path)["bundle"] == other_bundle.identity
    # An embedded bundle that does not match the file's label is ignored.
    assert run_replay(shutil.copy(excerpt_bag / "excerpt_0.mcap", bag), tmp_path)["reproduced"]


def test_identifies_bundle_of_unlabeled_bag_by_latent_tag(excerpt_bag, copy_bag, tmp_path):
    result = run_replay(copy_bag(excerpt_bag, tmp_path / "unlabeled", label=RecordingLabel()), tmp_path)
    assert (result["reproduced"], result["recorded_bundle"]) == (True, result["bundle"][:7])


def test_reads_released_format_1(tmp_path):
    """The file is half a second of the sample bag in the released format 1. Never regenerate it."""
    result = run_replay(DATA_DIRECTORY / "recording_1.mcap", tmp_path)
    assert (result["ticks"], result["compared_steps"], result["warnings"]) == (5, 21, [])
    assert result["recorded_bundle"].startswith("5ac0641ccba4")
    assert result["arrays"]["frame_use"].tolist() == [0] * 5


def test_rejects_newer_format(excerpt_bag, copy_bag, tmp_path):
    with pytest.raises(CapError, match=r"format version 2.*Update CAP"):
        run_replay(copy_bag(excerpt_bag, tmp_path / "newer", label=RecordingLabel(format_version=2)), tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corrupt": "degraded"}, "PROFILE:LEVEL"),
        ({"corrupt": "degarded:8"}, "Did you mean 'degraded'"),
        ({"corrupt": "severe:12"}, "between 0 and 10"),
        ({"dump_path": Path("run_0.mcap")}, "ends in .npz"),
        ({"bundle": "/missing"}, "No bundle at"),
        ({"report_directory": Path(__file__) / "report"}, "Cannot write"),
    ],
)
def test_rejects_invalid_options(tmp_path, options, message):
    with pytest.raises(CapError, match=message):
        run_replay(write_bag(tmp_path / "bag", RAW_STREAM), tmp_path, **options)
