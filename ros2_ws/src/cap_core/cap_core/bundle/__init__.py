"""The policy's file format: its manifest, its ONNX Runtime sessions, and the default bundle."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Provide the public `write_bundle` lazily, so that importing `manifest` does not load ONNX Runtime."""
    if name != "write_bundle":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cap_core.bundle.storage import write_bundle

    return write_bundle
