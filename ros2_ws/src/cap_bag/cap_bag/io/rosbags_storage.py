"""Readers for ROS 2 sqlite3 files and ROS 1 bags, and a writer for ROS 1 bags. Requires Python 3.10."""

from __future__ import annotations

import contextlib
import shutil
import sqlite3
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Collection, Iterable, Iterator

from rosbags import rosbag1, rosbag2
from rosbags.rosbag2.metadata import dump_qos_v8, parse_qos

from cap_bag.io.entries import CDR, ROS1, BagMessage, StorageFile, Topic

_DEFINITION_FORMATS = {"MSG": "ros2msg", "IDL": "ros2idl", "NONE": ""}


def open_sqlite(path: Path, stack: contextlib.ExitStack) -> StorageFile:
    """Open a sqlite3 file without modifying it. It stays open until `stack` closes."""
    # rosbags puts the path into a URI unescaped, so it gets one without `#` or `%`.
    safe_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "bag.db3")
    wal_path = Path(f"{path}-wal")
    if wal_path.is_file() and wal_path.stat().st_size:  # A killed recorder leaves its last messages in the WAL.
        shutil.copyfile(path, safe_path)
        shutil.copyfile(wal_path, f"{safe_path}-wal")
        with contextlib.closing(sqlite3.connect(safe_path)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    else:
        safe_path.symlink_to(path.resolve())
    reader: Any = stack.enter_context(rosbag2.Reader(safe_path))
    topics_by_connection = {
        connection.id: Topic(
            connection.topic,
            connection.msgtype,
            CDR,
            connection.msgdef.data,
            _DEFINITION_FORMATS[connection.msgdef.format.name],
            dump_qos_v8(connection.ext.offered_qos_profiles),
        )
        for connection in reader.connections
    }
    return _make_storage_file(reader, topics_by_connection)


def open_ros1(path: Path, stack: contextlib.ExitStack) -> StorageFile:
    """Open a ROS 1 bag. It stays open until `stack` closes."""
    reader: Any = stack.enter_context(rosbag1.Reader(path))
    topics_by_connection = {
        connection.id: Topic(
            connection.topic,
            connection.msgtype,
            ROS1,
            connection.msgdef.data,
            "ros1msg",
            md5=connection.digest,
            latched=bool(connection.ext.latching),
        )
        for connection in reader.connections
    }
    return _make_storage_file(reader, topics_by_connection)


def write_ros1(path: Path, topics: Iterable[Topic], messages: Iterable[BagMessage]) -> None:
    """Write ROS 1 `messages` to a new `.bag` file, uncompressed because ROS cannot read the LZ4 output of rosbags."""
    with rosbag1.Writer(path) as writer:
        connections = {
            topic: writer.add_connection(
                topic.name, topic.type, msgdef=topic.definition, md5sum=topic.md5, latching=1 if topic.latched else None
            )
            for topic in topics
        }
        for message in messages:
            writer.write(connections[message.topic], message.time_ns, message.data)


def normalize_qos(profiles: str) -> str:
    """Convert QoS profiles to the format that all distributions read. Unparsable text is returned unchanged."""
    with contextlib.suppress(rosbag2.ReaderError, KeyError, TypeError):
        return dump_qos_v8(parse_qos(profiles))
    return profiles


def _make_storage_file(reader: Any, topics_by_connection: dict[int, Topic]) -> StorageFile:
    def read_messages(topics: Collection[Topic]) -> Iterator[BagMessage]:
        selected = [connection for connection in reader.connections if topics_by_connection[connection.id] in topics]
        if selected:
            for connection, time_ns, data in reader.messages(selected):
                yield BagMessage(topics_by_connection[connection.id], time_ns, data)

    message_counts: Counter[Topic] = Counter()
    for connection in reader.connections:
        message_counts[topics_by_connection[connection.id]] += connection.msgcount
    return StorageFile(message_counts, reader.start_time, reader.end_time - 1, read_messages)
