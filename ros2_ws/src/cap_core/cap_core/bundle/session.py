"""The signatures of a bundle's graphs, and single-threaded ONNX Runtime sessions without provider fallback."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Mapping

import numpy as np
import onnxruntime as ort

from cap_core.errors import CapError
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import DEPTH_SHAPE, DETER_SIZE, HISTORY_STEPS, NUM_EXPERTS, PROPRIO_SIZE, STEPS_PER_TICK
from cap_core.utils.files import explain_write_errors

Provider = Literal["cpu", "cuda", "tensorrt"]

PROVIDERS = {
    "cpu": ["CPUExecutionProvider"],
    "cuda": ["CUDAExecutionProvider"],
    "tensorrt": ["TensorrtExecutionProvider", "CUDAExecutionProvider"],
}
STOCH_SIZE = 1024


@dataclass(frozen=True)
class GraphSignature:
    """A graph's file stem, and the shapes of its tensors without the batch axis. A graph may have more outputs."""

    name: str
    inputs: Mapping[str, tuple[int, ...]]
    outputs: Mapping[str, tuple[int, ...]]

    @property
    def filename(self) -> str:
        """The name of the graph's file in a bundle."""
        return f"{self.name}.onnx"


POLICY = GraphSignature(
    "policy",
    {"history": (HISTORY_STEPS, PROPRIO_SIZE), "deter": (DETER_SIZE,), "deter_valid": (1,)},
    {"action": (NUM_LEG_MOTORS,), "gate": (NUM_EXPERTS,)},
)
WORLD_MODEL = GraphSignature(
    "world_model",
    {
        "deter": (DETER_SIZE,),
        "depth": DEPTH_SHAPE,
        "depth_valid": (1,),
        "proprio": (PROPRIO_SIZE,),
        "actions": (STEPS_PER_TICK, NUM_LEG_MOTORS),
        "reset": (1,),
    },
    {"next_deter": (DETER_SIZE,)},
)
DECODER = GraphSignature("decoder", {"deter": (DETER_SIZE,), "stoch": (STOCH_SIZE,)}, {"denoised": DEPTH_SHAPE})


def require_provider(provider: Provider) -> None:
    """Raise `CapError` if the installed ONNX Runtime lacks `provider`."""
    if PROVIDERS[provider][0] not in ort.get_available_providers():
        raise CapError(
            f"The provider '{provider}' is not available. This ONNX Runtime has {ort.get_available_providers()}. "
            "Install onnxruntime-gpu for this computer, or set `provider` to cpu."
        )


def prepare_providers(provider: Provider, graph: bytes) -> list[tuple[str, dict[str, str]]]:
    """Return the `providers` argument of a session for `graph`, and prepare this process for a GPU provider.

    TF32 is disabled, because its error exceeds the tolerance of a bundle's reference outputs. TensorRT's engines are
    cached in a directory for each graph and ONNX Runtime version, because an engine contains the graph's weights.
    """
    options: dict[str, dict[str, str]] = {name: {} for name in PROVIDERS[provider]}
    if provider != "cpu":
        # cuBLAS, cuDNN and TensorRT read this. The provider option `use_tf32` is missing from ONNX Runtime 1.16.
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    if provider == "tensorrt":
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        directory = cache_home / "cap" / "tensorrt" / ort.__version__ / hashlib.sha256(graph).hexdigest()
        with explain_write_errors(directory, "Set XDG_CACHE_HOME to a writable directory."):
            directory.mkdir(parents=True, exist_ok=True)
        options[PROVIDERS[provider][0]] = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(directory)}
    return list(options.items())


class OnnxSession:
    """Runs one ONNX graph with a batch size of 1."""

    def __init__(self, graph: bytes, signature: GraphSignature, provider: Provider) -> None:
        options = ort.SessionOptions()
        # These graphs are too small to benefit from threads, and spinning threads would starve the control loops.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("batch", 1)  # Allows constant folding of shape arithmetic.
        options.log_severity_level = 3
        self._session = ort.InferenceSession(graph, options, providers=prepare_providers(provider, graph))
        self._session.disable_fallback()
        if self._session.get_providers()[0] != PROVIDERS[provider][0]:
            raise CapError(f"The provider '{provider}' failed to initialize. Check the CUDA libraries, or use cpu.")
        self.output_names: list[str] = [output.name for output in self._session.get_outputs()]
        # I/O binding avoids converting the tensors in each call: a quarter of the policy's time with cold caches.
        self._inputs = {name: np.zeros((1, *shape), np.float32) for name, shape in signature.inputs.items()}
        self._outputs = dict(zip(self.output_names, map(np.array, self._session.run(None, self._inputs))))
        self._on_gpu = provider != "cpu"
        self._binding = self._session.io_binding()
        self._bind_inputs()
        for name, buffer in self._outputs.items():
            self._binding.bind_output(name, "cpu", 0, buffer.dtype, buffer.shape, buffer.ctypes.data)

    def __call__(self, **inputs: np.ndarray | float) -> dict[str, np.ndarray]:
        """Run the graph. Inputs and outputs are keyed by tensor name, in SI units, with the signature's shapes."""
        for name, buffer in self._inputs.items():
            buffer[0] = inputs[name]
        if self._on_gpu:
            self._bind_inputs()  # Binding copies the inputs to the device.
        self._session.run_with_iobinding(self._binding)
        return {name: buffer[0].copy() for name, buffer in self._outputs.items()}

    def _bind_inputs(self) -> None:
        for name, buffer in self._inputs.items():
            self._binding.bind_input(name, "cpu", 0, buffer.dtype, buffer.shape, buffer.ctypes.data)
