"""Definitions that all CAP packages share. This package imports neither ROS nor torch."""

import os

# ONNX Runtime's wheels send telemetry unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
