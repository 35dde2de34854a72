"""Reader for MCAP, sqlite3 and ROS 1 bags.

The format is detected from the file contents, because `metadata.yaml` may be stale or missing.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Collection, Iterator

import yaml
import zstandard
from mcap.writer import MCAP0_MAGIC

from cap_bag.io.entries import CDR, BagMessage, StorageFile, Topic
from cap_bag.io.mcap_storage import open_mcap
from cap_core.errors import CapError
from cap_core.utils.settings import require_python_310

METADATA_FILENAME, METADATA_ROOT_KEY = "metadata.yaml", "rosbag2_bagfile_information"

_SUFFIXES = (".mcap", ".db3", ".bag", ".bag.active", ".mcap.zstd", ".db3.zstd")
_SQLITE_MAGIC, _ROS1_MAGIC = b"SQLite format 3", b"#ROSBAG V"


class Bag:
    """The merged messages of all files of one bag.

    Attributes:
        files: The storage files by readable path, in order of start time. The path of a compressed file is that of
            its decompressed copy.
        warnings: One message for each file that is missing, truncated or unreadable.
    """

    def __init__(self, path: Path, files: dict[Path, StorageFile], warnings: list[str]) -> None:
        self.path, self.warnings = path, warnings
        self.files = dict(sorted(files.items(), key=lambda item: item[1].start_ns))
        storages = list(self.files.values())
        self.message_counts: Counter[Topic] = Counter()
        for storage in storages:
            self.message_counts.update(storage.message_counts)
        self.label = storages[0].label
        self.start_ns, self.end_ns = storages[0].start_ns, max(storage.end_ns for storage in storages)

    @property
    def duration_s(self) -> float:
        """The time from the first message to the last."""
        return (self.end_ns - self.start_ns) / 1e9

    @property
    def directory(self) -> Path:
        """The directory that contains the bag's files."""
        return self.path if self.path.is_dir() else self.path.parent

    def get_topics_of_type(self, *type_names: str) -> list[Topic]:
        """Return the non-empty topics whose type is one of `type_names`."""
        return [topic for topic, count in self.message_counts.items() if count and topic.type in type_names]

    def read_messages(self, topics: Collection[Topic]) -> Iterator[BagMessage]:
        """Yield the messages on `topics` in order of log time."""
        sequences: list[list[Path]] = []  # The files of a sequence do not overlap, so only one is open at a time.
        for path, storage in self.files.items():
            sequence = next((paths for paths in sequences if self.files[paths[-1]].end_ns <= storage.start_ns), None)
            if sequence is None:
                sequences.append(sequence := [])
            sequence.append(path)
        streams = (self._read_files(paths, set(topics)) for paths in sequences)
        return heapq.merge(*streams, key=lambda message: message.time_ns)

    def read_first_message(self, topic: Topic) -> BagMessage:
        """Return the first message on a non-empty `topic`."""
        return next(self.read_messages([topic]))

    def _read_files(self, paths: list[Path], topics: set[Topic]) -> Iterator[BagMessage]:
        for path in paths:
            if not any(self.files[path].message_counts.get(topic) for topic in topics):
                continue
            with _explain_read_errors(path):
                for message in self.files[path].read_messages(topics):
                    if message.topic.serialization == CDR and message.data[:4] == zstandard.FRAME_HEADER:
                        decompressor = zstandard.ZstdDecompressor().decompressobj()
                        message = message._replace(data=decompressor.decompress(message.data))
                    yield message


@contextlib.contextmanager
def open_bag(bag_path: str | Path) -> Iterator[Bag]:
    """Open a bag from its directory, its `metadata.yaml` or a single storage file."""
    path = Path(bag_path).expanduser()
    path = path.parent if path.name == METADATA_FILENAME else path
    if not path.exists():
        raise CapError(f"No bag at {path}. Pass a bag directory, or an .mcap, .db3 or .bag file.")
    file_paths, warnings = _list_storage_files(path) if path.is_dir() else ([path], [])
    with contextlib.ExitStack() as stack:
        files, errors = {}, []
        for file_path in file_paths:
            try:
                with _explain_read_errors(file_path):
                    readable_path, storage = _open_storage_file(file_path, stack)
            except CapError as error:
                errors.append(str(error))
                continue
            if any(storage.message_counts.values()):
                files[readable_path] = storage
                if storage.is_truncated:
                    duration_s = (storage.end_ns - storage.start_ns) / 1e9
                    warnings.append(f"{file_path.name} is truncated. Its first {duration_s:.1f} s are intact and used.")
            elif storage.is_truncated:
                errors.append(f"{file_path} is truncated before its first message. Copy it again.")
        if not files:
            raise CapError(errors[0] if errors else f"{path} contains no messages. Record it again.")
        _require_no_duplicates(files)
        yield Bag(path, files, warnings + errors)


