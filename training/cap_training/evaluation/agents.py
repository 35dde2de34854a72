"""Batched inference with the signatures of a bundle's graphs, backed by torch or by ONNX Runtime."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple, Sequence

import onnxruntime as ort
import torch
from torch import Tensor

from cap_core.bundle.manifest import CameraSpec, ControlSpec
from cap_core.bundle.session import POLICY, WORLD_MODEL, GraphSignature, Provider, prepare_providers
from cap_core.bundle.storage import Bundle
from cap_core.errors import CapError
from cap_core.robot.observation import DETER_SIZE
from cap_training.checkpoints.export import copy_for_deployment
from cap_training.checkpoints.weights import find_bundle, read_weights
from cap_training.device import Device
from cap_training.envs.specs import CAMERA, CONTROL
from cap_training.networks.model import Model

BatchedGraph = Callable[..., Sequence[Tensor]]
"""Takes the inputs of a `GraphSignature` by keyword, each with a leading batch axis, and returns its outputs."""


class SwitchParameters(NamedTuple):
    """A Binary-switch policy is blind while its smoothed reconstruction loss exceeds `multiplier * calibrated_m2`."""

    decoder: BatchedGraph
    searches_multiplier: bool
    """Whether the method selects `multiplier` by the grid search of Appendix B.3. Otherwise it uses 1."""
    calibrated_m2: float = math.inf
    multiplier: float = 1.0


class Agent(NamedTuple):
    """A policy and its world model, with the gains and the camera that they expect.

    Evaluation reads only the first output of each graph, and also the world model's `stoch` if there is a `switch`.
    """

    policy: BatchedGraph
    world_model: BatchedGraph
    control: ControlSpec
    camera: CameraSpec
    deter_size: int = DETER_SIZE
    switch: SwitchParameters | None = None


def load_agent(source: str, device: Device, provider: Provider = "cpu") -> Agent:
    """Load `source` into ONNX Runtime if it is a bundle, and into torch on `device` otherwise."""
    bundle = find_bundle(source)
    if bundle:
        return make_onnx_agent(bundle, provider)
    weights = read_weights(source)
    model = Model(method=weights.method)
    weights.load_into(model)
    return make_torch_agent(model.to(device.torch_device))


def make_torch_agent(model: Model) -> Agent:
    """Build an agent that computes what a bundle exported from `model` would. Its switch, if any, is uncalibrated."""
    deployed = copy_for_deployment(model)
    switch = None
    if model.method.switch != "none":
        switch = SwitchParameters(deployed.run_decoder, searches_multiplier=model.method.switch == "searched")
    return Agent(deployed.run_policy, deployed.run_world_model, CONTROL, CAMERA, model.rssm.deter_size, switch)


def make_onnx_agent(bundle: Bundle, provider: Provider = "cpu") -> Agent:
    """Build an agent from the graphs, gains and camera of `bundle`."""
    bundle.verify_graphs(provider)
    policy, world_model = (_open_batched_graph(bundle, signature, provider) for signature in (POLICY, WORLD_MODEL))
    return Agent(policy, world_model, bundle.manifest.control, bundle.manifest.camera)


def _open_batched_graph(bundle: Bundle, signature: GraphSignature, provider: Provider) -> BatchedGraph:
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    graph = bundle.read_file(signature.filename)
    session = ort.InferenceSession(graph, options, providers=prepare_providers(provider, graph))
    if any(isinstance(tensor.shape[0], int) for tensor in session.get_inputs()):
        raise CapError(
            f"{bundle.path / signature.filename} has a fixed batch size. Evaluate this bundle with `cap sim`."
        )

    def run_graph(**inputs: Tensor) -> Sequence[Tensor]:
        arrays = session.run(list(signature.outputs), {name: tensor.cpu().numpy() for name, tensor in inputs.items()})
        return [torch.from_numpy(array).to(inputs["deter"].device) for array in arrays]

    return run_graph
