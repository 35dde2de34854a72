"""The bags that `cap corrupt` writes."""

from dataclasses import replace

import numpy as np
import pytest
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import Reader

from cap_bag.io.realsense_recording import write_realsense_recording
from cap_cli.commands.corrupt import CorruptCommand
from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.errors import CapError
from cap_core.utils.cli import parse_command_line
from foreign_bags import (
    DATA_DIRECTORY,
    RAW_STREAM,
    ROS1_TYPESTORE,
    ROS2_TYPESTORE,
    SCENE_M,
    START_NS,
    WIDE_CAMERA,
    CameraStream,
    make_color_stream,
    read_bag,
    render_scene_mm,
    run_replay,
    write_bag,
)


def run_corrupt(bag, output_path, **options):
    return CorruptCommand(str(bag), output_path, **options).run().data


@pytest.mark.parametrize(
    ("name", "storage", "stream"),
    [
        ("bag", "MCAP", RAW_STREAM),
        ("bag", "SQLITE3", CameraStream(image_format="32FC1")),
        ("bag", "MCAP", CameraStream("/d435/depth/image/compressedDepth", image_format="32FC1; compressedDepth png")),
        ("bag", "MCAP", CameraStream(image_format="16UC1; compressedDepth rvl", intrinsics=NETWORK_CAMERA)),
        ("ros1.bag", None, RAW_STREAM),
    ],
)
def test_changes_only_pixels_and_matches_replay_corrupt(tmp_path, name, storage, stream):
    raw_messages = [("/lowcmd", "unitree_hg/msg/LowCmd", START_NS + 5, b"\0\1\0\0data")] if storage else []
    bag = write_bag(tmp_path / name, stream, make_color_stream(stream), storage=storage, raw_messages=raw_messages)
    output_path = tmp_path / f"out{bag.suffix}"
    assert run_corrupt(bag, output_path, profile="degraded", level=8, seed=3)["changed"] == 16
    original, copied = read_bag(bag), read_bag(output_path)
    original_images, copied_images = original.pop(stream.topic), copied.pop(stream.topic)
    assert copied == original
    type_name = "sensor_msgs/msg/CompressedImage" if ";" in stream.image_format else "sensor_msgs/msg/Image"
    deserialize = ROS2_TYPESTORE.deserialize_cdr if storage else ROS1_TYPESTORE.deserialize_ros1
    assert [(time_ns, deserialize(data, type_name).header) for time_ns, data in copied_images] == [
        (time_ns, deserialize(data, type_name).header) for time_ns, data in original_images
    ]
    expected_m = run_replay(bag, tmp_path, corrupt="degraded:8", seed=3)["arrays"]["depth"]
    np.testing.assert_allclose(run_replay(output_path, tmp_path)["arrays"]["depth"], expected_m, atol=2e-3)
    assert np.abs(expected_m - SCENE_M).mean() > 0.3


def test_single_file_copy_is_not_merged_with_original(tmp_path):
    bag = write_bag(tmp_path / "bag", RAW_STREAM)
    run_corrupt(bag, bag / "corrupted.mcap")
    assert run_replay(bag / "corrupted.mcap", tmp_path)["corruption"] == "degraded:8, seed 0"
    with pytest.raises(CapError, match="same topics at the same times"):
        run_replay(bag, tmp_path)
    with pytest.raises(CapError, match="is MCAP"):
        run_corrupt(bag / "bag.mcap", tmp_path / "out.bag")


def test_preserves_qos_profiles(tmp_path):
    unset_duration = QosTime(0, 0)
    latched = Qos(
        QosHistory.KEEP_LAST,
        1,
        QosReliability.BEST_EFFORT,
        QosDurability.TRANSIENT_LOCAL,
        unset_duration,
        unset_duration,
        QosLiveliness.AUTOMATIC,
        unset_duration,
        False,
    )
    run_corrupt(write_bag(tmp_path / "bag", RAW_STREAM, qos=[latched]), tmp_path / "out")
    with Reader(tmp_path / "out") as reader:
        assert [connection.ext.offered_qos_profiles for connection in reader.connections] == [[latched]] * 2
        assert len(list(reader.messages())) == 32


