"""Selection and validation of output paths, so that existing files are never overwritten."""

from __future__ import annotations

import itertools
import os
from pathlib import Path

from cap_core.errors import CapError
from cap_core.utils.files import explain_write_errors, require_writable


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, `path-2`, `path-3`, ... that does not exist."""
    numbered_paths = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered_paths) if not os.path.lexists(candidate))


def require_new_output(path: Path) -> None:
    """Raise `CapError` unless `path` is writable, and is either absent or an empty directory."""
    with explain_write_errors(path):
        if path.is_symlink() and not path.exists():
            raise CapError(f"{path} is a dangling symlink. Choose a new output path.")
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            raise CapError(f"{path} already exists and is never overwritten. Choose a new output path.")
    require_writable(path)
