"""Discovery of a bag's depth topic, with its intrinsics and depth unit."""

from __future__ import annotations

import contextlib
import difflib
from dataclasses import dataclass
from typing import NamedTuple, Sequence

import numpy as np

from cap_bag.io.entries import REALSENSE_PREFIX, Topic, deserialize_message
from cap_bag.io.images import COMPRESSED_IMAGE, EightBitImageError, decode_pixels
from cap_bag.io.options import DepthStreamOptions
from cap_bag.io.reader import Bag
from cap_core.camera.intrinsics import DEPTH_TOPIC, Intrinsics
from cap_core.camera.preprocessing import to_millimeters
from cap_core.errors import CapError
from cap_ros import conversion, topics

_CAP_IMAGE_TOPICS = (topics.DEPTH_INPUT, topics.DEPTH_DENOISED)
_MAX_PROBED_MESSAGES = 5
"""A topic's format is taken from the first decodable message among this many."""
_INTRINSICS_REMEDY = "Set --camera-info-topic, or pass --intrinsics FX,FY,CX,CY."


@dataclass(frozen=True)
class DepthStream:
    """The depth topic of a bag and its calibration."""

    image_topic: Topic
    info_topic: Topic | None
    intrinsics: Intrinsics
    """The initial intrinsics. Messages on `info_topic` override them."""
    meters_per_unit: float
    """The depth unit of uint16 pixels."""

    def to_rep118(self, pixels: np.ndarray) -> np.ndarray:
        """Convert [height, width] pixels to REP 118 units: uint16 millimeters or float32 meters."""
        needs_scaling = pixels.dtype == np.uint16 and self.meters_per_unit != 0.001
        return to_millimeters(pixels, self.meters_per_unit) if needs_scaling else pixels


class _ImageFormat(NamedTuple):
    topic: Topic
    frame_id: str
    height: int
    width: int


def find_depth_stream(bag: Bag, options: DepthStreamOptions) -> DepthStream:
    """Find the depth stream of `bag`. Raises `CapError` if there is none or the choice is ambiguous."""
    label = bag.label
    image_format = _find_image_topic(bag, options.depth_topic or label.depth_topic)
    image_topic = image_format.topic
    known_intrinsics, meters_per_unit = label.intrinsics, label.meters_per_unit
    if image_topic.name.startswith(REALSENSE_PREFIX) and not known_intrinsics:
        with contextlib.suppress(*((CapError, ModuleNotFoundError) if options.intrinsics else ())):
            known_intrinsics, meters_per_unit = _read_realsense_calibration(bag, image_format)
    if options.intrinsics:
        known_intrinsics = options.parse_intrinsics(image_format.width, image_format.height)
    if known_intrinsics and not options.camera_info_topic:
        return DepthStream(image_topic, None, known_intrinsics, meters_per_unit)

    labeled_info_name = label.camera_info_topic if image_topic.name == label.depth_topic else ""
    info_topic = _find_info_topic(bag, image_format, options.camera_info_topic or labeled_info_name)
    try:
        intrinsics = conversion.intrinsics_from_message(deserialize_message(bag.read_first_message(info_topic)))
    except CapError as error:
        raise CapError(f"{info_topic.name}: {error} Alternatively, pass --intrinsics FX,FY,CX,CY.") from None
    if (intrinsics.width, intrinsics.height) != (image_format.width, image_format.height):
        raise CapError(
            f"{image_topic.name} is {image_format.width}×{image_format.height}, but {info_topic.name} describes "
            f"{intrinsics.width}×{intrinsics.height}, so it belongs to another stream. {_INTRINSICS_REMEDY}"
        )
    return DepthStream(image_topic, info_topic, intrinsics, meters_per_unit)


def _find_image_topic(bag: Bag, name: str) -> _ImageFormat:
    """Return the format of the topic `name`, or of the only depth topic if `name` is empty."""
    candidates = bag.get_topics_of_type(conversion.IMAGE, COMPRESSED_IMAGE)
    if name:
        candidates = [_get_topic_by_name(name, candidates, "depth images")]
    else:
        candidates = [topic for topic in candidates if topic.name not in _CAP_IMAGE_TOPICS]
        candidates = [topic for topic in candidates if topic.name == DEPTH_TOPIC] or candidates
    formats, errors = [], []
    for topic in candidates:
        try:
            formats.append(_probe_image_format(bag, topic))
        except CapError as error:
            is_only_topic_and_8_bit = len(candidates) == 1 and isinstance(error, EightBitImageError)
            if name or "depth" in topic.name.lower() or is_only_topic_and_8_bit:
                errors.append(f"{topic.name} is not a usable depth topic. {error}")
    depth_named_formats = [image_format for image_format in formats if "depth" in image_format.topic.name.lower()]
    if errors and not depth_named_formats:  # Any other 16-bit topic is probably infrared.
        raise CapError(" ".join(errors))
    if not formats:
        nonempty_topics = [topic for topic, count in bag.message_counts.items() if count]
        raise CapError(
            "The bag has no depth images. Record a 16UC1, 32FC1, compressedDepth or zstd topic. "
            + _format_available_topics(nonempty_topics)
        )
    formats = depth_named_formats or formats
    # image_transport publishes compressed variants below the raw topic's name. The raw topic takes precedence.
    names = {image_format.topic.name for image_format in formats}
    formats = [image_format for image_format in formats if image_format.topic.name.rpartition("/")[0] not in names]
    if len(formats) > 1:
        choices = ", ".join(sorted(image_format.topic.name for image_format in formats))
        raise CapError(f"The bag has several depth topics. Choose one with --depth-topic: {choices}.")
    return formats[0]


