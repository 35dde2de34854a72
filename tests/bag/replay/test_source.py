"""Timing and robot state of third-party bags."""

import sqlite3
from dataclasses import replace

import numpy as np
import pytest

from cap_core.robot import observation
from foreign_bags import (
    RAW_STREAM,
    SCENE_M,
    START_NS,
    CameraStream,
    assert_replays_scene,
    generate_lowstate_messages,
    make_compressed_stream,
    run_replay,
    write_bag,
)


def test_low_frame_rate_drops_frames_and_warns(tmp_path):
    result = run_replay(write_bag(tmp_path / "bag", CameraStream(rate_hz=5, duration_s=0.4)), tmp_path)
    np.testing.assert_array_equal(result["arrays"]["depth"][::2], SCENE_M[:5:2])
    assert result["arrays"]["frame_use"].tolist() == [0, 1, 0, 1, 0]
    assert "depth rate is only" in result["warnings"][0]


def test_ignores_large_step_of_log_clock(tmp_path):
    bag = write_bag(tmp_path / "bag", RAW_STREAM, storage="SQLITE3")
    with sqlite3.connect(bag / "bag.db3") as database:
        database.execute("UPDATE messages SET timestamp = timestamp - 1e18 WHERE timestamp < ?", [START_NS + 24e7])
    assert "The header stamps are used" in assert_replays_scene(bag, tmp_path)["warnings"][0]


@pytest.mark.parametrize("scale", [0, 0.01, 3])
def test_uses_header_stamps_if_log_clock_rate_differs(tmp_path, scale):
    bag = write_bag(tmp_path / "bag", RAW_STREAM, storage="SQLITE3")
    with sqlite3.connect(bag / "bag.db3") as database:
        database.execute("UPDATE messages SET timestamp = id + CAST((timestamp - ?) * ? AS INTEGER)", [START_NS, scale])
    assert "The header stamps are used" in assert_replays_scene(bag, tmp_path)["warnings"][0]


def test_damaged_image_counts_as_dropped(tmp_path):
    stream = replace(make_compressed_stream("16UC1; compressedDepth"), rate_hz=10)
    bag = write_bag(tmp_path / "bag", stream, storage="SQLITE3")
    with sqlite3.connect(bag / "bag.db3") as database:
        (data,) = database.execute("SELECT data FROM messages WHERE id = 5").fetchone()
        database.execute("UPDATE messages SET data = ? WHERE id = 5", [data.replace(b"IHDR", b"????")])
    result = run_replay(bag, tmp_path)
    assert result["arrays"]["frame_use"].tolist() == [0, 0, 1, 0, 0, 0]
    assert result["warnings"] == ["Depth images dropped because they cannot be decoded: 1."]


def test_derives_proprio_and_actions_from_lowstate(tmp_path, bundle):
    states = list(generate_lowstate_messages(knee_torque_nm=30.0))
    low_rate_states = [("/lf/lowstate", *message[1:]) for message in states[::25]]
    bag = write_bag(tmp_path / "bag", RAW_STREAM, raw_messages=states + low_rate_states, storage="SQLITE3")
    result = assert_replays_scene(bag, tmp_path)
    assert (result["body"], result["warnings"]) == ("lowstate", [])
    assert "from /lowstate" in result["text"]
    proprio, control = result["arrays"]["proprio"][2, 0], bundle.manifest.control
    np.testing.assert_allclose(proprio[:9], [0.1, 0.2, 0.3, 0.96, 0, -0.28, 0.25, 0, 0], atol=1e-6)
    np.testing.assert_allclose(proprio[observation.JOINT_ANGLE], np.arange(12) / 100 + 0.2, atol=1e-6)
    target_rad = 0.03 + 0.22 + (30 + control.kd[3] * 0.5) / control.kp[3]  # From the state of the next step.
    expected_action = (target_rad - control.default_pose[3]) / control.action_scale
    assert result["arrays"]["recorded_action"][2, 0, 3] == pytest.approx(expected_action, abs=1e-5)
    assert np.isfinite(result["arrays"]["action"]).all()
