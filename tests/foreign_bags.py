"""Builds bags of one synthetic scene in the formats of third-party tools, using only the writers of rosbags."""

import struct
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from unitree_sdk2py.idl.default import unitree_hg_msg_dds__LowState_

from cap_cli.commands.replay import ReplayCommand
from cap_core.camera.intrinsics import NETWORK_CAMERA, Intrinsics
from cap_core.unitree.remote import Remote

DATA_DIRECTORY = Path(__file__).parent / "data"
ROS2_TYPESTORE, ROS1_TYPESTORE = get_typestore(Stores.ROS2_JAZZY), get_typestore(Stores.ROS1_NOETIC)
START_NS = 1_700_000_000 * 10**9
NUM_TICKS = 6
SCENE_MM = np.random.default_rng(0).integers(300, 3000, (NUM_TICKS + 1, 48, 64), np.uint16)
SCENE_MM[:, 10:14, 20:30] = 0
SCENE_M = SCENE_MM[:NUM_TICKS] / np.float32(1000)
"""The expected network input, [NUM_TICKS, 48, 64]."""
WIDE_CAMERA = Intrinsics(212, 120, fx=106.0, fy=106.0, cx=106.3, cy=58.9)
LOWSTATE_TYPE = "unitree_hg/msg/LowState"
QUANTIZATION = (10100.0, 1 - 10100.0 / 10)
"""The default (scale, offset) of compressed_depth_image_transport."""


def render_scene_mm(intrinsics, time_s):
    """Return the scene at `time_s` as uint16 [height, width]. It changes with every tick."""
    target = NETWORK_CAMERA
    rows = np.rint((np.arange(intrinsics.height) - intrinsics.cy) / intrinsics.fy * target.fy + target.cy).clip(0, 47)
    columns = np.rint((np.arange(intrinsics.width) - intrinsics.cx) / intrinsics.fx * target.fx + target.cx).clip(0, 63)
    return SCENE_MM[round(time_s * 10) % len(SCENE_MM)][np.ix_(rows.astype(int), columns.astype(int))]


