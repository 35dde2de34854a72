"""Atomic writes of files and directories, and user-facing write errors."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from cap_core.errors import CapError

_DEFAULT_REMEDY = "Choose another output path."


def require_writable(directory: Path) -> None:
    """Raise `CapError` unless files can be created in `directory`, or in its nearest existing ancestor."""
    with explain_write_errors(directory):
        ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=ancestor).close()


@contextlib.contextmanager
def explain_write_errors(path: Path, remedy: str = _DEFAULT_REMEDY) -> Iterator[None]:
    """Convert an `OSError` into a `CapError` that names `path`, the cause and `remedy`."""
    try:
        yield
    except OSError as error:
        raise CapError(f"Cannot write {path} ({error.strerror or error}). {remedy}") from None


@contextlib.contextmanager
def atomic_write(
    path: Path,
    *,
    fsync: bool = False,
    replace_directory: bool = False,
    exclusive: bool = False,
    create_parents: bool = True,
    remedy: str | None = _DEFAULT_REMEDY,
) -> Iterator[Path]:
    """Yield a staging path for a file or a directory, and rename it to `path` if the block succeeds.

    If the block raises, the staged data is deleted and `path` is unchanged.

    Args:
        path: The destination. An existing file is replaced.
        fsync: Flush the staged files to the disk before the rename.
        replace_directory: Also replace a non-empty directory. This takes two renames, between which `path` is absent.
        exclusive: This process is the only writer of `path`. Data staged by a killed earlier write is deleted, and a
            symlink at `path` is replaced instead of its target.
        create_parents: Create missing parent directories.
        remedy: The last sentence of the `CapError` that replaces an `OSError`. With None, the `OSError` propagates.

    Yields:
        A path that does not exist yet. It has the destination's name, in a private directory beside the destination.
    """
    with contextlib.nullcontext() if remedy is None else explain_write_errors(path, remedy):
        if create_parents:
            path.parent.mkdir(parents=True, exist_ok=True)
        destination = path if exclusive else path.resolve()
        staging_directory = _create_staging_directory(destination, exclusive)
        try:
            staging_path = staging_directory / destination.name
            yield staging_path
            if fsync:
                _fsync_files(staging_path)
            if replace_directory and os.path.lexists(destination):
                _replace_directory(staging_path, destination)
            else:
                staging_path.replace(destination)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _create_staging_directory(destination: Path, exclusive: bool) -> Path:
    """Create it beside `destination`, because a rename cannot cross file systems."""
    if not exclusive:
        return Path(tempfile.mkdtemp(prefix=".cap-", dir=destination.parent))
    directory = destination.with_name(f".{destination.name}.partial")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return directory


def _fsync_files(path: Path) -> None:
    for file_path in filter(Path.is_file, path.rglob("*")) if path.is_dir() else (path,):
        with file_path.open("rb") as file:
            os.fsync(file.fileno())


def _replace_directory(staging_path: Path, destination: Path) -> None:
    """Move `destination` into the staging directory, and restore it if `staging_path` does not take its name."""
    backup_path = staging_path.with_name(f"{staging_path.name}.replaced")
    try:
        destination.rename(backup_path)
        staging_path.rename(destination)
    finally:
        if not os.path.lexists(destination):
            backup_path.rename(destination)
