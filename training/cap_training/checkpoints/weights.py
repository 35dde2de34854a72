"""Reads network weights from a run directory, a checkpoint, a weights file or a bundle."""

from __future__ import annotations

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Mapping

import msgspec
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from cap_core.bundle.storage import MANIFEST_FILENAME, Bundle
from cap_core.errors import CapError
from cap_core.utils.public_keys import from_document
from cap_training.checkpoints import file_names
from cap_training.checkpoints.archive import read_archive, require_matching_shapes
from cap_training.checkpoints.export import HALF_SUFFIX
from cap_training.checkpoints.legacy_bundle import convert_legacy_initializers
from cap_training.checkpoints.tensor_names import MODEL_PREFIX, to_state_names
from cap_training.envs.specs import CONTROL
from cap_training.networks.config import MethodConfig
from cap_training.networks.model import Model

DEFAULT_BUNDLE_NAME = "default"
POLICY_PREFIXES = ("actor.projection.", "actor.gate.", "actor.experts.", "vae.encoder.")
"""The parameters of the policy graph."""
_REQUIRED_PREFIXES = (*POLICY_PREFIXES, "rssm.")


@dataclass(frozen=True)
class Weights:
    """Trained parameters and the progress of their training."""

    tensors: dict[str, Tensor]
    """Under the names of `Model.state_dict`. A bundle has only the deployed networks."""
    samples: int
    penalty_ramp: float = 0.0
    mean_levels: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The mean terrain level and noise level, by terrain name."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings of their last run, under public keys."""

    @property
    def method(self) -> MethodConfig:
        """The architecture with which they were trained."""
        try:
            return from_document(MethodConfig, self.settings.get("method", {}))
        except msgspec.ValidationError as error:
            raise CapError(f"These weights use a method that this CAP does not know: {error}. Update CAP.") from None

    def load_into(self, model: Model) -> None:
        """Overwrite the parameters of `model` that are in `tensors`. The others keep their values."""
        model.load_state_dict(self.tensors, strict=False)


def find_bundle(source: str) -> Bundle | None:
    """Load the bundle that `source` names, as a directory, a manifest or `default`. Return None for other sources."""
    path = Path(source).expanduser()
    if source == DEFAULT_BUNDLE_NAME and not path.exists():
        return Bundle.load()
    return Bundle.load(path) if path.name == MANIFEST_FILENAME or (path / MANIFEST_FILENAME).exists() else None


def read_weights(source: str, method: MethodConfig | None = None) -> Weights:
    """Read the weights at `source`, and check them against the architecture of `method`, by default their own."""
    path, bundle = Path(source).expanduser(), find_bundle(source)
    weights = _read_bundle_weights(bundle) if bundle else _read_archive_weights(path)
    method = method or weights.method
    expected = {
        name: tensor
        for name, tensor in Model(method=method).state_dict().items()
        if name in weights.tensors or name.startswith(_REQUIRED_PREFIXES)
    }
    try:
        require_matching_shapes(path, weights.tensors, expected)
    except CapError:
        if method == weights.method:
            raise
        raise CapError(
            f"{path} was trained with other --method.* settings. Use the preset of its run, or omit --init."
        ) from None
    for name in expected:
        if not weights.tensors[name].isfinite().all():
            raise CapError(f"{path} is corrupt: '{name}' is not finite.")
    return weights


def _read_archive_weights(path: Path) -> Weights:
    if path.is_dir():
        paths = [path / name for name in (file_names.WEIGHTS, file_names.CHECKPOINT) if (path / name).exists()]
        if not paths:
            raise CapError(
                f"{path} is neither a run nor a bundle: it has no {file_names.WEIGHTS} and no {MANIFEST_FILENAME}."
            )
        path = paths[0]
    elif path.exists() and (path.suffix == ".pt" or zipfile.is_zipfile(path)):  # torch.save writes a ZIP file.
        raise CapError(
            f"{path} is a PyTorch .pt file, which is not supported. To convert a checkpoint of the prototype trainer, "
            f"run `cap-train --init FILE.pt` with an earlier CAP, and use that run's {file_names.WEIGHTS}."
        )
    archive = read_archive(path)
    header, progress = archive.header, archive.header.progress
    tensors = _extract_parameters(archive.tensors)
    return Weights(tensors, progress.total_samples, progress.penalty_ramp, header.mean_levels, header.config)


def _read_bundle_weights(bundle: Bundle) -> Weights:
    if bundle.manifest.control != CONTROL:
        raise CapError(
            f"The gains or poses of the bundle at {bundle.path} differ from this trainer's, "
            "so it cannot initialize a run."
        )
    bundle.verify_graphs()
    initializers = {
        tensor.name.replace(HALF_SUFFIX, ""): torch.tensor(numpy_helper.to_array(tensor))
        for graph in bundle.graphs
        for tensor in onnx.load_from_string(bundle.read_file(graph.filename)).graph.initializer
    }
    if not any(name.startswith(MODEL_PREFIX) for name in initializers):
        initializers = convert_legacy_initializers(initializers, bundle.path)
    provenance = bundle.manifest.provenance
    return Weights(_extract_parameters(initializers), provenance.samples, settings=provenance.configuration)


def _extract_parameters(stored_tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the network parameters among a file's tensors, under the names of `Model.state_dict`."""
    state = to_state_names(stored_tensors)
    return {name[len(MODEL_PREFIX) :]: tensor for name, tensor in state.items() if name.startswith(MODEL_PREFIX)}
