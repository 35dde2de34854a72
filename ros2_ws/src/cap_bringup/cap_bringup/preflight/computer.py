"""Checks of this computer: library versions, the bundle and its inference time."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import statistics
import time

import numpy as np
import onnxruntime as ort

from cap_control.controller.config import ControllerConfig
from cap_core.bundle.session import POLICY, GraphSignature, OnnxSession
from cap_core.bundle.storage import Bundle
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.errors import CapError
from cap_core.unitree import dds
from cap_perception.world_model.config import WorldModelConfig

INFERENCE_BUDGET_MS = 10.0
"""Limit on each graph's median inference time. The policy and the world model each have a deadline of 20 ms."""
MIN_ONNX_RUNTIME_VERSION = (1, 16)

_NUM_WARMUP_RUNS, _NUM_TIMED_RUNS = 3, 15


def require_ros() -> None:
    """Raise `CapError` if a ROS package that the nodes import is missing."""
    for module in ("rclpy", "diagnostic_msgs", "std_srvs"):
        if importlib.util.find_spec(module) is None:
            raise CapError(
                f"{module} is missing. Source your ROS 2 setup.bash, or install ROS 2 (docs/how-to/install.md)."
            )


def require_bag_libraries() -> None:
    """Raise `CapError` if a library that the recorder imports is missing."""
    if not all(map(importlib.util.find_spec, ("mcap", "rosbags"))):
        raise CapError(
            "Recordings and fault snapshots need mcap and rosbags. "
            "Run `pip install mcap rosbags`, or omit `record` and set `trip_s` to 0."
        )


def check_versions() -> DiagnosticStatus:
    """Report the library versions. Raises `CapError` if a library is missing or incompatible."""
    dds.check_installation()
    require_ros()
    if tuple(map(int, ort.__version__.split(".")[:2])) < MIN_ONNX_RUNTIME_VERSION:
        raise CapError(f"The ONNX Runtime version is {ort.__version__}. Install 1.16 or later.")
    versions = {
        "Python": platform.python_version(),
        "ROS": os.environ.get("ROS_DISTRO", "from wheels"),
        "cyclonedds": importlib.metadata.version("cyclonedds"),
        "ONNX Runtime": ort.__version__,
    }
    return DiagnosticStatus("versions", Level.OK, ", ".join(map(" ".join, versions.items())) + ".", versions)


class BundleSessions:
    """An ONNX session for each of the bundle's graphs, on the provider of the node that runs it.

    The constructor raises `CapError` unless both nodes name the same bundle, and that bundle passes verification.
    """

    def __init__(self, controller_config: ControllerConfig, world_model_config: WorldModelConfig) -> None:
        self.bundle = Bundle.load(controller_config.bundle)
        if Bundle.load(world_model_config.bundle).identity != self.bundle.identity:
            raise CapError("The `bundle` parameters of world_model and controller differ. Give both the same bundle.")
        self._sessions: list[tuple[GraphSignature, str, OnnxSession]] = []
        for graph in self.bundle.graphs:
            provider = controller_config.provider if graph is POLICY else world_model_config.provider
            self._sessions.append((graph, provider, self.bundle.open_session(graph, provider)))

    def get_bundle_status(self) -> DiagnosticStatus:
        """Report the bundle's path and identity."""
        identity = self.bundle.identity
        values = {"path": str(self.bundle.path), "identity": identity}
        return DiagnosticStatus("bundle", Level.OK, f"{identity[:12]} reproduces its reference outputs.", values)

    def check_inference_time(self) -> DiagnosticStatus:
        """Report each graph's median inference time. Raises `CapError` if one exceeds `INFERENCE_BUDGET_MS`."""
        times_ms, descriptions = {}, []
        for graph, provider, session in self._sessions:
            times_ms[f"{graph.name}_ms"] = time_ms = _measure_median_time_ms(session, graph)
            descriptions.append(f"{graph.name} {time_ms:.2f} ms on {provider}")
            if time_ms > INFERENCE_BUDGET_MS:
                raise CapError(
                    f"Inference is too slow: {descriptions[-1]} (budget: {INFERENCE_BUDGET_MS:.0f} ms). Close other "
                    "programs, try another `provider`, and on a Jetson select the highest power mode with nvpmodel."
                )
        return DiagnosticStatus("inference", Level.OK, ", ".join(descriptions) + ".", times_ms)


def _measure_median_time_ms(session: OnnxSession, graph: GraphSignature) -> float:
    inputs, times_s = {name: np.zeros(shape, np.float32) for name, shape in graph.inputs.items()}, []
    for _ in range(_NUM_WARMUP_RUNS + _NUM_TIMED_RUNS):
        start_s = time.perf_counter()
        session(**inputs)
        times_s.append(time.perf_counter() - start_s)
    return 1000 * statistics.median(times_s[_NUM_WARMUP_RUNS:])
