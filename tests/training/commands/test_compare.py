"""Trains every baseline and ablation briefly, and runs `cap-compare` on the results."""

import functools
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from cap_core.bundle.storage import Bundle
from cap_core.errors import CapError
from cap_training.checkpoints.weights import read_weights
from cap_training.commands.compare import CompareCommand
from cap_training.commands.evaluate import EvaluateCommand
from cap_training.commands.train import train
from cap_training.evaluation.conditions import MATCHED_CONDITIONS, SWEEP_CONDITIONS
from cap_training.presets import RECIPES

COMPARE_SCRIPT = Path(__file__).parents[3] / "training" / "compare.py"
SMOKE_TEST_FLAGS = (
    "--worlds 4 --samples 200 --ppo.minibatches 2 --ppo.epochs 1 --task.curriculum.variants 1 --world-model.updates 1 "
    "--world-model.batch 2 --world-model.ticks 3 --world-model.replay-ticks 8 --monitor.evaluation-trials 0 "
    "--method.switch-iterations 1"
)


@pytest.fixture(scope="module")
def train_preset(tmp_path_factory):
    """A cached function from a preset to its run directory and JSON results."""

    @functools.lru_cache(None)
    def train_once(preset):
        run_directory = tmp_path_factory.mktemp("runs") / preset
        return run_directory, train(["--preset", preset, "--out", str(run_directory), *SMOKE_TEST_FLAGS.split()]).data

    return train_once


def run_study(study, policies, output_directory, **options):
    return CompareCommand(
        study=study, policies=policies, output_directory=output_directory, trial_count=4, seeds=(0,), **options
    ).run()


@pytest.mark.parametrize("preset", [name for name in RECIPES if name != "default"])
def test_preset_trains_and_evaluates(train_preset, preset):
    run_directory, results = train_preset(preset)
    assert (results["finished"], results["samples"], results["skipped_updates"]) == (True, 200, 0)
    assert (run_directory / "bundle").exists() == bool(results["bundle"]) == preset.startswith("no-")
    policy = results["bundle"] or str(run_directory)
    command = EvaluateCommand(policy=policy, trial_count=4, seeds=(0,), conditions=("noisy",), multipliers=(2.0,))
    evaluation = command.run().data
    assert evaluation["cells"]["noisy"]["all"]["trials"] == 4
    assert (evaluation["switch"] or {}).get("multiplier") == (2 if "switch" in preset else None)


def test_baseline_resumes(train_preset):
    run_directory, _ = train_preset("hiking")
    assert train(["--out", str(run_directory), "--resume", "--samples", "300"]).data["samples"] == 300


def test_init_requires_same_method(train_preset, tmp_path):
    bundle_path = train_preset("no-moe")[0] / "bundle"
    assert read_weights(str(bundle_path)).method.mixture is False
    assert Bundle.load(bundle_path).manifest.provenance.samples == 200
    for preset, init_source in (("blind", "default"), ("default", bundle_path)):
        with pytest.raises(CapError, match=r"other --method\.\* settings"):
            train(["--preset", preset, "--init", str(init_source), "--out", str(tmp_path / "run")])
    assert not (tmp_path / "run").exists()


def test_table_lists_all_methods_and_fills_evaluated_rows(train_preset, tmp_path):
    path_with_markup = tmp_path / "a|b <i>$x$"
    path_with_markup.symlink_to(train_preset("pie")[0])
    policies = (str(path_with_markup), str(train_preset("blind")[0]))
    results = run_study("table1", policies, tmp_path / "new" / "out").data
    assert [(row["method"], row["samples"]) for row in results["policies"]] == [("pie", 200), ("blind", 200)]
    json_text, markdown = (Path(name).read_text() for name in results["files"])
    assert json.loads(json_text)["policies"] == results["policies"]
    lines = markdown.split("Noisy:")[1].splitlines()
    rows = {line.split(" | ")[0][2:]: line for line in lines if line.startswith("| ")}
    assert [title for title in rows if "not run" not in rows[title]] == ["Method", "PIE", "Blind"]
    assert len(rows) == 9
    assert r"a\|b \<i\>\$x\$ | 200 | 0.0 |" in rows["PIE"]
    assert rows["PIE"].endswith("| 88.4 |")


def test_sweep_has_eight_conditions_and_plot(train_preset, tmp_path):
    scores = run_study("sweep", (str(train_preset("blind")[0]),), tmp_path).data["policies"][0]["cells"]
    assert [summaries["all"]["trials"] for summaries in scores.values()] == [4] * 8
    assert set(scores["severe"]) == {"stair", "all"}
    level_ranges = [condition.corruption[1:] for condition in SWEEP_CONDITIONS.values()]
    assert level_ranges == [(0, 3), *((level, level) for level in (0, 1, 3, 5, 7, 9, 9))]
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_table_a7_splits_trials_among_five_terrains(train_preset, tmp_path):
    result = run_study("a7", (str(train_preset("blind")[0]),), tmp_path)
    scores = result.data["policies"][0]["cells"]
    assert [summaries["all"]["trials"] for summaries in scores.values()] == [5, 5, 5, 4]
    corruptions = [condition.corruption for condition in MATCHED_CONDITIONS.values()]
    assert corruptions[1:3] == [("degraded", 0, 3), ("degraded", 7, 9)]
    assert "| Binary-switch (matched) | not run |" in result.text


def test_recovery_measures_default_policy_but_not_untrained_one(train_preset, tmp_path):
    command = [sys.executable, COMPARE_SCRIPT, "recovery", "default", train_preset("no-feature-dropout")[0]]
    flags = ["--out", tmp_path, "--trials", "4", "--seeds", "0", "--json"]
    results = json.loads(subprocess.check_output([*command, *flags]))
    default, untrained = (row["recovery"] for row in results["policies"])
    assert (default["measured"], untrained["measured"]) == (default["successes"], 0)
    assert default["first_clearances_m"][0] > default["steady_clearance_m"] + 0.05
    assert 0 < default["extra_steps"] < 4
    assert (tmp_path / "recovery.png").exists()


@pytest.mark.parametrize(
    ("policies", "output_name", "options", "message"),
    [
        (("default",), None, {}, "Specify the output directory"),
        (("default",), "used", {}, "sweep.md already exists"),
        (("default",), "used/sweep.md", {}, "it is a file"),
        (("default", "default"), "new", {}, "no duplicates"),
        (("default", "missing"), "new", {}, "Cannot read"),
        (("default",), "new", {"multipliers": (math.nan,)}, "--multipliers is nan"),
    ],
)
def test_rejects_invalid_input_before_writing(tmp_path, policies, output_name, options, message):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "sweep.md").write_text("existing")
    with pytest.raises(CapError, match=message):
        run_study("sweep", policies, output_name and tmp_path / output_name, **options)
    assert [(path.name, path.read_text()) for path in tmp_path.glob("*/*")] == [("sweep.md", "existing")]
    assert not (tmp_path / "new").exists()
