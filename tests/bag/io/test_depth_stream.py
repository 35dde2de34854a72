"""Discovery and decoding of the depth stream in third-party bags."""

from dataclasses import replace

import numpy as np
import pytest

from cap_bag.io.realsense_recording import write_realsense_recording
from cap_core.camera.intrinsics import NETWORK_CAMERA, Intrinsics
from cap_core.errors import CapError
from foreign_bags import (
    DATA_DIRECTORY,
    RAW_STREAM,
    SCENE_M,
    WIDE_CAMERA,
    CameraStream,
    assert_replays_scene,
    make_color_stream,
    make_compressed_stream,
    render_scene_mm,
    run_replay,
    write_bag,
)


@pytest.mark.parametrize(
    "stream",
    [
        CameraStream(image_format="32FC1"),
        CameraStream(image_format="mono16"),
        make_compressed_stream("16UC1; compressedDepth"),
        make_compressed_stream("16UC1; compressedDepth png"),
        make_compressed_stream("16UC1; png compressed "),
        replace(make_compressed_stream("16UC1; compressedDepth rvl"), intrinsics=NETWORK_CAMERA),
        make_compressed_stream("32FC1; compressedDepth png"),
        replace(make_compressed_stream("32FC1; compressedDepth rvl"), intrinsics=NETWORK_CAMERA),
        CameraStream(intrinsics=Intrinsics(640, 480, 385.0, 385.0, 322.4, 237.1), rate_hz=15),
        CameraStream(intrinsics=Intrinsics(1280, 720, 640.0, 640.0, 639.5, 359.5), rate_hz=10),
        CameraStream(intrinsics=NETWORK_CAMERA, rate_hz=90),
        CameraStream("/x", "/y", frame_id=""),
        CameraStream("/head/range", "/calibration/head"),
        CameraStream(stamp_offset_s=-1_699_999_000),
        CameraStream(stamp_offset_s=-0.04),
    ],
    ids=lambda stream: (
        f"{stream.topic}-{stream.image_format}-{stream.intrinsics.width}-{stream.rate_hz}-{stream.stamp_offset_s}"
    ),
)
def test_supports_any_encoding_topic_size_rate_and_clock(tmp_path, stream):
    is_quantized = stream.image_format.startswith("32FC1;")
    assert_replays_scene(write_bag(tmp_path / "bag", stream), tmp_path, 1e-3 if is_quantized else 1e-6)


def test_applies_depth_unit_of_realsense_recording(tmp_path):
    frames = np.stack([render_scene_mm(WIDE_CAMERA, 0.0) * 10] * 3)
    write_realsense_recording(tmp_path / "viewer.db3", frames, WIDE_CAMERA, meters_per_unit=0.0001)
    np.testing.assert_array_equal(run_replay(tmp_path / "viewer.db3", tmp_path)["arrays"]["depth"][0], SCENE_M[0])


def test_reads_ros1_realsense_recording(tmp_path):
    """librealsense 2.56.5 recorded the scene at 64×48 and 10 Hz, with a depth unit of 0.1 mm."""
    assert_replays_scene(DATA_DIRECTORY / "realsense_2.56.bag", tmp_path)


def test_prefers_raw_depth_over_compressed_and_infrared(tmp_path):
    infrared = CameraStream("/d435/infra1/image_rect_raw", "/d435/infra1/camera_info", image_format="mono16")
    compressed = replace(make_compressed_stream("16UC1; compressedDepth png"), info_topic="")
    bag = write_bag(tmp_path / "bag", infrared, compressed, RAW_STREAM)
    assert assert_replays_scene(bag, tmp_path)["depth_topic"] == RAW_STREAM.topic


def test_ambiguous_depth_topic_requires_option(tmp_path):
    rear = CameraStream("/rear/depth/image", "/rear/depth/camera_info", NETWORK_CAMERA, frame_id="rear")
    bag = write_bag(tmp_path / "bag", RAW_STREAM, rear)
    with pytest.raises(CapError, match=f"--depth-topic: {RAW_STREAM.topic}, /rear/depth/image"):
        run_replay(bag, tmp_path)
    assert_replays_scene(bag, tmp_path, depth_topic="rear/depth/image")
    with pytest.raises(CapError, match=r"no depth images on /front\. Available topics: /d435"):
        run_replay(bag, tmp_path, depth_topic="/front")


def test_missing_intrinsics_require_option_despite_color_camera_info(tmp_path):
    bag = write_bag(tmp_path / "bag", replace(RAW_STREAM, info_topic=""), make_color_stream(RAW_STREAM))
    with pytest.raises(CapError, match=r"intrinsics of .* are missing.*--intrinsics.*/d435/color/camera_info"):
        run_replay(bag, tmp_path)
    assert_replays_scene(bag, tmp_path, intrinsics="106, 106, 106.3, 58.9")


@pytest.mark.parametrize(
    ("streams", "message"),
    [
        ([CameraStream(image_format="mono8")], "8-bit"),
        ([make_compressed_stream("16UC1; jpeg compressed ")], "8-bit"),
        ([CameraStream(image_format="mono8"), CameraStream("/d435/ir", "", image_format="mono16")], "8-bit"),
        ([make_color_stream(RAW_STREAM)], "no depth images.*Available topics: /d435/color"),
        ([CameraStream(info_topic="")], "intrinsics .* are missing"),
        (
            [
                CameraStream(info_topic=""),
                CameraStream("/d435/rgb", RAW_STREAM.info_topic, NETWORK_CAMERA, image_format="rgb8"),
            ],
            "212×120, but .* 64×48",
        ),
        (
            [
                CameraStream("/cam/depth", ""),
                CameraStream("/cam/rgb", "/cam/rgb_info", image_format="rgb8", frame_id="rgb"),
            ],
            "are missing",
        ),
        ([], "contains no messages"),
    ],
)
def test_rejects_unusable_depth_without_writing_output(tmp_path, streams, message):
    bag = write_bag(tmp_path / "bag", *streams)
    with pytest.raises(CapError, match=message):
        run_replay(bag, tmp_path)
    assert list(tmp_path.iterdir()) == [bag]