def _probe_image_format(bag: Bag, topic: Topic) -> _ImageFormat:
    errors = []
    for _, bag_message in zip(range(_MAX_PROBED_MESSAGES), bag.read_messages([topic])):
        try:
            message = deserialize_message(bag_message)
            return _ImageFormat(topic, message.header.frame_id, *decode_pixels(message).shape)
        except CapError as error:
            errors.append(error)
    raise errors[0]


def _find_info_topic(bag: Bag, image_format: _ImageFormat, name: str) -> Topic:
    """Return the camera info topic `name`, or the best match for the image topic if `name` is empty.

    A topic that shares neither the namespace nor the `frame_id` of the images may belong to another camera, so it is
    never selected automatically.
    """
    candidates = bag.get_topics_of_type(conversion.CAMERA_INFO)
    if name and candidates:
        return _get_topic_by_name(name, candidates, "camera info")
    image_name, image_frame_id = image_format.topic.name, image_format.frame_id
    scores = {}
    for topic in candidates:
        namespace = topic.name.rpartition("/")[0]
        frame_id = deserialize_message(bag.read_first_message(topic)).header.frame_id
        is_ancestor = image_name.startswith(f"{namespace}/")
        has_same_frame = bool(image_frame_id) and frame_id == image_frame_id
        has_other_frame = bool(image_frame_id and frame_id) and not has_same_frame
        is_sibling = topic.name == image_name.rpartition("/")[0] + "/camera_info"
        if has_same_frame or is_sibling or (is_ancestor and not (has_other_frame and "depth" not in namespace)):
            similarity = difflib.SequenceMatcher(None, topic.name, image_name).ratio()
            scores[topic] = (is_ancestor * (len(namespace) + 1), has_same_frame, similarity)
    best_topics = [topic for topic, score in scores.items() if score == max(scores.values())]
    if len(best_topics) != 1:
        available = f" {_format_available_topics(candidates)}" if candidates else ""
        raise CapError(
            f"The intrinsics of {image_name} are missing: no camera info topic matches it unambiguously. "
            f"{_INTRINSICS_REMEDY}{available}"
        )
    return best_topics[0]


def _read_realsense_calibration(bag: Bag, image_format: _ImageFormat) -> tuple[Intrinsics, float]:
    """Return the intrinsics and the meters per unit. Their storage format depends on the librealsense version."""
    import pyrealsense2 as rs  # Imported lazily: other bags do not need it.

    from cap_perception.camera.realsense import get_intrinsics

    try:
        sensor = rs.context().load_device(str(next(iter(bag.files)))).first_depth_sensor()
        candidates = [
            get_intrinsics(profile)
            for profile in sensor.get_stream_profiles()
            if profile.stream_type() == rs.stream.depth
        ]
        size = (image_format.width, image_format.height)
        intrinsics = next(candidate for candidate in candidates if (candidate.width, candidate.height) == size)
        return intrinsics, round(sensor.get_depth_scale(), 9)
    except (RuntimeError, StopIteration) as error:
        raise CapError(
            f"librealsense cannot read the intrinsics of this RealSense recording ({error}). Update pyrealsense2, and "
            "pass the file as the Viewer saved it. If the depth unit is 1 mm, --intrinsics FX,FY,CX,CY also works."
        ) from None


def _get_topic_by_name(name: str, candidates: Sequence[Topic], description: str) -> Topic:
    for topic in candidates:
        if topic.name.strip("/") == name.strip("/"):
            return topic
    raise CapError(f"The bag has no {description} on {name}. {_format_available_topics(candidates)}")


def _format_available_topics(available: Sequence[Topic]) -> str:
    return f"Available topics: {', '.join(sorted(topic.name for topic in available)) or 'none'}."
