"""The time axis of a bag, which `cap replay`, `cap play` and `cap corrupt` share."""

from __future__ import annotations

import array
import math
import os
import struct
import tempfile
from pathlib import Path
from typing import Collection, Iterator

import numpy as np

from cap_bag.io.depth_stream import DepthStream
from cap_bag.io.entries import CDR, LOWSTATE_TYPE, BagMessage, Topic
from cap_bag.io.reader import Bag
from cap_bag.io.time_estimation import TOLERANCE_NS, estimate_stamped_times, interpolate_times, remove_clock_steps
from cap_core.utils.files import explain_write_errors
from cap_ros import conversion, topics

CLOCK_RATIO_RANGE = (0.7, 1.4)
"""The ratio of elapsed log time to elapsed header time at which the log clock runs at the correct rate."""
STAMPS_WARNING = (
    f"The bag's log times depart from its header stamps by over {TOLERANCE_NS / 1e9:g} s. The header stamps are used."
)

_NO_TOPIC = -1
_NO_STAMP = -(2**63)
_MAX_LOG_TIME_NS = 2**62


class BagClock:
    """Assigns a time to each message that a replay reads. The constructor reads these messages once.

    The times are the log times while those agree with the header stamps of `/cap/control`, or else of the depth images.
    Otherwise the stamps give the times and the order, and messages without a stamp keep their position between the
    stamped ones. Memory is proportional to the number of messages.

    Attributes:
        state_topic: `/cap/control`, or else the `LowState` topic with the most messages, or else None.
        topics: The topics that have times.
        uses_stamps: Whether the stamps replace the log times.
        origin_stamp_s: The header stamp that corresponds to time 0.
        duration_s: The time from the first message of the bag to the last.
    """

    def __init__(self, bag: Bag, stream: DepthStream) -> None:
        self._bag = bag
        by_name = {topic.name: topic for topic in bag.get_topics_of_type(conversion.JOY, conversion.DIAGNOSTIC_ARRAY)}
        control, latent = by_name.get(topics.CONTROL), by_name.get(topics.LATENT)
        lowstate_topics = [topic for topic in bag.get_topics_of_type(LOWSTATE_TYPE) if topic.serialization == CDR]
        self.state_topic = control or max(lowstate_topics, key=bag.message_counts.__getitem__, default=None)
        stamped_topics = list(filter(None, (control, stream.image_topic, latent)))
        other_topics = (stream.info_topic, None if control else self.state_topic, by_name.get(topics.DIAGNOSTICS))
        self.topics = [*stamped_topics, *filter(None, other_topics)]
        self.uses_stamps, self.origin_stamp_s = False, bag.start_ns / 1e9

        topic_ids, log_times_ns, stamps_ns = self._scan_messages()
        log_order = np.argsort(log_times_ns, kind="stable")  # An MCAP file without an index is read in file order.
        times_ns = np.empty_like(log_times_ns)
        times_ns[log_order] = self._estimate_times(
            topic_ids[log_order], log_times_ns[log_order], stamps_ns[log_order], len(stamped_topics)
        )
        self.duration_s = int(times_ns.max()) / 1e9
        topic_ids, times_ns = topic_ids[1:-1], times_ns[1:-1]
        time_order = np.argsort(times_ns, kind="stable")
        ranks = np.argsort(time_order)
        self._sorted_times_ns = times_ns[time_order]
        self._ranks = {topic: ranks[topic_ids == index] for index, topic in enumerate(self.topics)}
        """The index into `_sorted_times_ns` of each message of a topic, in the order in which the bag yields them."""

    def iter_messages(self, other_topics: Collection[Topic] = ()) -> Iterator[tuple[BagMessage, float]]:
        """Yield the messages on `topics` in order of time, each with its time in s.

        Messages on `other_topics` are interleaved in log order, with the time NaN. A message that is logged before its
        predecessor is held in a temporary file.
        """
        ranks = {topic: iter(topic_ranks) for topic, topic_ranks in self._ranks.items()}
        deferred: dict[int, tuple[Topic, int, int, int]] = {}
        next_rank = 0
        with tempfile.TemporaryFile() as file:
            for message in self._bag.read_messages({*self.topics, *other_topics}):
                if message.topic not in ranks:
                    yield message, math.nan
                    continue
                rank = int(next(ranks[message.topic], -1))
                if rank < 0:  # The bag is still being recorded, and has grown since the scan.
                    break
                if rank != next_rank:
                    deferred[rank] = (message.topic, message.time_ns, len(message.data), file.tell())
                    with explain_write_errors(Path(tempfile.gettempdir())):
                        file.write(message.data)
                        file.flush()
                    continue
                while True:
                    yield message, int(self._sorted_times_ns[next_rank]) / 1e9
                    next_rank += 1
                    if next_rank not in deferred:
                        break
                    topic, log_time_ns, size, offset = deferred.pop(next_rank)
                    message = BagMessage(topic, log_time_ns, os.pread(file.fileno(), size, offset))
                if not deferred and file.tell():
                    file.truncate(file.seek(0))

    def _scan_messages(self) -> np.ndarray:
        """Return int64 [3, message_count + 2]: the index into `topics`, the log time from the start, and the stamp.

        The first and last columns represent the start and the end of the bag, which may be on other topics.
        """
        bag, topic_ids = self._bag, {topic: index for index, topic in enumerate(self.topics)}
        rows = array.array("q", (_NO_TOPIC, 0, _NO_STAMP))
        for message in bag.read_messages(self.topics):
            log_time_ns = min(message.time_ns - bag.start_ns, _MAX_LOG_TIME_NS)
            rows.extend((topic_ids[message.topic], log_time_ns, _read_stamp_ns(message)))
        rows.extend((_NO_TOPIC, min(bag.end_ns - bag.start_ns, _MAX_LOG_TIME_NS), _NO_STAMP))
        return np.frombuffer(rows, np.int64).reshape(-1, 3).T

    def _estimate_times(
        self, topic_ids: np.ndarray, log_times_ns: np.ndarray, stamps_ns: np.ndarray, stamped_topic_count: int
    ) -> np.ndarray:
        """Return the times in ns for the rows of `_scan_messages`, which must be sorted by log time."""
        indices = [np.flatnonzero((topic_ids == i) & (stamps_ns != _NO_STAMP)) for i in range(stamped_topic_count)]
        estimates = [estimate_stamped_times(log_times_ns[selected], stamps_ns[selected]) for selected in indices]
        anchor_indices, reference = indices[0], estimates[0]
        if reference is None or np.ptp(log_times_ns[anchor_indices] - reference.times_ns) <= TOLERANCE_NS:
            return remove_clock_steps(log_times_ns, np.flatnonzero(topic_ids == 0))
        if self._is_lowstate_continuous(topic_ids, log_times_ns, anchor_indices, int(reference.times_ns.max())):
            times_ns = log_times_ns.copy()
        else:
            times_ns = interpolate_times(log_times_ns, anchor_indices, reference.times_ns)
        for selected, estimate in zip(indices, estimates):
            if estimate:  # The topics' clocks may have different epochs.
                times_ns[selected] = estimate.times_ns + int(np.median(times_ns[selected] - estimate.times_ns))
        times_ns = remove_clock_steps(times_ns, anchor_indices)
        self.uses_stamps = True
        self.origin_stamp_s = (reference.origin_stamp_ns - int(times_ns[anchor_indices].min())) / 1e9
        return times_ns

    def _is_lowstate_continuous(
        self, topic_ids: np.ndarray, log_times_ns: np.ndarray, image_indices: np.ndarray, stamp_span_ns: int
    ) -> bool:
        """Return whether `LowState` was logged without gaps and in real time, so that only the images were delayed."""
        if self.state_topic is None or self.state_topic.type != LOWSTATE_TYPE:
            return False
        state_times_ns = log_times_ns[topic_ids == self.topics.index(self.state_topic)]
        image_times_ns = log_times_ns[image_indices]
        gaps_ns = np.diff(np.sort(np.concatenate([state_times_ns, image_times_ns[[0, -1]]])))
        ratio = np.ptp(image_times_ns) / stamp_span_ns
        return bool(gaps_ns.max() <= TOLERANCE_NS and CLOCK_RATIO_RANGE[0] <= ratio <= CLOCK_RATIO_RANGE[1])


def _read_stamp_ns(message: BagMessage) -> int:
    """Return the stamp of a message that starts with a header. It follows the CDR prefix or ROS 1's sequence number."""
    if len(message.data) < 12:
        return _NO_STAMP
    is_big_endian = message.topic.serialization == CDR and not message.data[1] & 1
    seconds, nanoseconds = struct.unpack_from(">iI" if is_big_endian else "<iI", message.data, 4)
    return seconds * 10**9 + nanoseconds
