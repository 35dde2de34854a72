"""`cap bundle`."""

from __future__ import annotations

from dataclasses import dataclass

from tyro.conf import Positional

from cap_core.bundle.session import Provider
from cap_core.bundle.storage import Bundle
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.public_keys import to_document
from cap_core.utils.settings import setting


@dataclass(frozen=True)
class BundleCommand(Command):
    """Verify and describe a bundle."""

    path: Positional[str] = setting("", "Bundle directory; unset for the default bundle.")
    provider: Provider = setting("cpu", "ONNX Runtime execution provider on which to verify the reference outputs.")

    def run(self) -> CommandResult:
        """Verify the manifest, the hashes and the reference outputs, and return the manifest."""
        bundle = Bundle.load(self.path)
        bundle.verify_graphs(self.provider)
        manifest, provenance = bundle.manifest, bundle.manifest.provenance
        command_ranges = to_document(manifest.commands)
        rows = [
            ("bundle", bundle.path),
            ("checks", f"format {manifest.format_version}; hashes and reference outputs match on {self.provider}"),
            ("identity", bundle.identity),
            ("graphs", ", ".join(graph.name for graph in bundle.graphs)),
            ("robots", f"mode_machine {', '.join(map(str, manifest.mode_machines))}"),
            ("commands", ", ".join(f"{key} {low:g} to {high:g}" for key, (low, high) in command_ranges.items())),
            ("origin", provenance.description),
            ("samples", f"{provenance.samples:,}"),
            ("scores", f"{len(provenance.scores)} in the manifest; --json lists them"),
        ]
        data = {"path": str(bundle.path), "identity": bundle.identity, **to_document(manifest)}
        return CommandResult(data, "\n".join(f"{label:<10}{value}" for label, value in rows))
