"""The published scores belong to the default bundle, and agree in the record, the page and the manifest."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from cap_core.bundle.storage import MANIFEST_FILENAME
from cap_training.checkpoints.weights import read_weights
from cap_training.envs.specs import compute_command_ranges
from cap_training.networks.model import Model
from cap_training.presets import PRESETS
from cap_training.results.measurement import MeasurementCommand, MeasurementOptions, list_commands
from cap_training.results.page import PAGE_PATH, format_target_status, render_page, write_page
from cap_training.results.record import (
    RECORD_PATH,
    extract_manifest_scores,
    read_record,
    update_record,
    write_manifest_scores,
)

ROOT = Path(__file__).parents[1]
DOCS_DIRECTORY = ROOT / "docs"
BEST_WEIGHTS_PATH = ROOT / "training" / "best.safetensors"


@pytest.fixture
def record():
    return read_record(DOCS_DIRECTORY / RECORD_PATH)


def test_record_matches_default_bundle(bundle, record):
    assert record["bundle"] == bundle.identity
    assert bundle.manifest.provenance.scores == extract_manifest_scores(record["runs"])
    assert bundle.manifest.commands == compute_command_ranges(PRESETS["default"].task)


def test_record_has_every_command(record):
    def remove_sample_size(command_line):
        return command_line.partition(" --trials ")[0]

    expected = [(section, remove_sample_size(line)) for section, line in list_commands(MeasurementOptions())]
    assert [(run["section"], remove_sample_size(run["command"])) for run in record["runs"]] == expected


def test_page_matches_record(bundle, record, tmp_path):
    (tmp_path / RECORD_PATH).parent.mkdir()
    (tmp_path / RECORD_PATH).write_text(json.dumps(record))
    write_page(tmp_path, bundle)
    assert (tmp_path / PAGE_PATH).read_text() == (DOCS_DIRECTORY / PAGE_PATH).read_text()
    assert {path.name for path in tmp_path.rglob("*.png")} == {"sweep.png", "recovery.png"}


def test_page_reports_failures_and_mixed_hardware(bundle, record):
    runs = record["runs"]
    runs[0]["hardware"] = "NVIDIA H100"
    runs[-1]["answer"]["successes"] = 3
    (maneuvers,) = (run["answer"]["manoeuvres"] for run in runs if run["section"] == "driving")
    for name in ("sideways", "gait_flat"):
        maneuvers[name].update(trials=4, falls=4, figures={})
    page = render_page(bundle, runs)
    assert "on NVIDIA H100 for `cap-evaluate`; " in page
    assert f"completes 3 of {runs[-1]['answer']['trials']} trials on `mixed` with `--randomize`." in page
    assert "`sideways` (4 of 4)" in page
    assert "| `sideways` | n/a | **missed** | n/a |" in page


@pytest.mark.parametrize(
    ("success_count", "trial_count", "expected"),
    [(9979, 10000, "99.8: **missed**"), (100, 100, "99.8: inconclusive"), (9995, 10000, "99.8: met")],
)
def test_target_requires_whole_confidence_interval(success_count, trial_count, expected):
    assert format_target_status(success_count, trial_count, 99.8) == expected


def test_best_weights_are_bundle_weights_plus_critic(bundle):
    best_weights, bundle_weights = read_weights(str(BEST_WEIGHTS_PATH)), read_weights("default")
    assert best_weights.tensors.keys() == Model().state_dict().keys()
    assert {tensor.dtype for tensor in best_weights.tensors.values()} == {torch.float16}
    mismatches = [
        name for name, tensor in bundle_weights.tensors.items() if not torch.equal(tensor, best_weights.tensors[name])
    ]
    assert mismatches == []
    assert best_weights.samples == bundle.manifest.provenance.samples
    assert BEST_WEIGHTS_PATH.stat().st_size < 25e6


@pytest.mark.parametrize("is_same_bundle", [True, False])
def test_update_reuses_only_runs_of_same_bundle(bundle, record, tmp_path, is_same_bundle):
    commands = [MeasurementCommand(run["section"], run["command"]) for run in record["runs"]]
    path, measured_commands = tmp_path / "scores.json", []
    path.write_text(json.dumps({"bundle": bundle.identity if is_same_bundle else "other", "runs": record["runs"][1:]}))

    def measure(command):
        measured_commands.append(command)
        return record["runs"][commands.index(command)]

    assert update_record(path, bundle.identity, commands, measure) == record["runs"]
    assert measured_commands == (commands[:1] if is_same_bundle else commands)
    assert read_record(path) == record


def test_writing_recorded_scores_reproduces_manifest(bundle, record, tmp_path):
    write_manifest_scores(tmp_path / MANIFEST_FILENAME, bundle.manifest, record["runs"])
    actual, expected = (json.loads((path / MANIFEST_FILENAME).read_text()) for path in (tmp_path, bundle.path))
    assert actual == expected


def test_scores_script_flags():
    help_text = subprocess.check_output([sys.executable, ROOT / "benchmarks" / "scores.py", "--help"], text=True)
    for flag in ("--trials", "--seeds", "--condition-trials", "--sweep-trials", "--recovery-trials", "--drives"):
        assert f"{flag} " in help_text
