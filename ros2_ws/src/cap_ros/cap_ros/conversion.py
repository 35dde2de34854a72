"""Converts between CAP's data types and standard, stamped ROS messages.

`sensor_msgs/Joy` carries the vectors, because it is the only standard message made of a header, floats and integers.
This module imports without ROS: the messages in a bag have the same fields, and are built with another `factory`.
The layouts are documented in docs/reference/ros.md.
"""

from __future__ import annotations

import array
import contextlib
import functools
import importlib
import itertools
import math
from typing import Any, Callable, Sequence

import numpy as np

from cap_core.camera.intrinsics import Intrinsics
from cap_core.camera.preprocessing import RawDepth
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.errors import CapError
from cap_core.messages import (
    ControllerState,
    ControlRecord,
    DepthHealth,
    DepthStatus,
    FrameUse,
    Latent,
    SafetyCondition,
    StepRequest,
)
from cap_core.robot.g1 import NUM_LEG_MOTORS, NUM_MOTORS, get_joint_name
from cap_core.robot.kinematics import PELVIS
from cap_core.robot.observation import DETER_SIZE, NUM_EXPERTS, PROPRIO_SIZE, STEPS_PER_TICK
from cap_core.unitree.serialization import LowState

OPTICAL_FRAME = "camera_depth_optical_frame"
JOY, IMAGE, CAMERA_INFO = "sensor_msgs/msg/Joy", "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
JOINT_STATE, IMU, DIAGNOSTIC_ARRAY = (
    "sensor_msgs/msg/JointState",
    "sensor_msgs/msg/Imu",
    "diagnostic_msgs/msg/DiagnosticArray",
)

Message = Any
MessageFactory = Callable[..., Message]
"""Builds a message from its type name and its fields as keyword arguments."""

_STATUS_PREFIX = "cap: "


class LayoutError(CapError):
    """A message does not match the layout of its topic."""


@functools.lru_cache(maxsize=None)
def get_message_class(type_name: str) -> type:
    """Import the rclpy class for a type name such as `sensor_msgs/msg/Joy`."""
    package, _, name = type_name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), name)


def _make_ros_message(type_name: str, **fields: Any) -> Message:
    return get_message_class(type_name)(**fields)


def format_stamp(header: Message) -> str:
    """Return a header's stamp in nanoseconds as a string, which is the format of `Latent.image_id`."""
    return str(header.stamp.sec * 10**9 + header.stamp.nanosec)


def get_stamp_s(header: Message) -> float:
    """Return a header's stamp in seconds."""
    return float(header.stamp.sec + 1e-9 * header.stamp.nanosec)


