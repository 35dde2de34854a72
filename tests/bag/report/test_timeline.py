import numpy as np
import pytest

from cap_bag.report.timeline import compute_depth_rmse_m
from cap_cli.commands.sim import SimCommand
from foreign_bags import run_replay


def test_depth_rmse_clips_and_ignores_invalid_pixels():
    clean_m, depth_m = np.array([1.0, 0.0, 4.0, 1.0]), np.array([0.0, 2.0, 9.0, 1.6])
    assert compute_depth_rmse_m(depth_m, clean_m) == pytest.approx(np.sqrt((0.8**2 + 0.6**2) / 3))


def test_lists_fault_event_with_cause(tmp_path):
    SimCommand(fault="state", fault_distance=2.5, record_directory=str(tmp_path / "bag")).run()
    result = run_replay(tmp_path / "bag", tmp_path)
    (fault_event,) = (event for event in result["events"] if event["kind"] == "trip")
    assert fault_event["text"] == "damping: the robot state timed out"
    assert fault_event["text"] in result["text"]
    assert result["reproduced"]
