"""A bundle whose policy outputs NaN on demand."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx

from cap_core.bundle.session import POLICY
from cap_core.bundle.storage import REFERENCE_FILENAME, Bundle, write_bundle
from cap_core.robot.observation import COMMAND


def write_nan_bundle(output_directory: Path) -> Bundle:
    """Write a copy of the default bundle whose actions are NaN while the left stick is fully left."""
    bundle = Bundle.load()
    graphs = {graph.filename: bundle.read_file(graph.filename) for graph in bundle.graphs}
    model = onnx.load_from_string(graphs[POLICY.filename])
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = ["valid_action" if name == "action" else name for name in names]
    constants = {
        "latest_index": np.array(-1),
        "vy_index": np.array([COMMAND.start + 1]),
        "max_vy": np.array(bundle.manifest.commands.vy_m_s[1], np.float32),
        "nan": np.array(np.nan, np.float32),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    model.graph.node.extend(
        [
            onnx.helper.make_node("Gather", ["history", "latest_index"], ["latest_proprio"], axis=1),
            onnx.helper.make_node("Gather", ["latest_proprio", "vy_index"], ["latest_vy"], axis=1),
            onnx.helper.make_node("Equal", ["latest_vy", "max_vy"], ["is_triggered"]),
            onnx.helper.make_node("Where", ["is_triggered", "nan", "valid_action"], ["action"]),
        ]
    )
    graphs[POLICY.filename] = model.SerializeToString()
    with np.load(bundle.path / REFERENCE_FILENAME) as reference:
        return write_bundle(output_directory, bundle.manifest, graphs, reference)
