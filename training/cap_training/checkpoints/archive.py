"""The file format of checkpoints and weights: safetensors with a JSON header. Reading a file never executes code."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Dict, Mapping, Tuple

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from cap_core.errors import CapError
from cap_core.utils.files import atomic_write
from cap_core.utils.public_keys import from_document, public_field, to_document
from cap_training.algorithms.schedule import TrainingProgress

FORMAT_VERSION = 4
_HEADER_KEY = "cap"


@dataclass(frozen=True)
class Header:
    """The metadata of a checkpoint or a weights file."""

    preset: str = public_field("preset")
    config: Dict[str, Any] = public_field("config")
    """The `TrainConfig` under its public keys. `migration.load_config` parses it."""
    progress: TrainingProgress = public_field("position")
    mean_levels: Dict[str, Tuple[float, float]] = public_field("levels")
    """The mean terrain level and noise level, by terrain name."""
    world_size: int = public_field("ranks")
    on_gpu: bool = public_field("on_gpu")
    format_version: int = public_field("format_version", default=FORMAT_VERSION)
    crc32: int = public_field("crc32", default=0)
    """The result of `compute_crc32` for the file's tensors."""


@dataclass(frozen=True)
class Archive:
    """The content of a file. The tensors are on the CPU, under their stored names (see `tensor_names`)."""

    path: Path
    header: Header
    tensors: Dict[str, Tensor]


def write_archive(path: Path, header: Header, tensors: Mapping[str, Tensor]) -> None:
    """Write `tensors`, which have stored names. A crash or a full disk leaves any previous file at `path` intact."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header_json = msgspec.json.encode(to_document(replace(header, crc32=compute_crc32(tensors)))).decode()
    remedy = "Any previous version is intact."
    with atomic_write(path, fsync=True, exclusive=True, create_parents=False, remedy=remedy) as staging_path:
        try:
            safetensors.torch.save_file(tensors, staging_path, {_HEADER_KEY: header_json})
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from None
        staging_path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors creates it with mode 0600.


def read_archive(path: Path) -> Archive:
    """Read a file, and verify its format version and its checksum."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            document = json.loads((file.metadata() or {})[_HEADER_KEY])
            if document["format_version"] > FORMAT_VERSION:
                raise CapError(
                    f"{path} has format version {document['format_version']}; this CAP reads up to {FORMAT_VERSION}. "
                    "Update CAP."
                )
            header = from_document(Header, document)
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
    except OSError as error:
        raise CapError(f"Cannot read {path}: {error.strerror or error}.") from None
    except safetensors.SafetensorError as error:
        raise CapError(f"{path} is truncated, corrupt or not a checkpoint ({error}). Copy it again.") from None
    except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise CapError(f"{path} was not written by cap-train: missing or invalid header entry: {error}.") from None
    if compute_crc32(tensors) != header.crc32:
        raise CapError(f"{path} is corrupt: its tensors do not match their checksum. Copy it again.")
    return Archive(path, header, tensors)


def require_matching_shapes(path: Path, actual: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    """Raise `CapError` unless `actual`, read from `path`, has every tensor of `expected` in the same shape."""
    for name, tensor in expected.items():
        if name not in actual or actual[name].shape != tensor.shape:
            problem = f"has shape {tuple(actual[name].shape)}" if name in actual else "is missing"
            raise CapError(
                f"{path} is incompatible with this trainer: '{name}' {problem}; expected shape {tuple(tensor.shape)}."
            )


def compute_crc32(tensors: Mapping[str, Tensor]) -> int:
    """Return the CRC-32 of the bytes of contiguous CPU tensors, in the order of their names."""
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, crc)
    return crc
