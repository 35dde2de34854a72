import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import imageio_ffmpeg
import numpy as np
import pytest

from cap_cli.commands.corrupt import CorruptCommand
from cap_cli.commands.sim import SimCommand
from cap_core.errors import CapError
from cap_core.utils import settings
from cap_sim.trial import compute_wilson_interval

BLIND_GAP_ARGUMENTS = ("sim", "--terrain", "gap", "--depth", "cover", "--blind-walk")


def run_cap(*arguments, exit_code=0, prefix=()):
    """Run `cap ARGUMENTS --json`, and return its standard output, which must be one JSON object."""
    command = [*prefix, sys.executable, "-m", "cap_cli.main", *map(str, arguments), "--json"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert process.returncode == exit_code, process.stderr
    assert "Traceback" not in process.stderr
    return json.loads(process.stdout)


def test_bundle_describes_default_bundle(bundle):
    result = run_cap("bundle")
    assert (result["path"], result["format_version"]) == (str(bundle.path), 1)


@pytest.mark.parametrize("command", [SimCommand(), CorruptCommand("bag", Path("copy"))], ids=["sim", "corrupt"])
def test_requires_python_310(monkeypatch, command):
    monkeypatch.setattr(settings, "sys", SimpleNamespace(version_info=(3, 8, 10)))
    with pytest.raises(CapError, match=r"needs Python 3\.10"):
        command.run()


@pytest.fixture(scope="module")
def blind_gap_result():
    return run_cap(*BLIND_GAP_ARGUMENTS, "--trials", 4, "--jobs", 2)


def test_falls_into_gap_without_depth(blind_gap_result):
    counts = [blind_gap_result[key] for key in ("trials", "successes", "falls", "off_course", "timeouts")]
    assert counts == [4, 0, 4, 0, 0]


def test_outcomes_are_independent_of_job_count(blind_gap_result):
    result = run_cap(*BLIND_GAP_ARGUMENTS, "--seed", 2, "--trials", 2, "--jobs", 1)
    assert result["outcomes"] == blind_gap_result["outcomes"][2:]


@pytest.mark.long
def test_drive_deduplicates_maneuvers():
    summaries = run_cap("drive", "--only", "backwards", "sideways", "backwards", "--trials", 2)["manoeuvres"]
    assert [(name, summary["trials"]) for name, summary in summaries.items()] == [("backwards", 2), ("sideways", 2)]


@pytest.mark.long
def test_video_shows_robot_raw_and_denoised_depth(tmp_path):
    result = run_cap("sim", "--depth", "noisy", "--video", tmp_path / "new directory" / "-run.mp4")
    metadata, *frames = imageio_ffmpeg.read_frames(result["video"])
    assert metadata["duration"] > result["outcomes"][0]["time_s"]
    robot, raw, denoised = np.split(np.frombuffer(frames[50], np.uint8).reshape(336, -1, 3).astype(int), [592, 1040], 1)
    assert min(robot.std(), raw.std(), denoised.std()) > 20
    assert np.abs(np.diff(raw, axis=1)).mean() > 3 * np.abs(np.diff(denoised, axis=1)).mean()


@pytest.mark.long
def test_viewer_keeps_outcome_and_requires_display(blind_gap_result):
    with_display = ["xvfb-run", "--auto-servernum", "sh", "-c", '"$@" 2>/dev/null', "-"]
    result = run_cap(*BLIND_GAP_ARGUMENTS, "--viewer", prefix=with_display)
    assert result["outcomes"] == blind_gap_result["outcomes"][:1]
    without_display = ["env", "--unset=DISPLAY", "--unset=WAYLAND_DISPLAY"]
    assert "needs a display" in run_cap(*BLIND_GAP_ARGUMENTS, "--viewer", prefix=without_display, exit_code=2)["error"]


@pytest.mark.real_time
def test_bench_reports_ordered_percentiles():
    result = run_cap("bench", "--seconds", 1)
    for key in ("policy_ms", "world_model_ms", "lowcmd_period_ms"):
        assert 0 < result[key]["p50"] <= result[key]["p99"] <= result[key]["max"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["bundle", "/missing"], "No bundle at /missing"),
        (["sim", "--bundle", "/missing"], "No bundle at /missing"),
        (["sim", "--trials", 0], "trials is 0"),
        (["sim", "--seed", -1], "seed is -1"),
        (["sim", "--speed", 2], "trained up to 1.0"),
        (["sim", "--mode-machine", 9], "not a legged G1 variant"),
        (["sim", "--mode-machine", 2], "the bundle supports"),
        (["sim", "--mjcf", "/missing.xml"], "No MuJoCo model"),
        (["sim", "--video", "notes.txt"], ".mp4"),
        (["sim", "--terrain", "lava"], "--help"),
        (["sim", "--angle", 60], "angle is 60"),
        (["sim", "--extra-delay", "nan"], "extra_delay is nan"),
        (["sim", "--fault", "cover", "--fault-distance", 9], "fault_distance is 9"),
        (["up", "--sim", "--once", "--dry-run"], "no trial"),
        (["doctor", "--sim", "--dds-domain", 0], "between 1 and"),
        (["doctor", "--sim", "--dds-domain", 57, "--ros-domain", 57], "are both 57"),
        (["drive", "--only", "stnd"], "Did you mean 'stand'"),
        (["drive", "--trials", 0], "trials is 0"),
        (["drive", "--speed", 2, "--only", "gait_flat"], "trained up to 1.0"),
        (["bench", "--provider", "cuda"], "onnxruntime-gpu"),
        (["up", "--interface", "lo", "--dds-domain", 9, "--once"], "Add --sim"),
    ],
)
def test_bad_input_exits_with_error_message(arguments, expected_message):
    assert expected_message in run_cap(*arguments, exit_code=2)["error"]


def test_wilson_interval_matches_reference_values():
    assert compute_wilson_interval(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert compute_wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "extra"), [("bundle", "cpu"), ("sim", "sim"), ("up --sim", "sim"), ("replay x", "replay")]
)
def test_missing_module_error_names_its_extra(arguments, extra):
    program = "import sys; sys.modules['onnxruntime'] = None; from cap_cli.main import main; main()"
    process = subprocess.run([sys.executable, "-c", program, *arguments.split()], capture_output=True, text=True)
    assert process.returncode == 2
    assert "needs onnxruntime" in process.stderr
    assert process.stderr.endswith(f"pip install '.[{extra}]'\n")
