"""End-to-end tests of `cap-train`."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cap_core.bundle.storage import Bundle
from cap_core.errors import CapError
from cap_training.checkpoints import file_names
from cap_training.checkpoints.archive import read_archive
from cap_training.checkpoints.run_directory import lock_run_directory
from cap_training.commands.evaluate import EvaluateCommand
from cap_training.commands.train import train
from cap_training.envs.mdp.rewards import REWARD_TERMS
from training_rig import assert_tensors_equal

ROOT = Path(__file__).parents[3]
TRAIN_SCRIPT, EVALUATE_SCRIPT = (ROOT / "training" / name for name in ("train.py", "evaluate.py"))
REPORT_RANK_SCRIPT = Path(__file__).with_name("report_rank.py")
SMALL_RUN_ARGUMENTS = [
    *("--preset", "debug", "--worlds", "4", "--task.curriculum.variants", "1", "--ppo.epochs", "1"),
    *("--world-model.updates", "1", "--world-model.batch", "2", "--monitor.evaluation-trials", "0"),
]
SINGLE_THREAD_ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1"}


def run_python(*arguments):
    """Run Python with `arguments` and --json. Return the exit code and the parsed output."""
    command = [sys.executable, *map(str, arguments), "--json"]
    process = subprocess.run(command, capture_output=True, text=True, env=SINGLE_THREAD_ENVIRONMENT)
    assert "Traceback" not in process.stderr, process.stderr
    return process.returncode, json.loads(process.stdout)


def train_in_process(*arguments):
    """Train without a subprocess' startup time. One thread gives the same summation order as `run_python`."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return train(list(map(str, arguments))).data
    finally:
        torch.set_num_threads(thread_count)


def snapshot_directory(directory):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in directory.rglob("*")}


@pytest.fixture(scope="module")
def debug_run(tmp_path_factory):
    """The run directory and the JSON results of `--preset debug`."""
    run_directory = tmp_path_factory.mktemp("runs") / "new directory" / "débug"
    exit_code, results = run_python(TRAIN_SCRIPT, "--preset", "debug", "--out", run_directory)
    assert exit_code == 0
    return run_directory, results


@pytest.fixture
def debug_directory(debug_run):
    return debug_run[0]


def test_debug_preset_exports_runnable_bundle(debug_run):
    run_directory, results = debug_run
    assert {path.name for path in run_directory.iterdir()} == set(file_names.ALL)
    assert [results[key] for key in ("finished", "samples", "blow_ups", "contact_overflows")] == [True, 8000, 0, 0]
    provenance = Bundle.load(run_directory / "bundle").manifest.provenance
    assert (provenance.samples, len(provenance.scores)) == (8000, 12)
    assert provenance.configuration == json.loads((run_directory / "config.json").read_text())
    (evaluation,) = map(json.loads, (run_directory / file_names.EVALUATIONS).read_text().splitlines())
    assert (evaluation["samples"], evaluation["device"], evaluation["cells"]) == (8000, "1 × CPU", results["scores"])
    exit_code, sim_results = run_python("-m", "cap_cli.main", "sim", "--bundle", run_directory / "bundle")
    assert (exit_code, sim_results["trials"]) == (0, 1)


def test_logs_tensorboard_scalars_and_images(debug_directory):
    events = EventAccumulator(str(debug_directory / "tensorboard")).Reload()
    expected_tags = {
        "level/stair",
        "noise_level/gap",
        "success/stair",
        "gate/expert_3",
        "evaluation/noisy_gap",
        "faults/blow_ups",
        *(f"reward/{name}" for name in REWARD_TERMS),
    }
    assert expected_tags <= set(events.Tags()["scalars"])
    assert [event.step for event in events.Scalars("world_model/depth")] == [1600, 3200, 4800, 6400, 8000]
    image = events.Images("input, denoised, target")[0]
    assert (image.width, image.height) == (3 * 64, 6 * 48)


def test_checkpoint_and_bundle_have_equal_scores(debug_directory):
    arguments = ["--trials", "4", "--seeds", "0", "1", "--cells", "full_failure"]
    exit_code, checkpoint_results = run_python(EVALUATE_SCRIPT, debug_directory / file_names.CHECKPOINT, *arguments)
    bundle_result = EvaluateCommand(
        policy=str(debug_directory / "bundle"), trial_count=4, seeds=(0, 1), conditions=("full_failure",)
    ).run()
    checkpoint_summary, bundle_summary = (
        results["cells"]["full_failure"]["stair"] for results in (checkpoint_results, bundle_result.data)
    )
    assert (exit_code, checkpoint_summary["trials"], checkpoint_summary["falls"]) == (0, 8, bundle_summary["falls"])
    assert checkpoint_summary["mean_return"] == pytest.approx(bundle_summary["mean_return"], rel=0.02)
    assert "Full failure" in bundle_result.text


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("--preset debug", "already contains checkpoint.safetensors"),
        ("--resume --preset paper", "started with debug"),
        ("--resume --ppo.epochs 4", "--ppo.epochs is 4, but the run was started with 3"),
        ("--resume --minutes 0", "--minutes is 0"),
        ("--preset debgu", "Did you mean 'debug'"),
    ],
)
def test_rejected_command_leaves_run_unchanged(debug_directory, command_line, message):
    snapshot = snapshot_directory(debug_directory)
    with pytest.raises(CapError, match=message):
        train([*command_line.split(), "--out", str(debug_directory)])
    assert snapshot_directory(debug_directory) == snapshot


def test_rejects_locked_run_directory(debug_directory):
    with lock_run_directory(debug_directory), pytest.raises(CapError, match="Another run is writing"):
        train(["--resume", "--out", str(debug_directory)])


