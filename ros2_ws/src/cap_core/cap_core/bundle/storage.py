"""Reads and writes bundles: directories of ONNX graphs, a manifest and reference data.

Loading a bundle executes no code from it.
"""

from __future__ import annotations

import hashlib
import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Mapping

import msgspec
import numpy as np

from cap_core.bundle.manifest import FORMAT_VERSION, Manifest
from cap_core.bundle.session import (
    DECODER,
    POLICY,
    WORLD_MODEL,
    GraphSignature,
    OnnxSession,
    Provider,
    require_provider,
)
from cap_core.errors import CapError
from cap_core.utils.public_keys import from_document, to_document
from cap_core.utils.settings import require_known, setting

DEFAULT_BUNDLE = Path(__file__).resolve().parent / "default"
MANIFEST_FILENAME = "manifest.json"
REFERENCE_FILENAME = "reference.npz"
REFERENCE_TOLERANCE = 2e-3
"""The absolute error allowed for another provider's arithmetic. In an action it corresponds to 0.5 mrad."""

_REQUIRED_FILES = (POLICY.filename, WORLD_MODEL.filename, REFERENCE_FILENAME)


@dataclass(frozen=True)
class BundleConfig:
    """The settings of every node and command that runs a bundle."""

    bundle: str = setting("", "Directory of the bundle. Empty selects the default bundle.")
    provider: Provider = setting("cpu", "ONNX Runtime provider.")


@dataclass(frozen=True)
class Bundle:
    """A bundle with a valid manifest and matching file hashes. `open_session` verifies a graph's outputs."""

    path: Path
    manifest: Manifest

    @classmethod
    def load(cls, path: str | Path = "") -> Bundle:
        """Load the bundle at `path`, which is its directory or its manifest. An empty path loads the default bundle."""
        directory = Path(path).expanduser().resolve() if path else DEFAULT_BUNDLE
        if directory.name == MANIFEST_FILENAME:
            directory = directory.parent
        bundle = cls(directory, _read_manifest(directory))
        for name in bundle.manifest.files:
            bundle.read_file(name)
        return bundle

    @property
    def identity(self) -> str:
        """A SHA-256 over the hashes of the files."""
        return _compute_sha256(json.dumps(self.manifest.files, sort_keys=True).encode())

    @property
    def tag(self) -> int:
        """The first 28 bits of `identity`, which fit an int32 message field."""
        return int(self.identity[:7], 16)

    @property
    def graphs(self) -> list[GraphSignature]:
        """The signatures of the graphs in this bundle."""
        return [graph for graph in (POLICY, WORLD_MODEL, DECODER) if graph.filename in self.manifest.files]

    def open_session(self, graph: GraphSignature, provider: Provider = "cpu") -> OnnxSession:
        """Create a session for `graph`, and verify that it reproduces the trainer's outputs on the reference inputs."""
        require_provider(provider)
        content, reference = self.read_file(graph.filename), self.read_file(REFERENCE_FILENAME)
        try:
            session = OnnxSession(content, graph, provider)
            with np.load(io.BytesIO(reference), allow_pickle=False) as arrays:
                error = _compute_reference_error(session, graph, arrays)
        except CapError:
            raise
        except Exception as cause:  # ONNX Runtime's errors have no narrower base class.
            raise _make_damaged_error(
                self.path, f"{graph.filename} does not run on {REFERENCE_FILENAME}: {cause}"
            ) from cause
        if not error <= REFERENCE_TOLERANCE:
            raise _make_damaged_error(
                self.path, f"{graph.filename} differs from its reference outputs by {error:.3g} on {provider}"
            )
        if graph is WORLD_MODEL and DECODER in self.graphs and "stoch" not in session.output_names:
            raise _make_damaged_error(
                self.path, f"{graph.filename} lacks the output 'stoch' that {DECODER.filename} reads"
            )
        return session

    def verify_graphs(self, provider: Provider = "cpu") -> None:
        """Verify every graph against its reference outputs."""
        for graph in self.graphs:
            self.open_session(graph, provider)

    def read_file(self, name: str) -> bytes:
        """Return the content of a file that the manifest lists, after checking its hash."""
        try:
            content = (self.path / name).read_bytes()
        except OSError as error:
            raise _make_damaged_error(self.path, f"{name} cannot be read ({error.strerror})") from None
        if _compute_sha256(content) != self.manifest.files[name].lower():
            raise _make_damaged_error(self.path, f"{name} does not match its hash in {MANIFEST_FILENAME}")
        return content


