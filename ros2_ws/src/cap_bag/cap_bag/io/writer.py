"""Writer for rosbag2 MCAP bags that stay valid for any reader while they are being written."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import struct
from collections import Counter
from pathlib import Path
from typing import Any, Iterable

import yaml
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC, CompressionType, Writer

from cap_bag.io.entries import BagMessage, RecordingLabel, Topic
from cap_bag.io.mcap_storage import LABEL_KEY, LABEL_RECORD, QOS_KEY
from cap_bag.io.reader import METADATA_FILENAME, METADATA_ROOT_KEY
from cap_core.utils.files import atomic_write

CHUNK_BYTES = 4 * 2**20

_TRAILER = struct.pack("<BQI", Opcode.DATA_END, 4, 0) + struct.pack("<BQ20x", Opcode.FOOTER, 20) + MCAP0_MAGIC
"""The closing records of an MCAP file without an index."""


class _TransactionalFile:
    """Buffers the MCAP writer's output. A commit overwrites the old trailer with the buffer and a new trailer."""

    def __init__(self, path: Path) -> None:
        self.file = path.open("xb", buffering=0)
        self.pending = bytearray()
        self._committed_size = 0

    def write(self, data: bytes) -> None:
        self.pending += data

    def tell(self) -> int:
        return self._committed_size + len(self.pending)

    def flush(self) -> None:
        pass

    def commit(self, trailer: bytes = _TRAILER) -> None:
        """Write the buffer and `trailer`. On `OSError`, roll the file back to the previous commit and re-raise."""
        size = self.tell()
        self.pending += trailer
        try:
            self._write_after_committed(self.pending)
        except OSError:
            self.file.truncate(self._committed_size + len(_TRAILER))
            self._write_after_committed(_TRAILER)
            raise
        self._committed_size, self.pending = size, bytearray()

    def _write_after_committed(self, data: bytes | bytearray) -> None:
        self.file.seek(self._committed_size)
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[self.file.write(remaining) :]


class BagWriter:
    """Adds a new MCAP file to a bag directory. After an `OSError`, the bag is intact up to the last flush."""

    def __init__(self, directory: Path, topics: Iterable[Topic], label: RecordingLabel) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._message_counts = Counter(dict.fromkeys(topics, 0))
        self._time_range_ns: tuple[int, int] | None = None
        self._previous_files, self._previous_counts = _read_previous_metadata(
            directory / METADATA_FILENAME, {topic.name for topic in self._message_counts}
        )
        filenames = (f"{directory.resolve().name.lstrip('.')}_{index}.mcap" for index in itertools.count())
        self._filename = next(filename for filename in filenames if not (directory / filename).exists())
        self._file = _TransactionalFile(directory / self._filename)
        self._mcap = Writer(self._file, CHUNK_BYTES, CompressionType.LZ4)  # type: ignore[arg-type]
        self._mcap.start("ros2")
        self._mcap.add_metadata(LABEL_RECORD, {LABEL_KEY: label.to_json()})
        topics_by_type = {topic.type: topic for topic in self._message_counts}
        schema_ids = {
            type_name: self._mcap.register_schema(
                type_name, topic.definition_format, topic.definition.encode(errors="surrogateescape")
            )
            for type_name, topic in topics_by_type.items()
        }
        self._channel_ids = {
            topic: self._mcap.register_channel(
                topic.name, topic.serialization, schema_ids[topic.type], {QOS_KEY: topic.qos}
            )
            for topic in self._message_counts
        }
        self._file.commit()

    def __enter__(self) -> BagWriter:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        with self._file.file:
            if error_type is None:
                self._mcap.finish()
                self._sync_to_disk(trailer=b"")

    def write(self, message: BagMessage) -> None:
        """Append a message."""
        topic, time_ns, data = message
        self._mcap.add_message(self._channel_ids[topic], time_ns, data, time_ns)
        self._message_counts[topic] += 1
        start_ns, end_ns = self._time_range_ns or (time_ns, time_ns)
        self._time_range_ns = min(start_ns, time_ns), max(end_ns, time_ns)
        if self._file.pending:
            self._file.commit()

    def flush(self) -> None:
        """Write and fsync all messages so far, so that they survive a power loss."""
        self._mcap.flush()
        self._sync_to_disk(_TRAILER)

    def _sync_to_disk(self, trailer: bytes) -> None:
        self._file.commit(trailer)
        os.fsync(self._file.file.fileno())
        metadata_path = self._directory / METADATA_FILENAME
        with atomic_write(metadata_path, exclusive=True, create_parents=False, remedy=None) as staging_path:
            staging_path.write_text(yaml.safe_dump({METADATA_ROOT_KEY: self._build_metadata()}, sort_keys=False))

    def _build_metadata(self) -> dict[str, Any]:
        """Return rosbag2 metadata of version 8, whose QoS format Humble can also read."""
        start_ns, end_ns = self._time_range_ns or (0, 0)
        current_file = {
            "path": self._filename,
            **_build_time_range(start_ns, end_ns),
            "message_count": sum(self._message_counts.values()),
        }
        files = [*self._previous_files, current_file]
        nonempty_files = [file for file in files if file["message_count"]] or files
        starts_ns = [file["starting_time"]["nanoseconds_since_epoch"] for file in nonempty_files]
        ends_ns = [start + file["duration"]["nanoseconds"] for start, file in zip(starts_ns, nonempty_files)]
        return {
            "version": 8,
            "storage_identifier": "mcap",
            **_build_time_range(min(starts_ns), max(ends_ns)),
            "message_count": sum(file["message_count"] for file in files),
            "topics_with_message_count": [
                {
                    "topic_metadata": {
                        "name": topic.name,
                        "type": topic.type,
                        "serialization_format": topic.serialization,
                        QOS_KEY: topic.qos,
                        "type_description_hash": "",
                    },
                    "message_count": count + self._previous_counts.get(topic.name, 0),
                }
                for topic, count in self._message_counts.items()
            ],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [file["path"] for file in files],
            "files": files,
            "custom_data": {},
            "ros_distro": os.environ.get("ROS_DISTRO", ""),
        }


def _build_time_range(start_ns: int, end_ns: int) -> dict[str, Any]:
    return {"starting_time": {"nanoseconds_since_epoch": start_ns}, "duration": {"nanoseconds": end_ns - start_ns}}


def _read_previous_metadata(metadata_path: Path, topic_names: set[str]) -> tuple[list[dict[str, Any]], dict[str, int]]:
    """Return the files and per-topic message counts from before a recorder restart.

    Raises:
        FileExistsError: The metadata describes a bag with another storage format or other topics.
    """
    if not metadata_path.exists():
        return [], {}
    with contextlib.suppress(yaml.YAMLError, KeyError, TypeError):
        metadata = yaml.safe_load(metadata_path.read_bytes())[METADATA_ROOT_KEY]
        message_counts = {
            topic["topic_metadata"]["name"]: topic["message_count"] for topic in metadata["topics_with_message_count"]
        }
        if metadata["storage_identifier"] == "mcap" and set(message_counts) == topic_names:
            return metadata["files"], message_counts
    raise FileExistsError(errno.EEXIST, "The directory contains another bag")
