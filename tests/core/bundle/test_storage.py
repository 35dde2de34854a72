import dataclasses
import hashlib
import io
import json
import shutil

import numpy as np
import onnx
import pytest

from cap_core.bundle.manifest import Manifest
from cap_core.bundle.session import DECODER, POLICY, WORLD_MODEL
from cap_core.bundle.storage import Bundle, write_bundle
from cap_core.errors import CapError
from cap_core.utils.public_keys import to_document


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle.path, tmp_path / "my bundle")


def edit_manifest(directory, edit):
    manifest = json.loads((directory / "manifest.json").read_text())
    edit(manifest)
    (directory / "manifest.json").write_text(json.dumps(manifest))


def replace_file(directory, name, content):
    (directory / name).write_bytes(content)
    edit_manifest(directory, lambda manifest: manifest["files"].update({name: hashlib.sha256(content).hexdigest()}))


def test_write_round_trips_without_decoder(bundle, tmp_path):
    graphs = {graph.filename: (bundle.path / graph.filename).read_bytes() for graph in (POLICY, WORLD_MODEL)}
    written = write_bundle(tmp_path / "new", bundle.manifest, graphs, dict(np.load(bundle.path / "reference.npz")))
    assert written.manifest.control == bundle.manifest.control
    assert written.graphs == [POLICY, WORLD_MODEL]
    assert written.identity != bundle.identity
    with pytest.raises(FileExistsError):
        write_bundle(tmp_path / "new", bundle.manifest, graphs, {})


def test_manifest_serializes_to_stored_document(bundle):
    stored = json.loads((bundle.path / "manifest.json").read_text())
    assert json.loads(json.dumps(to_document(bundle.manifest))) == stored


def test_manifest_declares_every_key(bundle):
    manifest = bundle.manifest
    sections = (manifest.camera, manifest.camera.intrinsics, manifest.commands, manifest.control, manifest.provenance)
    for section in (Manifest, *sections):
        assert all(field.metadata.get("key") for field in dataclasses.fields(section))


@pytest.mark.parametrize("graph", [POLICY, WORLD_MODEL, DECODER])
def test_default_graphs_support_onnx_runtime_1_16_and_batching(bundle, graph):
    model = onnx.load(bundle.path / graph.filename)
    assert model.ir_version <= 9
    assert [(opset.domain, opset.version <= 19) for opset in model.opset_import] == [("", True)]
    assert all(tensor.type.tensor_type.shape.dim[0].dim_param for tensor in model.graph.input)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_loads_manifest_with_windows_encoding(bundle, bundle_copy, encoding):
    text = (bundle_copy / "manifest.json").read_text()
    (bundle_copy / "manifest.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert Bundle.load(bundle_copy).manifest == bundle.manifest


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (shutil.rmtree, "No bundle at"),
        (lambda directory: (directory / "policy.onnx").unlink(), "policy.onnx cannot be read"),
        (
            lambda directory: (directory / "world_model.onnx").write_bytes(b"truncated"),
            "world_model.onnx does not match its hash",
        ),
        (lambda directory: (directory / "manifest.json").write_text("{"), "manifest.json is invalid"),
        (lambda directory: (directory / "manifest.json").write_text("[]"), "manifest.json is invalid"),
        (lambda directory: replace_file(directory, "policy.onnx", b"not a graph"), "policy.onnx does not run"),
        (lambda directory: replace_file(directory, "reference.npz", b"not a zip"), "does not run on reference.npz"),
        (
            lambda directory: replace_file(directory, "policy.onnx", (directory / "decoder.onnx").read_bytes()),
            "does not run",
        ),
    ],
)
def test_rejects_corrupt_files(bundle_copy, corrupt, message):
    corrupt(bundle_copy)
    with pytest.raises(CapError, match=message):
        Bundle.load(bundle_copy).verify_graphs()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest.update(format_version=2), "format version 2; this CAP reads 1. Update CAP"),
        (lambda manifest: manifest.pop("format_version"), "format_version"),
        (lambda manifest: manifest["control"].pop("kp"), "missing required field `kp`"),
        (lambda manifest: manifest["control"]["kd"].pop(), "control.kd has 11 values"),
        (lambda manifest: manifest["control"].update(kp=[1e4] * 12), "kp of left_hip_pitch"),
        (lambda manifest: manifest["control"].update(action_scale=float("nan")), "action_scale"),
        (lambda manifest: manifest["control"].update(default_pose=[-1.0] * 12), "pose of left_hip_roll"),
        (lambda manifest: manifest["commands"].update(vx_m_s=[0.3, 1.0]), "must include 0"),
        (lambda manifest: manifest.update(mode_machines=[9]), "mode_machine 9"),
        (lambda manifest: manifest["files"].pop("reference.npz"), "does not list reference.npz"),
        (lambda manifest: manifest["files"].update({"../other": ""}), "Unknown file"),
    ],
)
def test_rejects_invalid_manifest(bundle_copy, edit, message):
    edit_manifest(bundle_copy, edit)
    with pytest.raises(CapError, match=message):
        Bundle.load(bundle_copy)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda array: array + 0.01, "differs from its reference outputs"),
        (lambda array: array * np.nan, "differs from its reference outputs"),
        (lambda array: array.astype(object), "allow_pickle=False"),
    ],
)
def test_rejects_mismatched_or_pickled_reference(bundle_copy, transform, message):
    arrays, archive = dict(np.load(bundle_copy / "reference.npz")), io.BytesIO()
    np.savez(archive, **{**arrays, "policy.out.action": transform(arrays["policy.out.action"])})
    replace_file(bundle_copy, "reference.npz", archive.getvalue())
    with pytest.raises(CapError, match=message):
        Bundle.load(bundle_copy).open_session(POLICY)


def test_missing_provider_raises_without_fallback(bundle):
    with pytest.raises(CapError, match="onnxruntime-gpu"):
        bundle.open_session(POLICY, "tensorrt")
