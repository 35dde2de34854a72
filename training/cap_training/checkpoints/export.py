"""Exports a `Model` as a bundle, and verifies the ONNX graphs against torch."""

from __future__ import annotations

import copy
import io
import shutil
import subprocess
import warnings
from pathlib import Path
from typing import Any, Mapping

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from cap_core.bundle.manifest import FORMAT_VERSION, CommandRanges, Manifest, Provenance
from cap_core.bundle.session import DECODER, POLICY, WORLD_MODEL, GraphSignature
from cap_core.bundle.storage import Bundle, write_bundle
from cap_core.camera.intrinsics import FAR_M
from cap_core.utils.files import atomic_write
from cap_training.checkpoints.tensor_names import MODEL_PREFIX, get_stored_name
from cap_training.envs.specs import CAMERA, CONTROL, MODE_MACHINES
from cap_training.networks.model import Model

HALF_SUFFIX = ".half"
"""Follows the stored name of a float16 initializer."""
_OPSET, _IR_VERSION = 17, 8
"""The newest versions that ONNX Runtime 1.16 is certain to load."""
_CANDIDATE_COUNT = 256
_REPOSITORY_ROOT = Path(__file__).resolve().parents[3]


class _GraphModule(nn.Module):
    """Exposes one of the `Model.run_*` methods as `forward`. Its parameters' names start with `MODEL_PREFIX`."""

    def __init__(self, model: Model, signature: GraphSignature) -> None:
        super().__init__()
        self.model, self._method_name = model, f"run_{signature.name}"

    def forward(self, *inputs: Tensor) -> Any:
        return getattr(self.model, self._method_name)(*inputs)


def copy_for_deployment(model: Model) -> Model:
    """Return a copy that computes what its bundle will: with weights rounded to float16, in evaluation mode."""
    deployed_model = copy.deepcopy(model).eval().requires_grad_(False)
    for parameter in deployed_model.parameters():
        parameter.copy_(parameter.half())
    return deployed_model


def get_current_commit() -> str:
    """Return the git commit of the trainer's source, or an empty string if it does not run from a checkout."""
    if not ((_REPOSITORY_ROOT / ".git").exists() and shutil.which("git")):
        return ""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=_REPOSITORY_ROOT, capture_output=True, text=True).stdout.strip()


def export_bundle(directory: Path, model: Model, commands: CommandRanges, provenance: Provenance) -> Bundle:
    """Write a bundle. It replaces `directory` only after its graphs have reproduced torch's outputs."""
    model = copy_for_deployment(model).cpu()
    tensors = _make_reference_inputs(model)
    graphs, reference = {}, {}
    for signature in (POLICY, WORLD_MODEL, DECODER):
        module, inputs = _GraphModule(model, signature), {name: tensors[name] for name in signature.inputs}
        outputs = dict(zip([*signature.outputs, "stoch"], module(*inputs.values())))
        graphs[signature.filename] = _convert_to_onnx(module, inputs, outputs)
        for direction, group in (("in", inputs), ("out", outputs)):
            reference.update({f"{signature.name}.{direction}.{name}": x.numpy() for name, x in group.items()})

    manifest = Manifest(FORMAT_VERSION, {}, CAMERA, commands, MODE_MACHINES, CONTROL, provenance)
    remedy = "Export it again with --resume."
    with atomic_write(directory, replace_directory=True, exclusive=True, remedy=remedy) as staging_path:
        write_bundle(staging_path, manifest, graphs, reference)
    return Bundle.load(directory)


def _make_reference_inputs(model: Model) -> dict[str, Tensor]:
    """Return graph inputs, [4, ...], for a normal tick, a dropped frame, a reset and a lost latent.

    For each case, the candidate with the largest margin between the posterior's two best classes is selected, so that
    rounding errors cannot change the mode.
    """
    rng = np.random.default_rng(0)
    tensors = {
        name: torch.from_numpy(rng.uniform(-1, 1, (_CANDIDATE_COUNT, *shape)).astype("f4"))
        for signature in (POLICY, WORLD_MODEL)
        for name, shape in signature.inputs.items()
    }
    case = torch.arange(_CANDIDATE_COUNT).unsqueeze(1) % 4
    tensors.update(depth_valid=(case != 1).float(), reset=(case == 2).float(), deter_valid=(case != 3).float())
    tensors["depth"] = FAR_M * tensors["depth"].abs()
    state = model.infer_stoch(*(tensors[name] for name in ("deter", "depth", "depth_valid", "proprio")))
    best_logit, second_logit = state.posterior_logits.topk(2).values.unbind(-1)
    indices = 4 * (best_logit - second_logit).amin(1).view(-1, 4).argmax(0) + torch.arange(4)
    return {name: tensor[indices] for name, tensor in {**tensors, "stoch": state.stoch}.items()}


def _convert_to_onnx(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> bytes:
    """Return the serialized graph. Its weights are float16 initializers with stored names, which --init can read."""
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter warns that it is deprecated, but the dynamo exporter folds weights into constants.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            buffer,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=_OPSET,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # Otherwise, equal weights are merged under one name.
            dynamo=False,
        )
    proto = onnx.load_from_string(buffer.getvalue())
    proto.ir_version = _IR_VERSION
    del proto.graph.input[len(inputs) :]
    for tensor in proto.graph.initializer:
        if tensor.name.startswith(f"{MODEL_PREFIX}scale_proprio"):
            continue
        initializer_name = get_stored_name(tensor.name) + HALF_SUFFIX
        cast = helper.make_node("Cast", [initializer_name], [tensor.name], to=onnx.TensorProto.FLOAT)
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f2"), initializer_name))
        proto.graph.node.insert(0, cast)
    return proto.SerializeToString()
