"""Writes a copy of a bag in which only the depth images are corrupted."""

from __future__ import annotations

import contextlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Iterator

import numpy as np
from tqdm import tqdm

from cap_bag.corruption.corruptor import Corruptor
from cap_bag.corruption.options import Corruption
from cap_bag.io.bag_clock import BagClock
from cap_bag.io.depth_stream import DepthStream
from cap_bag.io.entries import ROS1, BagMessage, deserialize_message, replace_payload
from cap_bag.io.images import decode_pixels, replace_pixels
from cap_bag.io.reader import Bag
from cap_bag.io.rosbags_storage import normalize_qos, write_ros1
from cap_bag.io.writer import BagWriter
from cap_bag.recorder.contents import embed_bundle, load_embedded_bundle
from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.errors import CapError
from cap_core.utils.files import atomic_write
from cap_ros import conversion


def write_corrupted_bag(
    bag: Bag, stream: DepthStream, clock: BagClock, corruption: Corruption, path: Path
) -> Counter[str]:
    """Copy `bag` to `path`, with `corruption` applied to the images of `stream` at their times on `clock`.

    Returns:
        The number of `changed`, `unchanged`, `dropped` and `unreadable` images. Unreadable ones are copied unchanged.
    """
    image_counts: Counter[str] = Counter()
    messages = _corrupt_messages(bag, stream, clock, Corruptor(corruption, NETWORK_CAMERA), image_counts)
    is_ros1 = all(topic.serialization == ROS1 and topic.md5 for topic in bag.message_counts)
    if path.suffix in (".db3", ".mcap" if is_ros1 else ".bag"):
        output_format, expected = ("ROS 1", "a .bag file") if is_ros1 else ("MCAP", "a directory or an .mcap file")
        raise CapError(f"The output format for this bag is {output_format}, so OUT must be {expected}, not {path}.")
    with atomic_write(path) as staging_path:
        if is_ros1:
            write_ros1(staging_path, bag.message_counts, messages)
        elif path.suffix == ".mcap":
            _write_mcap(staging_path.with_name("bag"), bag, stream, corruption, messages).replace(staging_path)
        else:
            _write_mcap(staging_path, bag, stream, corruption, messages)
            if bundle := load_embedded_bundle(bag):
                embed_bundle(bundle, staging_path)
    return image_counts


def _write_mcap(
    directory: Path, bag: Bag, stream: DepthStream, corruption: Corruption, messages: Iterator[BagMessage]
) -> Path:
    """Write `messages` as a bag in `directory`, and return the path of its MCAP file."""
    label = replace(
        bag.label,
        depth_topic=stream.image_topic.name,
        camera_info_topic=stream.info_topic.name if stream.info_topic else "",
        intrinsics=None if stream.info_topic else stream.intrinsics,
        meters_per_unit=stream.meters_per_unit,
        corruption="; then ".join(filter(None, (bag.label.corruption, str(corruption)))),
    )
    topics = [replace(topic, qos=normalize_qos(topic.qos)) for topic in bag.message_counts]
    with BagWriter(directory, topics, label) as writer:
        for message in messages:
            writer.write(message)
    return next(directory.glob("*.mcap"))


def _corrupt_messages(
    bag: Bag, stream: DepthStream, clock: BagClock, corruptor: Corruptor, image_counts: Counter[str]
) -> Iterator[BagMessage]:
    """Yield all messages of `bag`, with corrupted depth images. Counts the images in `image_counts`."""
    intrinsics, total = stream.intrinsics, sum(bag.message_counts.values())
    timed_messages = clock.iter_messages(bag.message_counts)
    for message, time_s in tqdm(timed_messages, total=total, unit="message", disable=None, leave=False):
        if message.topic == stream.info_topic:
            with contextlib.suppress(CapError):
                intrinsics = conversion.intrinsics_from_message(deserialize_message(message))
        if message.topic != stream.image_topic:
            yield message
            continue
        try:
            image = deserialize_message(message)
            pixels = decode_pixels(image)
        except CapError:
            pixels = None
        if pixels is None or pixels.shape != (intrinsics.height, intrinsics.width):
            image_counts["unreadable"] += 1
            yield message
            continue
        corrupted = corruptor(time_s, pixels, intrinsics, stream.meters_per_unit)
        if corrupted is None:
            image_counts["dropped"] += 1
        elif np.array_equal(corrupted.view(np.uint8), pixels.view(np.uint8)):
            image_counts["unchanged"] += 1
            yield message
        else:
            image_counts["changed"] += 1
            yield replace_payload(message, replace_pixels(image, corrupted))