def test_seed_determines_output(tmp_path):
    bag = write_bag(tmp_path / "bag", RAW_STREAM)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert run_corrupt(bag, tmp_path / name, seed=seed)["corruption"] == f"degraded:8, seed {seed}"
    assert read_bag(tmp_path / "a") == read_bag(tmp_path / "b") != read_bag(tmp_path / "c")


def test_preserves_realsense_depth_unit_and_intrinsics(tmp_path):
    ros2_bag, ros1_bag = tmp_path / "viewer.db3", DATA_DIRECTORY / "realsense_2.56.bag"
    frames = np.stack([render_scene_mm(WIDE_CAMERA, 0) * 10] * 3)
    write_realsense_recording(ros2_bag, frames, WIDE_CAMERA, meters_per_unit=0.0001)
    for bag, output_path in ((ros2_bag, tmp_path / "out"), (ros1_bag, tmp_path / "no_suffix")):
        run_corrupt(bag, output_path, channels=("salt_pepper",))
        depth_m = run_replay(output_path, tmp_path)["arrays"]["depth"][0]
        assert 0.4 < (depth_m == SCENE_M[0]).mean() < 0.6
        assert set(depth_m[depth_m != SCENE_M[0]]) == {0, 2.5}


def test_timed_faults_apply_only_within_intervals(tmp_path):
    bag = write_bag(tmp_path / "bag", replace(RAW_STREAM, duration_s=1.5, rate_hz=10))
    intervals = {
        "cover": ("0.15:0.35",),
        "glare": ("0.45:0.55",),
        "freeze": ("0.65:0.85",),
        "dropout": ("0.95:1.05", "1.35:"),
    }
    result = run_corrupt(bag, tmp_path / "out", **intervals)
    assert (result["changed"], result["dropped"], result["unchanged"]) == (5, 3, 8)
    original, copied = (dict(read_bag(path)[RAW_STREAM.topic]) for path in (bag, tmp_path / "out"))
    unchanged_times_ns = [time_ns for time_ns in original if copied.get(time_ns) == original[time_ns]]
    assert [round((time_ns - START_NS) / 1e8) for time_ns in unchanged_times_ns] == [0, 1, 4, 6, 9, 11, 12, 13]
    pixels = [ROS2_TYPESTORE.deserialize_cdr(data, "sensor_msgs/msg/Image").data.view("u2") for data in copied.values()]
    assert (pixels[2] == 0).mean() == pytest.approx(0.95, abs=0.02)
    assert pixels[6].tolist() == pixels[7].tolist() == pixels[8].tolist()
    arrays = run_replay(tmp_path / "out", tmp_path)["arrays"]
    assert (arrays["depth"][5] == 0).mean() == pytest.approx(1 / 3, abs=0.04)
    assert arrays["frame_use"][6:11].tolist() == [0, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 11}, "between 0 and 10"),
        ({"level": float("nan")}, "between 0 and 10"),
        ({"cover": ("3",)}, "START:END"),
        ({"glare": ("2:1",)}, "START:END"),
        ({"freeze": ("9:10",)}, "the bag lasts 0.5 s"),
        ({"seed": -1}, "seed"),
        ({"intrinsics": "1,1,100,60"}, "too wide"),
        ({"intrinsics": "425 425"}, "four numbers"),
    ],
)
def test_rejects_invalid_options_without_writing_output(tmp_path, options, message):
    bag = write_bag(tmp_path / "bag", RAW_STREAM)
    with pytest.raises(CapError, match=message):
        run_corrupt(bag, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == [bag]


def test_interval_flags_are_repeatable():
    command = parse_command_line(CorruptCommand, ["--cover", "1:2", "--cover", "3:", "bag", "out", "--freeze", ":0.5"])
    corruption = command.make_corruption(command.profile, command.level)
    assert str(corruption) == "cover 1:2, cover 3:inf, freeze 0:0.5, seed 0"


def test_never_overwrites_existing_path(tmp_path):
    bag = write_bag(tmp_path / "bag", RAW_STREAM)
    (tmp_path / "file").write_text("user data")
    original = read_bag(bag)
    for output_path in (bag, tmp_path / "file", tmp_path):
        with pytest.raises(CapError, match="never overwritten"):
            run_corrupt(bag, output_path)
    assert (read_bag(bag), (tmp_path / "file").read_text()) == (original, "user data")