def test_leaves_truncated_checkpoint_unchanged(debug_directory, tmp_path):
    (tmp_path / file_names.CHECKPOINT).write_bytes((debug_directory / file_names.CHECKPOINT).read_bytes()[: 10**6])
    snapshot = snapshot_directory(tmp_path)
    with pytest.raises(CapError, match="truncated"):
        train(["--resume", "--out", str(tmp_path)])
    assert snapshot_directory(tmp_path) == snapshot


@pytest.mark.parametrize(
    ("command_line", "message"),
    [("--resume", "Nothing to resume"), ("--worlds 3", "multiple"), ("--no-such-option", "invalid")],
)
def test_rejected_command_exits_with_2_and_creates_no_directory(tmp_path, command_line, message):
    exit_code, results = run_python(TRAIN_SCRIPT, "--preset", "debug", "--out", tmp_path / "run", *command_line.split())
    assert (exit_code, message in results["error"], list(tmp_path.iterdir())) == (2, True, [])


def test_missing_weights_create_no_directory(tmp_path):
    with pytest.raises(CapError, match="Cannot read"):
        train_in_process(*SMALL_RUN_ARGUMENTS, "--init", "nowhere", "--out", tmp_path / "run")
    assert list(tmp_path.iterdir()) == []


def test_requires_output_directory(tmp_path):
    (tmp_path / "file").write_text("existing")
    for arguments, message in (([], "with --out"), (["--out", str(tmp_path / "file")], "it is a file")):
        with pytest.raises(CapError, match=message):
            train([*SMALL_RUN_ARGUMENTS, *arguments])


def test_resumes_exactly_after_signals(tmp_path, bundle):
    arguments = [*SMALL_RUN_ARGUMENTS, "--samples", "1200", "--init", "default"]
    assert train_in_process(*arguments, "--out", tmp_path / "uninterrupted")["finished"]
    arguments += ["--out", tmp_path / "interrupted"]
    for signal_number, resume_flags in ((signal.SIGINT, []), (signal.SIGTERM, ["--resume"])):
        command = [sys.executable, TRAIN_SCRIPT, *map(str, arguments), *resume_flags, "--json"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=SINGLE_THREAD_ENVIRONMENT
        ) as process:
            next(line for line in process.stderr if "%|" in line or line == "\n")  # Waits for the progress bar.
            process.send_signal(signal_number)
            results = json.loads(process.communicate()[0])
        assert (process.returncode, results["finished"]) == (128 + signal_number, False)
        assert read_archive(Path(results["checkpoint"])).header.progress.samples == results["samples"] > 0
        total_sample_count = bundle.manifest.provenance.samples + results["samples"]
        assert Bundle.load(results["bundle"]).manifest.provenance.samples == total_sample_count
    assert train_in_process("--resume", "--out", tmp_path / "interrupted")["samples"] == 1200
    assert_tensors_equal(
        *(read_archive(tmp_path / name / file_names.CHECKPOINT).tensors for name in ("uninterrupted", "interrupted"))
    )


@pytest.mark.parametrize(("honor_nohup", "expected_exit_code"), [(True, 0), (False, 129)])
def test_sighup_under_nohup_stops_robot_but_not_training(honor_nohup, expected_exit_code):
    code = (
        "import signal; from cap_core.utils.process import StopSignal; "
        f"stop_signal = StopSignal({honor_nohup}); signal.raise_signal(signal.SIGHUP); exit(stop_signal.exit_code)"
    )
    assert subprocess.run(["nohup", sys.executable, "-c", code], capture_output=True).returncode == expected_exit_code


@pytest.mark.long
def test_time_budget_ends_run_and_larger_budget_extends_it(tmp_path):
    first_results = train_in_process(*SMALL_RUN_ARGUMENTS, "--minutes", "0.001", "--out", tmp_path)
    assert first_results["finished"]
    assert first_results["seconds"] >= 0.06
    flags = ["--monitor.checkpoint-minutes=0", "--monitor.evaluation-minutes=0", "--monitor.evaluation-trials=4"]
    sample_count = first_results["samples"]
    second_results = train_in_process("--resume", "--samples", sample_count + 200, *flags, "--out", tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("evaluation/clean_all")
    assert [event.step for event in events] == [sample_count + 100, second_results["samples"]]


@pytest.mark.long
def test_two_ranks_share_weights_and_resume_exactly(tmp_path):
    def run_two_ranks(run_name, *arguments):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
        return run_python(*launcher, REPORT_RANK_SCRIPT, "--out", tmp_path / run_name, *arguments)[1]

    def read_checksums(run_name):
        return [json.loads((tmp_path / run_name / f"rank{rank}.json").read_text()) for rank in (0, 1)]

    results = run_two_ranks("uninterrupted", *SMALL_RUN_ARGUMENTS, "--samples", 800, "--monitor.checkpoint-minutes", 0)
    assert results["samples"] == 800
    checksums = read_checksums("uninterrupted")
    assert checksums[0]["shared"] == checksums[1]["shared"]
    assert checksums[0]["local"] != checksums[1]["local"]

    assert read_archive(tmp_path / "halfway" / file_names.CHECKPOINT).header.progress.samples == 400
    run_two_ranks("halfway", "--resume")
    assert read_checksums("halfway") == checksums


@pytest.mark.long
def test_throughput_benchmark_reports_each_stage():
    exit_code, results = run_python(ROOT / "benchmarks" / "throughput.py", *SMALL_RUN_ARGUMENTS, "--iterations", 1)
    assert (exit_code, len(results["stages_ms"])) == (0, 5)
    assert results["steps_per_s"] == pytest.approx(100_000 / results["iteration_ms"])