def _list_storage_files(directory: Path) -> tuple[list[Path], list[str]]:
    """Return the storage files in `directory`, and a warning for each file that the metadata lists but is missing."""
    with _explain_read_errors(directory):
        names = {path.name for path in directory.iterdir() if path.name.endswith(_SUFFIXES) and path.name[0] != "."}
    if not names:
        nested_bags = sorted(path.parent.name for path in directory.glob(f"*/{METADATA_FILENAME}"))
        remedy = (
            f"Pass one of the bags in it: {', '.join(nested_bags[-10:])}" if nested_bags else "Pass a bag directory"
        )
        raise CapError(f"{directory} contains no .mcap, .db3 or .bag file. {remedy}.")
    warnings = []
    with contextlib.suppress(OSError, yaml.YAMLError, KeyError, TypeError):
        metadata = yaml.safe_load((directory / METADATA_FILENAME).read_bytes())[METADATA_ROOT_KEY]
        expected_names = {Path(path).name for path in metadata["relative_file_paths"]}
        missing_names = [name for name in sorted(expected_names) if name not in names and Path(name).stem not in names]
        warnings = [f"{name} is listed in {METADATA_FILENAME} but missing." for name in missing_names]
    # A compressed file is skipped if its decompressed version is present.
    return [directory / name for name in sorted(names) if Path(name).stem not in names], warnings


def _require_no_duplicates(files: dict[Path, StorageFile]) -> None:
    """Reject two versions of one run, whose messages would be interleaved. The parts of a split bag do not overlap."""
    for (first_path, first), (second_path, second) in itertools.combinations(files.items(), 2):
        overlap_ns = min(first.end_ns, second.end_ns) - max(first.start_ns, second.start_ns)
        union_ns = max(first.end_ns, second.end_ns) - min(first.start_ns, second.start_ns)
        if overlap_ns > 0.9 * union_ns and any(
            count and second.message_counts.get(topic) for topic, count in first.message_counts.items()
        ):
            raise CapError(
                f"{first_path.name} and {second_path.name} contain the same topics at the same times. "
                "Pass only one of the files."
            )


def _open_storage_file(path: Path, stack: contextlib.ExitStack) -> tuple[Path, StorageFile]:
    """Return the readable path and the open file. `stack` owns its handles and temporary files."""
    with path.open("rb") as file:
        magic = file.read(len(_SQLITE_MAGIC))
    if magic.startswith(zstandard.FRAME_HEADER):
        decompressed_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.stem)
        with zstandard.open(path) as source, decompressed_path.open("wb") as target:
            shutil.copyfileobj(source, target)
        return _open_storage_file(decompressed_path, stack)
    if magic.startswith(MCAP0_MAGIC):
        return path, open_mcap(path)
    if not magic.startswith((_SQLITE_MAGIC, _ROS1_MAGIC)):
        cause = "is not an MCAP, sqlite3 or ROS 1 bag" if magic else "is empty: it was truncated or never written"
        raise CapError(f"{path} {cause}. Pass another file, or copy it again.")
    require_python_310(f"Reading {path}")
    from cap_bag.io.rosbags_storage import open_ros1, open_sqlite  # Imported lazily: the G1 has Python 3.8.

    return path, (open_ros1 if magic.startswith(_ROS1_MAGIC) else open_sqlite)(path, stack)


@contextlib.contextmanager
def _explain_read_errors(path: Path) -> Iterator[None]:
    """Convert any exception into a `CapError` that names `path` and a remedy."""
    try:
        yield
    except CapError:
        raise
    except Exception as error:  # The exception type depends on the decoder that reaches the damaged data.
        if isinstance(error, OSError) and error.strerror:
            raise CapError(f"Cannot read {path} ({error.strerror}).") from None
        remedy = "Copy it again, or run `rosbag reindex` on it." if ".bag" in path.suffixes else "Copy it again."
        raise CapError(
            f"{path} is truncated or damaged ({str(error).rstrip('.') or type(error).__name__}). {remedy}"
        ) from None