def write_bundle(
    folder: Path, manifest: Manifest, graphs: Mapping[str, bytes], reference: Mapping[str, np.ndarray]
) -> Bundle:
    """Write a bundle, load it and verify its graphs.

    Args:
        folder: The output directory, which must not exist.
        manifest: The manifest. Its `files` are replaced with the hashes of the written files.
        graphs: Serialized ONNX models by file name.
        reference: Inputs and expected outputs, [num_samples, ...], under the keys `<graph>.in.<tensor>` and
            `<graph>.out.<tensor>`.
    """
    archive = io.BytesIO()
    np.savez_compressed(archive, **reference)  # type: ignore[arg-type]
    files = {**graphs, REFERENCE_FILENAME: archive.getvalue()}
    manifest = replace(manifest, files={name: _compute_sha256(content) for name, content in files.items()})
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / MANIFEST_FILENAME).write_bytes(msgspec.json.format(msgspec.json.encode(to_document(manifest))) + b"\n")
    bundle = Bundle.load(folder)
    bundle.verify_graphs()
    return bundle


def _read_manifest(directory: Path) -> Manifest:
    try:
        content = (directory / MANIFEST_FILENAME).read_bytes()
    except OSError as error:
        raise CapError(
            f"No bundle at {directory}: {MANIFEST_FILENAME} cannot be read ({error.strerror}). "
            "Pass a bundle directory, or omit it to use the default bundle."
        ) from None
    try:
        document = json.loads(content, parse_constant=str)  # NaN becomes a string, which fails validation.
        version = document.get("format_version") if isinstance(document, dict) else None
        if not (isinstance(version, int) and version > FORMAT_VERSION):
            require_known("format_version", [str(version)], [str(FORMAT_VERSION)])
            manifest = from_document(Manifest, document)
            require_known("file", manifest.files, (*_REQUIRED_FILES, DECODER.filename))
            for name in _REQUIRED_FILES:
                if name not in manifest.files:
                    raise CapError(f"it does not list {name}")
            return manifest
    except (ValueError, CapError, msgspec.ValidationError) as error:
        raise _make_damaged_error(directory, f"{MANIFEST_FILENAME} is invalid: {error}") from None
    raise CapError(
        f"The bundle at {directory} has format version {version}; this CAP reads {FORMAT_VERSION}. Update CAP."
    )


def _compute_reference_error(session: OnnxSession, graph: GraphSignature, arrays: Mapping[str, np.ndarray]) -> float:
    """Return the maximum absolute difference from the reference outputs, or NaN if either side contains NaN."""
    inputs = {name: arrays[f"{graph.name}.in.{name}"] for name in graph.inputs}
    results = [session(**dict(zip(inputs, sample))) for sample in zip(*inputs.values())]
    errors = []
    for name, shape in graph.outputs.items():
        actual = np.stack([result[name] for result in results])
        if actual.shape[1:] != shape:
            raise ValueError(f"'{name}' has shape {actual.shape[1:]}, not {shape}")
        errors.append(np.abs(actual - arrays[f"{graph.name}.out.{name}"]).max())
    return float(np.max(errors))


def _make_damaged_error(directory: Path, cause: str) -> CapError:
    return CapError(f"The bundle at {directory} is damaged: {cause.rstrip('.')}. Copy or export it again.")


def _compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
