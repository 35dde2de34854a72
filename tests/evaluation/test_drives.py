import numpy as np
import pytest

from cap_cli.commands.drive import DriveCommand
from cap_evaluation.drives import measure_motion, run_drive
from cap_evaluation.summary import summarize_drives
from cap_sim.config import SceneConfig


def test_motion_is_measured_in_heading_frame():
    """Walk left at 0.3 m/s for 2 s, while turning at 1 rad/s across the heading's wraparound at π."""
    heading_rad = 3 + np.arange(101) * 0.02
    path_m = 0.3 * np.exp(1j * heading_rad)
    motion = measure_motion(np.stack([path_m.real, path_m.imag, np.angle(path_m)], 1))
    assert motion.velocity == pytest.approx((0, 0.3, 1), abs=0.004)
    assert motion.max_displacement_m == pytest.approx(0.6 * np.sin(1))


def test_summary_excludes_falls_from_metrics():
    assert summarize_drives([{"drift_m": 1.0}, None, {"drift_m": 2.0}]) == {
        "trials": 3,
        "falls": 1,
        "figures": {"drift_m": {"mean": 1.5, "max": 2.0}},
    }
    assert summarize_drives([None]) == {"trials": 1, "falls": 1, "figures": {}}


def test_fall_returns_no_metrics(bundle):
    assert run_drive(bundle, "cpu", "gait_gap", SceneConfig(depth="cover", blind_walk=True)) is None


@pytest.fixture(scope="module")
def metrics():
    """The default bundle's metrics, by maneuver name."""
    names = ("stand", "turn", "backwards", "sideways", "forwards_0.3", "forwards_1.0", "pause_slope", "gait_flat")
    summaries = DriveCommand(maneuver_names=names, num_trials=1, num_jobs=1).run().data["manoeuvres"]
    assert [name for name in names if summaries[name]["falls"]] == []
    return {name: {key: metric["max"] for key, metric in summaries[name]["figures"].items()} for name in names}


def test_default_bundle_stands_turns_tracks_speed_and_stops(metrics):
    assert metrics["stand"]["drift_m"] < 0.1
    assert metrics["turn"]["rate_error_rad_s"] < 0.1
    assert metrics["pause_slope"]["reached_goal"] == 1
    for name in ("sideways", "forwards_0.3", "forwards_1.0"):
        assert metrics[name]["speed_error_m_s"] < 0.1, name
        assert metrics[name]["stopping_m"] < 0.6, name


def test_default_bundle_walks_backward_and_stops(metrics):
    """The error exceeds the target of 0.1 m/s here, as docs/results.md states. Standing still would give 0.3 m/s."""
    assert metrics["backwards"]["speed_error_m_s"] < 0.15
    assert metrics["backwards"]["stopping_m"] < 0.6


def test_default_gait_has_clearance_symmetry_and_no_flight(metrics):
    gait = metrics["gait_flat"]
    assert 1.5 < gait["cadence_hz"] < 3
    assert gait["clearance_m"] > 0.06
    assert gait["flight_share"] < 0.02
    assert max(gait["swing_asymmetry"], gait["step_length_asymmetry"]) < 0.2
