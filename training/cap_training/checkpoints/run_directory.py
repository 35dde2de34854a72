"""Creates and locks a run directory, so that only one run ever writes to it."""

from __future__ import annotations

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Iterator

from cap_core.errors import CapError
from cap_core.utils.files import require_writable
from cap_training.checkpoints import file_names


def require_unused_directory(run_directory: Path) -> None:
    """Raise `CapError` if `run_directory` contains anything that a new run would overwrite."""
    for name in file_names.ALL:
        if os.path.lexists(run_directory / name):
            remedy = "Add --resume to continue it, or choose" if name == file_names.CHECKPOINT else "Choose"
            raise CapError(f"{run_directory} already contains {name} from another run. {remedy} another --out.")


def create_output_directory(directory: Path) -> None:
    """Create the directory of `--out` if necessary. Raises `CapError` if it is not writable."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise CapError(f"Cannot use {directory} as --out: {cause}.") from None
    require_writable(directory)


@contextlib.contextmanager
def lock_run_directory(run_directory: Path) -> Iterator[None]:
    """Create `run_directory`, and hold an exclusive lock on it. The kernel releases the lock of a killed process."""
    create_output_directory(run_directory)
    descriptor = os.open(run_directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CapError(f"Another run is writing to {run_directory}. Stop it, or choose another --out.") from None
        yield
    finally:
        os.close(descriptor)
