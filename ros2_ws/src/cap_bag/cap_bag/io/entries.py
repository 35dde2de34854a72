"""Bag data types (topics, serialized messages, the recording label) and message serialization without ROS."""

from __future__ import annotations

import array
import dataclasses
import functools
import struct
from dataclasses import dataclass, field
from typing import Any, Callable, Collection, Iterator, NamedTuple, Optional

import msgspec
import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from cap_core.camera.intrinsics import Intrinsics
from cap_core.errors import CapError
from cap_core.utils.public_keys import from_document, public_field, to_document
from cap_ros.conversion import CAMERA_INFO, IMAGE, Message

FORMAT_VERSION = 1
BUNDLE_DIRECTORY = "bundle"
"""The subdirectory of a recording that holds a copy of the bundle that the robot ran."""
CDR, ROS1 = "cdr", "ros1"
"""Serialization formats."""
LOWSTATE_TYPE = "unitree_hg/msg/LowState"
REALSENSE_PREFIX = "/device_0/"
"""The topic prefix in a RealSense Viewer recording."""

TYPESTORE: Any = get_typestore(Stores.ROS2_HUMBLE)
"""The message types that CAP reads are identical in all distributions, so a bag's own definitions are never parsed."""


@dataclass(frozen=True)
class Topic:
    """A topic, identified by `name` and `type`. The other fields are needed to copy it to another bag."""

    name: str
    type: str
    serialization: str = field(default=CDR, compare=False)
    definition: str = field(default="", compare=False)
    definition_format: str = field(default="", compare=False)
    qos: str = field(default="", compare=False)
    """The publishers' QoS profiles, in rosbag2's YAML format."""
    md5: str = field(default="", compare=False)
    latched: bool = field(default=False, compare=False)


class BagMessage(NamedTuple):
    """A serialized message and its log time."""

    topic: Topic
    time_ns: int
    data: bytes


@dataclass(frozen=True)
class RecordingLabel:
    """The metadata that CAP stores in its MCAP files. Third-party bags get the default values."""

    format_version: int = public_field("format_version", default=FORMAT_VERSION)
    bundle_identity: str = public_field("bundle", default="")
    """The identity of the bundle that the robot ran."""
    depth_topic: str = public_field("depth_topic", default="")
    camera_info_topic: str = public_field("camera_info_topic", default="")
    intrinsics: Optional[Intrinsics] = public_field("intrinsics", default=None)
    """Set only if no camera info topic provides the intrinsics."""
    meters_per_unit: float = public_field("metres_per_unit", default=0.001)
    corruption: str = public_field("corruption", default="")
    """A description of the corruption that `cap corrupt` applied to the depth images."""

    def to_json(self) -> str:
        """Serialize the label under its public keys."""
        return msgspec.json.encode(to_document(self)).decode()

    @classmethod
    def from_json(cls, text: str) -> RecordingLabel:
        """Parse the output of `to_json`. Raises `CapError` if the format version is newer than `FORMAT_VERSION`."""
        document = msgspec.json.decode(text)
        version = document["format_version"]
        if version > FORMAT_VERSION:
            raise CapError(f"The recording has format version {version}; this CAP reads {FORMAT_VERSION}. Update CAP.")
        return from_document(cls, document)


class StorageFile(NamedTuple):
    """One open file of a bag."""

    message_counts: dict[Topic, int]
    start_ns: int
    end_ns: int
    read_messages: Callable[[Collection[Topic]], Iterator[BagMessage]]
    """Yields the messages on the given topics in order of log time."""
    label: RecordingLabel = RecordingLabel()
    is_truncated: bool = False
    """Whether the file ends in the middle of a record."""


@functools.lru_cache(maxsize=None)
def make_standard_topic(name: str, type_name: str) -> Topic:
    """Return a topic of a standard ROS 2 message type, with its message definition."""
    return Topic(name, type_name, CDR, TYPESTORE.generate_msgdef(type_name, ros_version=2)[0], "ros2msg")


def deserialize_message(bag_message: BagMessage) -> Message:
    """Deserialize a message of a standard type into its ROS 2 form. Its arrays are views of `bag_message.data`."""
    topic = bag_message.topic
    try:
        data = _convert_ros1_to_cdr(bag_message)[0] if topic.serialization == ROS1 else memoryview(bag_message.data)
        return TYPESTORE.deserialize_cdr(data, topic.type)
    except (SerdeError, struct.error, ValueError, AssertionError) as error:
        raise CapError(f"A message on {topic.name} is not a valid {topic.type}: {error}") from None


def serialize_message(message: Message) -> bytes:
    """Serialize a message from `make_message` or `deserialize_message` as CDR."""
    return bytes(TYPESTORE.serialize_cdr(message, message.__msgtype__))


def replace_payload(bag_message: BagMessage, message: Message) -> BagMessage:
    """Return `bag_message` with the stamped `message` as its payload. A ROS 1 header keeps its sequence number."""
    data = serialize_message(message)
    if bag_message.topic.serialization == ROS1:
        ros1_data = TYPESTORE.cdr_to_ros1(data, bag_message.topic.type)
        data = b"".join((bag_message.data[:4], ros1_data[4:], _convert_ros1_to_cdr(bag_message)[1]))
    return bag_message._replace(data=data)


def make_message(type_name: str, **fields: Any) -> Message:
    """Build a rosbags message from rclpy-style field values. This is a `factory` for `cap_ros.conversion`."""
    values = {**_get_default_fields(type_name), **fields}
    for name, value in fields.items():
        if isinstance(value, bytes):
            values[name] = value[0]
        elif isinstance(value, array.array) or (isinstance(value, list) and value and isinstance(value[0], float)):
            values[name] = np.asarray(value)
    return TYPESTORE.types[type_name](**values)


def _get_default_fields(type_name: str) -> dict[str, Any]:
    if type_name == CAMERA_INFO:
        roi = TYPESTORE.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        return {"binning_x": 0, "binning_y": 0, "roi": roi}
    names = [message_field.name for message_field in dataclasses.fields(TYPESTORE.types[type_name])]
    covariances = {name: np.zeros(9) for name in names if name.endswith("_covariance")}
    return {"is_bigendian": 0} if type_name == IMAGE else covariances


def _convert_ros1_to_cdr(bag_message: BagMessage) -> tuple[memoryview, bytes]:
    """Return the message as CDR, and its trailing bytes: librealsense appends an undeclared depth unit to an image."""
    topic, _, data = bag_message
    try:
        return TYPESTORE.ros1_to_cdr(data, topic.type), b""
    except (SerdeError, AssertionError):
        if not topic.name.startswith(REALSENSE_PREFIX):
            raise
        return TYPESTORE.ros1_to_cdr(data[:-4], topic.type), data[-4:]