def encode_rvl(pixels):
    """Encode uint16 [height, width] `pixels` with Wilson's RVL algorithm, one nibble at a time."""
    nibbles, values, index, previous = [], pixels.ravel().tolist(), 0, 0

    def append_varint(number):
        while True:
            nibbles.append(number & 7 | 8 * (number > 7))
            if not (number := number >> 3):
                return

    while index < len(values):
        for is_valid in (False, True):
            start = index
            while index < len(values) and bool(values[index]) == is_valid:
                index += 1
            append_varint(index - start)
        for value in values[start:index]:
            append_varint(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    hex_digits = "".join(f"{nibble:x}" for nibble in nibbles)
    words = [int(hex_digits[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(hex_digits), 8)]
    return struct.pack(f"<II{len(words)}I", pixels.shape[1], pixels.shape[0], *words)


@dataclass(frozen=True)
class CameraStream:
    """The image topic and the camera info topic of one camera. An empty `info_topic` omits the camera info."""

    topic: str = "/d435/depth/image_rect_raw"
    info_topic: str = "/d435/depth/camera_info"
    intrinsics: Intrinsics = WIDE_CAMERA
    rate_hz: float = 30
    image_format: str = "16UC1"
    """The `encoding` of an `Image`, or the `format` of a `CompressedImage` if it contains a semicolon."""
    frame_id: str = "depth_optical"
    stamp_offset_s: float = 0.0
    duration_s: float = (NUM_TICKS - 1) / 10

    def generate_messages(self, typestore):
        """Yield (topic, log time in ns, message)."""
        types = typestore.types
        for index in range(round(self.duration_s * self.rate_hz) + 1):
            time_ns = START_NS + round(1e9 * index / self.rate_hz)
            stamp = types["builtin_interfaces/msg/Time"](*divmod(time_ns + int(1e9 * self.stamp_offset_s), 10**9))
            header = types["std_msgs/msg/Header"](
                *([index] if typestore is ROS1_TYPESTORE else []), stamp, self.frame_id
            )
            depth_mm = render_scene_mm(self.intrinsics, index / self.rate_hz)
            yield self.topic, time_ns, self._make_image(types, header, depth_mm)
            if self.info_topic:
                yield self.info_topic, time_ns, self._make_camera_info(types, header)

    def _make_image(self, types, header, depth_mm):
        depth_m = np.where(depth_mm > 0, depth_mm / 1000, np.nan).astype("f4")
        image_format = self.image_format
        encoding = image_format.partition(";")[0]
        pixels = {"32FC1": depth_m, "mono8": (depth_mm >> 4).astype("u1")}.get(encoding, depth_mm)
        if encoding == "rgb8":
            pixels = np.dstack([depth_mm.astype("u1")] * 3)
        if ";" not in image_format:
            data = np.frombuffer(pixels.tobytes(), np.uint8)
            return types["sensor_msgs/msg/Image"](header, *pixels.shape[:2], encoding, 0, pixels[0].nbytes, data)
        if encoding == "32FC1":
            pixels = np.nan_to_num(QUANTIZATION[0] / depth_m + QUANTIZATION[1]).astype("u2")
        if "jpeg" in image_format:
            encoded = cv2.imencode(".jpg", (depth_mm >> 4).astype("u1"))[1].tobytes()
        else:
            encoded = encode_rvl(pixels) if "rvl" in image_format else cv2.imencode(".png", pixels)[1].tobytes()
        prefix = struct.pack("<iff", 0, *QUANTIZATION) if "compressedDepth" in image_format else b""
        return types["sensor_msgs/msg/CompressedImage"](header, image_format, np.frombuffer(prefix + encoded, np.uint8))

    def _make_camera_info(self, types, header):
        camera = self.intrinsics
        projection = np.array([[camera.fx, 0, camera.cx, 0], [0, camera.fy, camera.cy, 0], [0, 0, 1, 0]], float)
        roi = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        matrices = (np.zeros(5), projection[:, :3].ravel(), np.eye(3).ravel(), projection.ravel())
        return types["sensor_msgs/msg/CameraInfo"](
            header, camera.height, camera.width, "plumb_bob", *matrices, 0, 0, roi
        )


RAW_STREAM = CameraStream()


def make_compressed_stream(image_format):
    """Return the stream that image_transport would publish for `RAW_STREAM` in `image_format`."""
    transport = "compressedDepth" if "Depth" in image_format else "compressed"
    return CameraStream(f"{RAW_STREAM.topic}/{transport}", image_format=image_format)


def make_color_stream(depth_stream):
    """Return an RGB stream with the resolution of `depth_stream` but another focal length."""
    intrinsics = replace(depth_stream.intrinsics, fx=150.0, fy=150.0)
    return CameraStream(
        "/d435/color/image_raw", "/d435/color/camera_info", intrinsics, image_format="rgb8", frame_id="color_optical"
    )


def generate_lowstate_messages(knee_torque_nm=0.0):
    """Yield 0.6 s of `/lowstate` at 500 Hz, serialized by Unitree's SDK, as `raw_messages` for `write_bag`."""
    state = unitree_hg_msg_dds__LowState_()
    state.imu_state.quaternion, state.imu_state.gyroscope = [0.8, 0.0, 0.6, 0.0], [0.1, 0.2, 0.3]
    state.wireless_remote = Remote(left_y=0.25).encode().tolist()
    for time_ms in range(0, 600, 2):
        for motor_index, motor in enumerate(state.motor_state):
            motor.q, motor.dq = motor_index / 100 + time_ms / 1000, 0.5
        state.motor_state[3].tau_est = knee_torque_nm
        yield "/lowstate", LOWSTATE_TYPE, START_NS + time_ms * 10**6, state.serialize()


def write_bag(
    path, *streams, storage="MCAP", compression=None, raw_messages=(), time_filter=lambda time_ns: True, qos=()
):
    """Write `streams` to a bag and return `path`. A path that ends in .bag gives a ROS 1 bag.

    `raw_messages` holds (topic, type name, log time in ns, bytes) for types that rosbags does not know.
    """
    is_ros1 = path.suffix == ".bag"
    typestore = ROS1_TYPESTORE if is_ros1 else ROS2_TYPESTORE
    serialize = typestore.serialize_ros1 if is_ros1 else typestore.serialize_cdr
    messages = [
        (topic, message.__msgtype__, time_ns, serialize(message, message.__msgtype__))
        for stream in streams
        for topic, time_ns, message in stream.generate_messages(typestore)
    ]
    if is_ros1:
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, type_name, time_ns, data in [*messages, *raw_messages]:  # Not sorted by time, as from a script.
            if topic not in connections:
                placeholder = {"msgdef": "uint8 unread", "rihs01": "RIHS01_0"}
                definition = {"typestore": typestore} if type_name in typestore.types else placeholder
                connections[topic] = writer.add_connection(
                    topic, type_name, **definition, **({"offered_qos_profiles": qos} if qos else {})
                )
            if time_filter(time_ns):
                writer.write(connections[topic], time_ns, data)
    return path


def read_bag(path):
    """Read a bag with rosbags, and return a list of (log time in ns, bytes) for each topic name."""
    messages = {}
    with (rosbag1 if path.suffix == ".bag" else rosbag2).Reader(path) as reader:
        for connection, time_ns, data in reader.messages():
            messages.setdefault(connection.topic, []).append((time_ns, bytes(data)))
    return messages


def run_replay(bag, output_directory, **options):
    """Run `cap replay`, and return its JSON document plus its terminal `text` and its dumped `arrays`."""
    dump_path = output_directory / "dump.npz"
    defaults = {"write_video": False, "report_directory": output_directory / "report", "dump_path": dump_path}
    result = ReplayCommand(str(bag), **{**defaults, **options}).run()
    with np.load(dump_path) as arrays:
        return {**result.data, "text": result.text, "arrays": dict(arrays)}


def assert_replays_scene(bag, output_directory, tolerance_m=0.0, **options):
    """Assert that the network input equals `SCENE_M`, and return the result of `run_replay`."""
    result = run_replay(bag, output_directory, **options)
    np.testing.assert_allclose(result["arrays"]["depth"], SCENE_M, atol=tolerance_m)
    return result
