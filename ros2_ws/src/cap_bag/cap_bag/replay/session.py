"""A replay of one bag with one bundle. With corruption, a corrupted run is stepped alongside the clean one."""

from __future__ import annotations

import contextlib
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator, NamedTuple

from cap_bag.corruption.options import Corruption
from cap_bag.io.depth_stream import find_depth_stream
from cap_bag.io.entries import deserialize_message
from cap_bag.io.options import DepthStreamOptions
from cap_bag.io.reader import Bag
from cap_bag.replay.runner import ReplayConditions, ReplayRunner, TickResult
from cap_bag.replay.source import EventSource
from cap_bag.replay.ticks import Tick, group_ticks
from cap_core.bundle.session import Provider
from cap_core.bundle.storage import Bundle
from cap_core.camera.preprocessing import to_meters, to_millimeters
from cap_core.errors import CapError
from cap_ros import conversion, topics

NUM_DECODER_THREADS, PREFETCH_TICKS = 2, 6


class TimelineSample(NamedTuple):
    """A tick and its replay results."""

    tick: Tick
    result: TickResult
    """From the corrupted run if there is one, and otherwise from the clean run."""
    clean_result: TickResult | None
    """From the clean run, if `result` is from the corrupted run."""


class ReplaySession:
    """Replays `bag`. The constructor raises `CapError` if the bag cannot be replayed.

    Attributes:
        recorded_identity: The identity of the bundle that the robot ran, or a prefix of it. Empty if unknown.
        runner: The runner of the clean run.
    """

    def __init__(
        self, bag: Bag, options: DepthStreamOptions, bundle: Bundle, provider: Provider, corruption: Corruption | None
    ) -> None:
        self.bag, self.bundle, self.corruption = bag, bundle, corruption
        self.source = EventSource(bag, find_depth_stream(bag, options), bundle.manifest)
        self.recorded_identity = identity = _read_recorded_identity(bag)
        is_cap_recording, depth_topic = self.source.state_source == "recording", self.source.stream.image_topic.name
        is_other_stream = bool(options.intrinsics) or bag.label.depth_topic not in ("", depth_topic)
        self.conditions = ReplayConditions(
            has_policy_output=is_cap_recording,
            is_same_bundle=is_cap_recording and bool(identity) and bundle.identity.startswith(identity),
            is_same_depth=not (bag.label.corruption or is_other_stream),
        )
        self.runner = ReplayRunner(bundle, provider, self.conditions)
        if corruption:
            from cap_bag.corruption.corruptor import Corruptor  # Imported lazily: Warp takes a second to load.

            corruption.require_within_duration(self.source.clock.duration_s)
            self._corruptor = Corruptor(corruption, bundle.manifest.camera.intrinsics)
            self._corrupted_runner = ReplayRunner(bundle, provider, self.conditions._replace(is_same_depth=False))

    def iter_samples(self) -> Iterator[TimelineSample]:
        """Replay the bag once. Background threads read and decode `PREFETCH_TICKS` ticks ahead of inference."""
        with ThreadPoolExecutor(NUM_DECODER_THREADS) as decoders, ThreadPoolExecutor(1) as reader:
            decode_futures = (decoders.submit(tick.load_pixels) for tick in group_ticks(self.source.iter_events()))
            read_futures = deque(reader.submit(next, decode_futures, None) for _ in range(PREFETCH_TICKS))
            while (decode_future := read_futures.popleft().result()) is not None:
                read_futures.append(reader.submit(next, decode_futures, None))
                yield self._run_tick(decode_future.result())

    def _run_tick(self, tick: Tick) -> TimelineSample:
        depth_m = corrupted_m = None
        if tick.frame and tick.pixels is not None:
            depth_m = self.runner.world_model.preprocess(tick.pixels, tick.frame.intrinsics)
            if self.corruption:
                trained_intrinsics = self.bundle.manifest.camera.intrinsics
                corrupted_mm = self._corruptor(tick.frame.log_time_s, to_millimeters(depth_m, 1), trained_intrinsics)
                corrupted_m = None if corrupted_mm is None else to_meters(corrupted_mm)
        clean_result = self.runner.run_tick(tick, depth_m)
        if self.corruption:
            return TimelineSample(tick, self._corrupted_runner.run_tick(tick, corrupted_m), clean_result)
        return TimelineSample(tick, clean_result, None)


def _read_recorded_identity(bag: Bag) -> str:
    """Return the bundle identity in the label. A bag from `ros2 bag record` only has its prefix, in the latents."""
    latent_topics = [topic for topic in bag.get_topics_of_type(conversion.JOY) if topic.name == topics.LATENT]
    if latent_topics and not bag.label.bundle_identity:
        with contextlib.suppress(CapError):
            latent = conversion.latent_from_message(deserialize_message(bag.read_first_message(latent_topics[0])))
            return f"{latent.bundle_tag:07x}"
    return bag.label.bundle_identity