def make_header(time_s: float, frame_id: str = "", factory: MessageFactory = _make_ros_message) -> Message:
    """Build a `std_msgs/Header`."""
    seconds = math.floor(time_s)
    stamp = factory("builtin_interfaces/msg/Time", sec=seconds, nanosec=int((time_s - seconds) * 1e9))
    return factory("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id)


def _pack_joy(
    header: Message, integers: Sequence[int], vectors: Sequence[np.ndarray], factory: MessageFactory
) -> Message:
    """Build a `Joy` with `integers` as its buttons and the flattened, concatenated `vectors` as its axes."""
    floats = np.concatenate([vector.ravel() for vector in vectors]).astype(np.float32, copy=False)
    # rclpy validates any sequence other than `array.array` element by element, which is slow.
    return factory(JOY, header=header, axes=array.array("f", floats.tobytes()), buttons=array.array("i", integers))


def _unpack_joy(message: Message, name: str, button_count: int, sizes: Sequence[int]) -> list[np.ndarray]:
    """Validate the layout of a `Joy`, and split its axes into float32 vectors of `sizes`. `name` is for errors."""
    if (len(message.buttons), len(message.axes)) != (button_count, sum(sizes)):
        raise LayoutError(
            f"A {name} has {button_count} buttons and {sum(sizes)} axes, not {len(message.buttons)} and "
            f"{len(message.axes)}. Stop any other publisher on its topic."
        )
    floats = np.array(message.axes, np.float32)
    return [floats[end - size : end] for size, end in zip(sizes, itertools.accumulate(sizes))]


def step_to_message(
    step: StepRequest, clock_offset_s: float = 0.0, factory: MessageFactory = _make_ros_message
) -> Message:
    """Encode a request for `/cap/step`. `clock_offset_s` is added to convert the stamp to ROS time."""
    integers = (step.session, step.tick, step.reset)
    return _pack_joy(
        make_header(step.stamp_s + clock_offset_s, "", factory),
        integers,
        (step.deter, step.proprio, step.actions),
        factory,
    )


def step_from_message(message: Message) -> StepRequest:
    """Decode a `/cap/step` message."""
    deter, proprio, actions = _unpack_joy(
        message, "step", 3, (DETER_SIZE, PROPRIO_SIZE, STEPS_PER_TICK * NUM_LEG_MOTORS)
    )
    session, tick, reset = message.buttons
    return StepRequest(
        session, tick, get_stamp_s(message.header), bool(reset), deter, proprio, actions.reshape(-1, NUM_LEG_MOTORS)
    )


def latent_to_message(latent: Latent, factory: MessageFactory = _make_ros_message) -> Message:
    """Encode a latent for `/cap/latent`."""
    integers = (latent.session, latent.tick, latent.bundle_tag, latent.frame_use)
    return _pack_joy(make_header(latent.stamp_s, latent.image_id, factory), integers, (latent.deter,), factory)


def latent_from_message(message: Message) -> Latent:
    """Decode a `/cap/latent` message."""
    (deter,) = _unpack_joy(message, "latent", 4, (DETER_SIZE,))
    session, tick, bundle_tag, frame_use = message.buttons.tolist()
    if frame_use not in tuple(FrameUse):
        raise LayoutError(f"A latent has an invalid frame use: {frame_use}.")
    return Latent(
        session, tick, get_stamp_s(message.header), bundle_tag, FrameUse(frame_use), deter, message.header.frame_id
    )


def health_to_message(depth_health: DepthHealth, factory: MessageFactory = _make_ros_message) -> Message:
    """Encode depth health for `/cap/health`."""
    integers = (depth_health.session, depth_health.tick, depth_health.status)
    return _pack_joy(
        make_header(depth_health.stamp_s, "", factory),
        integers,
        (np.array(depth_health.health), depth_health.floor_m),
        factory,
    )


def health_from_message(message: Message) -> DepthHealth:
    """Decode a `/cap/health` message."""
    health, floor_m = _unpack_joy(message, "health message", 3, (1, 3))
    session, tick, status = message.buttons
    if status not in tuple(DepthStatus) or not np.isfinite(message.axes).all():
        raise LayoutError(
            f"A health message has an invalid status ({status}) or non-finite axes ({list(message.axes)})."
        )
    return DepthHealth(session, tick, get_stamp_s(message.header), DepthStatus(status), health.item(), floor_m)


def record_to_message(
    record: ControlRecord, clock_offset_s: float = 0.0, factory: MessageFactory = _make_ros_message
) -> Message:
    """Encode a record for `/cap/control`. `clock_offset_s` is added to convert the stamp to ROS time."""
    stop_fields = (record.stop_reason, record.stop_condition_active)
    return _pack_joy(
        make_header(record.stamp_s + clock_offset_s, "", factory),
        (record.step, record.state, record.latent_tick, record.deter_valid, *stop_fields),
        (record.proprio, record.action, record.gate, record.target_rad, record.deter),
        factory,
    )


def record_from_message(message: Message) -> ControlRecord:
    """Decode a `/cap/control` message."""
    vectors = _unpack_joy(
        message, "control record", 6, (PROPRIO_SIZE, NUM_LEG_MOTORS, NUM_EXPERTS, NUM_MOTORS, DETER_SIZE)
    )
    step, state, tick, deter_valid, stop_reason, stop_condition_active = message.buttons.tolist()
    if state not in tuple(ControllerState) or stop_reason not in tuple(SafetyCondition):
        raise LayoutError(f"A control record has an invalid state ({state}) or stop reason ({stop_reason}).")
    flags = (ControllerState(state), tick, bool(deter_valid), SafetyCondition(stop_reason), bool(stop_condition_active))
    return ControlRecord(get_stamp_s(message.header), step, *flags, *vectors)


def joints_to_message(
    state: LowState, present: np.ndarray, time_s: float, factory: MessageFactory = _make_ros_message
) -> Message:
    """Encode the joints selected by the boolean mask `present` [29] for `/joint_states`."""
    position, velocity, effort = (
        array.array("d", values[present].tolist()) for values in (state.q_rad, state.dq_rad_s, state.tau_nm)
    )
    names = list(map(get_joint_name, np.flatnonzero(present).tolist()))
    return factory(
        JOINT_STATE,
        header=make_header(time_s, "", factory),
        name=names,
        position=position,
        velocity=velocity,
        effort=effort,
    )


def imu_to_message(state: LowState, time_s: float, factory: MessageFactory = _make_ros_message) -> Message:
    """Encode the pelvis IMU for `/imu/data`. The covariances are zero, which means unknown."""
    return factory(
        IMU,
        header=make_header(time_s, PELVIS, factory),
        orientation=factory("geometry_msgs/msg/Quaternion", **dict(zip("wxyz", state.quat_wxyz.tolist()))),
        angular_velocity=factory("geometry_msgs/msg/Vector3", **dict(zip("xyz", state.gyro_rad_s.tolist()))),
        linear_acceleration=factory("geometry_msgs/msg/Vector3", **dict(zip("xyz", state.acceleration_m_s2.tolist()))),
    )


def diagnostics_to_message(
    statuses: Sequence[DiagnosticStatus], time_s: float, factory: MessageFactory = _make_ros_message
) -> Message:
    """Encode statuses for `/diagnostics`."""
    return factory(
        DIAGNOSTIC_ARRAY,
        header=make_header(time_s, "", factory),
        status=[
            factory(
                "diagnostic_msgs/msg/DiagnosticStatus",
                level=bytes([status.level]),
                name=_STATUS_PREFIX + status.name,
                message=status.message,
                hardware_id="g1",
                values=[
                    factory("diagnostic_msgs/msg/KeyValue", key=key, value=_format_value(value))
                    for key, value in status.values.items()
                ],
            )
            for status in statuses
        ],
    )


def diagnostics_from_message(message: Message) -> list[DiagnosticStatus]:
    """Decode CAP's statuses in a bag's `/diagnostics` message, and skip those of other nodes."""
    return [
        DiagnosticStatus(
            status.name[len(_STATUS_PREFIX) :],
            Level(min(status.level % 256, Level.STALE)),
            status.message,
            {pair.key: _parse_value(pair.key, pair.value) for pair in status.values},
        )
        for status in message.status
        if status.name.startswith(_STATUS_PREFIX)
    ]


def _format_value(value: float | str) -> str:
    return value if isinstance(value, str) else f"{round(value, 2):.10g}"


def _parse_value(key: str, text: str) -> float | str:
    with contextlib.suppress(ValueError):
        return text if key == "bundle" else float(text)
    return text


def depth_to_message(pixels: np.ndarray, time_s: float, factory: MessageFactory = _make_ros_message) -> Message:
    """Encode `pixels`, [height, width] of uint16 millimeters or float32 meters, as a REP 118 image."""
    height, width = pixels.shape
    return factory(
        IMAGE,
        header=make_header(time_s, OPTICAL_FRAME, factory),
        height=height,
        width=width,
        encoding="16UC1" if pixels.dtype == np.uint16 else "32FC1",
        step=width * pixels.itemsize,
        data=array.array("B", pixels.tobytes()),
    )


def depth_from_message(image: Message) -> np.ndarray:
    """Decode a depth image to [height, width] of uint16 millimeters or float32 meters."""
    raw = RawDepth(image.height, image.width, image.encoding, image.is_bigendian, image.step, image.data)
    return raw.decode_pixels()


def intrinsics_to_message(camera: Intrinsics, time_s: float, factory: MessageFactory = _make_ros_message) -> Message:
    """Encode intrinsics as the `CameraInfo` of a rectified stream."""
    fx, fy, cx, cy = map(float, (camera.fx, camera.fy, camera.cx, camera.cy))
    return factory(
        CAMERA_INFO,
        header=make_header(time_s, OPTICAL_FRAME, factory),
        height=camera.height,
        width=camera.width,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=[fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        r=[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        p=[fx, 0.0, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    )


def intrinsics_from_message(info: Message) -> Intrinsics:
    """Decode the intrinsics of the published rectified image, with its region of interest and binning applied."""
    fx, cx, fy, cy = map(float, info.p[[0, 2, 5, 6]] if info.p[0] else info.k[[0, 2, 4, 5]])
    roi = info.roi
    bin_x, bin_y = max(info.binning_x, 1), max(info.binning_y, 1)
    return Intrinsics(
        width=(roi.width or info.width) // bin_x,
        height=(roi.height or info.height) // bin_y,
        fx=fx / bin_x,
        fy=fy / bin_y,
        cx=(cx - roi.x_offset + 0.5) / bin_x - 0.5,
        cy=(cy - roi.y_offset + 0.5) / bin_y - 0.5,
    )
