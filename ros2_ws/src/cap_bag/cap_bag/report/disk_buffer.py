"""Append-only arrays in temporary files, so that memory use does not grow with the length of the bag."""

from __future__ import annotations

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Mapping

import numpy as np


class DiskBuffer:
    """Named float32 arrays that grow by one row at a time. The files are in `directory`, by default in TMPDIR."""

    def __init__(self, directory: Path | None = None) -> None:
        self.row_count = 0
        self._directory = directory
        self._files: dict[str, IO[bytes]] = {}
        self._row_shapes: dict[str, tuple[int, ...]] = {}

    def append_row(self, row: Mapping[str, np.ndarray | float]) -> None:
        """Append one value to each array. All rows must have the same names and shapes."""
        for name, value in row.items():
            if not self.row_count:
                self._files[name] = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
                self._row_shapes[name] = np.shape(value)
            self._files[name].write(np.asarray(value, np.float32).tobytes())
        self.row_count += 1

    def read_array(self, name: str) -> np.ndarray:
        """Load the array `name` into memory, as [row_count, *row_shape]."""
        self._files[name].seek(0)
        return np.frombuffer(self._files[name].read(), np.float32).reshape(self.row_count, *self._row_shapes[name])

    def save_npz(self, path: Path) -> None:
        """Write all arrays to an `.npz` file without loading them into memory."""
        with zipfile.ZipFile(path, "w") as archive:
            for name, file in self._files.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    shape = (self.row_count, *self._row_shapes[name])
                    np.lib.format.write_array_header_1_0(
                        member, {"descr": "<f4", "fortran_order": False, "shape": shape}
                    )
                    file.seek(0)
                    shutil.copyfileobj(file, member)

    def close(self) -> None:
        """Delete the temporary files."""
        for file in self._files.values():
            file.close()
