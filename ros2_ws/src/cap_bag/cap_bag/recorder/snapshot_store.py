"""The directory of snapshots and its size budget.

Only a snapshot that is as the recorder left it counts toward the budget and may be deleted: a real directory whose
marker file holds its name, with no entries but the recorder's. Renaming it or adding a file therefore preserves it.
"""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path
from typing import Collection

import msgspec

from cap_bag.io.entries import BUNDLE_DIRECTORY
from cap_bag.io.output_paths import find_unused_path
from cap_bag.io.reader import METADATA_FILENAME

MARKER_FILENAME = "auto_delete.json"


class _Marker(msgspec.Struct):
    directory_name: str
    sequence_number: int
    """Orders the snapshots by age. The wall clock of a robot may be reset at each boot."""


class SnapshotStore:
    """Creates snapshot directories in `directory`, and keeps their total within `max_bytes`; 0 means no limit."""

    def __init__(self, directory: Path, max_bytes: float) -> None:
        self._directory, self._max_bytes = directory, max_bytes

    def create_directory(self, name: str) -> Path:
        """Create and mark a directory for a new snapshot. The recording into it reports an unwritable disk."""
        path = find_unused_path(self._directory / name)
        with contextlib.suppress(OSError):
            sequence_number = max((number for number, _ in self._list_snapshots()), default=0) + 1
            path.mkdir(parents=True)
            (path / MARKER_FILENAME).write_bytes(msgspec.json.encode(_Marker(path.name, sequence_number)))
        return path

    def enforce_budget(self, open_directories: Collection[Path] = ()) -> list[Path]:
        """Delete the oldest snapshots until the rest fit, and return them. The newest and `open_directories` stay.

        Raises:
            OSError: A snapshot cannot be deleted.
        """
        if not self._max_bytes:
            return []
        sizes = {path: _measure_size_bytes(path) for _, path in self._list_snapshots()}
        total_bytes, deleted = sum(sizes.values()), []
        for path in list(sizes)[:-1]:
            if total_bytes > self._max_bytes and path not in open_directories:
                _delete_snapshot(path)
                total_bytes -= sizes[path]
                deleted.append(path)
        return deleted

    def _list_snapshots(self) -> list[tuple[int, Path]]:
        """Return the (sequence number, directory) of each deletable snapshot, oldest first."""
        snapshots = []
        for path in self._directory.glob("*"):
            with contextlib.suppress(OSError, ValueError, msgspec.DecodeError):
                marker = msgspec.json.decode((path / MARKER_FILENAME).read_bytes(), type=_Marker)
                expected_names = {MARKER_FILENAME, METADATA_FILENAME, BUNDLE_DIRECTORY, f"{path.name}_0.mcap"}
                is_unmodified = all(entry.name in expected_names and not entry.is_symlink() for entry in path.iterdir())
                if marker.directory_name == path.name and is_unmodified and not path.is_symlink():
                    snapshots.append((marker.sequence_number, path))
        return sorted(snapshots)


def _measure_size_bytes(directory: Path) -> int:
    size_bytes = 0
    with contextlib.suppress(FileNotFoundError):  # An open snapshot renames its temporary files.
        for path in directory.rglob("*"):
            size_bytes += path.stat().st_size if path.is_file() else 0
    return size_bytes


def _delete_snapshot(directory: Path) -> None:
    """Delete the marker last, so that an interrupted deletion is resumed."""
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name == MARKER_FILENAME):
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    directory.rmdir()
