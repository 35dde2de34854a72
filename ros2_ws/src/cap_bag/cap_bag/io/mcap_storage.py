"""Reader for indexed, unindexed and truncated MCAP files."""

from __future__ import annotations

import functools
from collections import Counter
from pathlib import Path
from typing import Collection, Iterator

from mcap.reader import SeekingReader
from mcap.records import Channel, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC

from cap_bag.io.entries import ROS1, BagMessage, RecordingLabel, StorageFile, Topic

LABEL_RECORD, LABEL_KEY = "cap", "label"
"""The name of the metadata record, and the key within it, that hold the `RecordingLabel`."""
QOS_KEY = "offered_qos_profiles"


def open_mcap(path: Path) -> StorageFile:
    """Open an MCAP file. A file without an index takes one extra pass to collect its topics and time range."""
    with path.open("rb") as file:
        file.seek(-len(MCAP0_MAGIC), 2)
        is_truncated = file.read() != MCAP0_MAGIC
        file.seek(0)
        reader = SeekingReader(file)
        summary = None if is_truncated else reader.get_summary()
        if not (summary and summary.statistics and summary.chunk_indexes and summary.channels):
            return _scan_file(path, is_truncated)
        label = next(filter(None, map(_parse_label, reader.iter_metadata())), RecordingLabel())
    topics_by_channel = {
        channel_id: _make_topic(channel, summary.schemas.get(channel.schema_id))
        for channel_id, channel in summary.channels.items()
    }
    statistics = summary.statistics
    message_counts: Counter[Topic] = Counter()
    for channel_id, topic in topics_by_channel.items():
        message_counts[topic] += statistics.channel_message_counts.get(channel_id, 0)
    read_messages = functools.partial(_read_indexed, path, topics_by_channel)
    return StorageFile(message_counts, statistics.message_start_time, statistics.message_end_time, read_messages, label)


def _scan_file(path: Path, is_truncated: bool) -> StorageFile:
    schemas: dict[int, Schema] = {}
    topics_by_channel: dict[int, Topic] = {}
    message_counts: Counter[Topic] = Counter()
    label, start_ns, end_ns = RecordingLabel(), 2**63, 0
    for record in _iter_complete_records(path, is_truncated):
        if isinstance(record, Message):
            message_counts[topics_by_channel[record.channel_id]] += 1
            start_ns, end_ns = min(start_ns, record.log_time), max(end_ns, record.log_time)
        elif isinstance(record, Schema):
            schemas[record.id] = record
        elif isinstance(record, Channel):
            topics_by_channel[record.id] = _make_topic(record, schemas.get(record.schema_id))
        elif isinstance(record, Metadata):
            label = _parse_label(record) or label
    read_messages = functools.partial(_read_sequentially, path, is_truncated, topics_by_channel)
    return StorageFile(message_counts, start_ns, end_ns, read_messages, label, is_truncated)


def _read_indexed(path: Path, topics_by_channel: dict[int, Topic], topics: Collection[Topic]) -> Iterator[BagMessage]:
    selected = {channel_id: topic for channel_id, topic in topics_by_channel.items() if topic in topics}
    with path.open("rb") as file:
        for *_, message in SeekingReader(file, validate_crcs=True).iter_messages([topic.name for topic in topics]):
            if message.channel_id in selected:
                yield BagMessage(selected[message.channel_id], message.log_time, message.data)


def _read_sequentially(
    path: Path, is_truncated: bool, topics_by_channel: dict[int, Topic], topics: Collection[Topic]
) -> Iterator[BagMessage]:
    selected = {channel_id: topic for channel_id, topic in topics_by_channel.items() if topic in topics}
    for record in _iter_complete_records(path, is_truncated):
        if isinstance(record, Message) and record.channel_id in selected:
            yield BagMessage(selected[record.channel_id], record.log_time, record.data)


def _iter_complete_records(path: Path, is_truncated: bool) -> Iterator[McapRecord]:
    """Yield each record once the next one is parsed, because the library also yields a truncated last message."""
    with path.open("rb") as file:
        previous_record = None
        try:
            for record in StreamReader(file, validate_crcs=True).records:
                if previous_record:
                    yield previous_record
                previous_record = record
        except Exception:  # The exception type depends on the decoder that reaches the truncated record.
            if not is_truncated:
                raise


def _make_topic(channel: Channel, schema: Schema | None) -> Topic:
    type_name = schema.name if schema else ""
    return Topic(
        channel.topic,
        type_name.replace("/", "/msg/") if channel.message_encoding == ROS1 else type_name,
        channel.message_encoding,
        schema.data.decode(errors="surrogateescape") if schema else "",
        schema.encoding if schema else "",
        channel.metadata.get(QOS_KEY, ""),
        channel.metadata.get("md5sum", ""),
    )


def _parse_label(record: Metadata) -> RecordingLabel | None:
    return RecordingLabel.from_json(record.metadata[LABEL_KEY]) if record.name == LABEL_RECORD else None
