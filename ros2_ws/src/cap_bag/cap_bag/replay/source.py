"""Converts a bag to a stream of typed events. All times are in seconds from the start of the bag."""

from __future__ import annotations

import functools
import threading
from collections import Counter
from dataclasses import replace
from typing import Callable, Iterator, Literal, NamedTuple, Union

import numpy as np

from cap_bag.io.bag_clock import STAMPS_WARNING, BagClock
from cap_bag.io.depth_stream import DepthStream
from cap_bag.io.entries import LOWSTATE_TYPE, deserialize_message
from cap_bag.io.images import decode_pixels
from cap_bag.io.reader import Bag
from cap_bag.replay.proprioception import RecordSynthesizer
from cap_bag.replay.step_clock import StepClock
from cap_core.bundle.manifest import Manifest
from cap_core.camera.intrinsics import Intrinsics
from cap_core.diagnostics import DiagnosticStatus
from cap_core.errors import CapError
from cap_core.messages import NO_SESSION, ControlRecord, Latent
from cap_perception.world_model.frame_buffer import CameraClock
from cap_ros import conversion, topics

StateSource = Literal["recording", "lowstate", "standing"]
"""The source of the robot state: `/cap/control`, Unitree's `LowState` or none. `--json` shows the value as `body`."""


class RecordedFrame(NamedTuple):
    """A depth image whose pixels are decoded on demand."""

    capture_time_s: float
    log_time_s: float
    """The time from `BagClock`, which corrects a log time that contradicts the stamps."""
    image_id: str
    intrinsics: Intrinsics
    load_pixels: Callable[[], np.ndarray | None]
    """Returns [height, width] uint16 millimeters or float32 meters, or None if the image is damaged."""


class RecordedDiagnostics(NamedTuple):
    """One message on `/diagnostics`."""

    time_s: float
    statuses: list[DiagnosticStatus]


BagEvent = Union[RecordedFrame, ControlRecord, Latent, RecordedDiagnostics]


class EventSource:
    """Reads the events of a bag, and synthesizes control records if the bag has none."""

    def __init__(self, bag: Bag, stream: DepthStream, manifest: Manifest) -> None:
        self.bag, self.stream, self._manifest = bag, stream, manifest
        self._anomaly_counts: Counter[str] = Counter()
        """The number of skipped or substituted items, by description."""
        self._anomaly_lock = threading.Lock()
        self.clock = BagClock(bag, stream)
        self.state_topic = topic = self.clock.state_topic
        self.state_source: StateSource = (
            "standing" if topic is None else "lowstate" if topic.type == LOWSTATE_TYPE else "recording"
        )

    def iter_events(self) -> Iterator[BagEvent]:
        """Yield the events in order of time. The `stamp_s` of a control record is converted to the bag's clock."""
        stream, intrinsics, last_camera_info = self.stream, self.stream.intrinsics, b""
        camera_clock, control_clock = CameraClock(), CameraClock()
        step_clock = (
            None if self.state_source == "recording" else StepClock(self._create_synthesizer(), self._anomaly_counts)
        )
        start_s = self.clock.origin_stamp_s
        for bag_message, now_s in self.clock.iter_messages():
            topic, _, data = bag_message
            if step_clock:
                yield from step_clock.advance_to(now_s)
                if topic == self.state_topic:
                    step_clock.on_state(now_s, data)
                    continue
            try:
                if topic == stream.info_topic:
                    if data[16:] != last_camera_info:  # The first 16 bytes hold the stamp.
                        intrinsics = conversion.intrinsics_from_message(deserialize_message(bag_message))
                        last_camera_info = data[16:]
                    continue
                message = deserialize_message(bag_message)
                if topic == stream.image_topic:
                    stamp_s = conversion.get_stamp_s(message.header) - start_s
                    capture_time_s = camera_clock.estimate_capture_time(stamp_s, now_s)
                    if step_clock:
                        step_clock.on_frame(capture_time_s)
                    image_id = conversion.format_stamp(message.header)
                    load_pixels = functools.partial(self._load_pixels, message, intrinsics)
                    yield RecordedFrame(capture_time_s, now_s, image_id, intrinsics, load_pixels)
                elif topic.name == topics.CONTROL:
                    record = conversion.record_from_message(message)
                    yield replace(record, stamp_s=control_clock.estimate_capture_time(record.stamp_s - start_s, now_s))
                elif topic.name == topics.DIAGNOSTICS:
                    yield RecordedDiagnostics(now_s, conversion.diagnostics_from_message(message))
                elif (latent := conversion.latent_from_message(message)).session != NO_SESSION:
                    yield latent
            except CapError:
                self._anomaly_counts[f"Invalid messages on {topic.name}"] += 1
        if step_clock:
            yield from step_clock.finish_tick()

    def get_warnings(self) -> list[str]:
        """Return warnings about the bag's clock and the anomalies encountered so far."""
        warnings = [f"{description}: {count}." for description, count in sorted(self._anomaly_counts.items())]
        if self.clock.uses_stamps:
            warnings.insert(0, STAMPS_WARNING)
        return warnings

    def _create_synthesizer(self) -> RecordSynthesizer:
        """Return a synthesizer that is initialized with the first valid robot state, if the bag has a state topic."""
        synthesizer, topic = RecordSynthesizer(self._manifest), self.state_topic
        if topic and not any(synthesizer.on_state(message.data) for message in self.bag.read_messages([topic])):
            raise CapError(
                f"No message on {topic.name} is a G1 state with a valid orientation. Record it with the "
                "unitree_hg messages of unitree_ros2, or omit the topic."
            )
        return synthesizer

    def _load_pixels(self, message: conversion.Message, intrinsics: Intrinsics) -> np.ndarray | None:
        try:
            pixels = decode_pixels(message)
        except CapError:
            reason = "they cannot be decoded"
        else:
            if pixels.shape == (intrinsics.height, intrinsics.width):
                return self.stream.to_rep118(pixels)
            reason = "their size differs from the camera info"
        with self._anomaly_lock:
            self._anomaly_counts[f"Depth images dropped because {reason}"] += 1
        return None
