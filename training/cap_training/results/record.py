"""The score record, docs/results/scores.json, and the copy of its scores in a bundle's manifest.

The record is `{"bundle": identity, "runs": [...]}`. Each run has the keys `section`, `command`, `hardware` and
`answer`, which is the command's JSON output.
"""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Callable, Sequence

import msgspec

from cap_core.bundle.manifest import Manifest
from cap_core.utils.files import atomic_write
from cap_core.utils.public_keys import to_document
from cap_training.comparison.tables import JsonObject
from cap_training.results.measurement import MeasurementCommand, run_measurement

RECORD_PATH = Path("results/scores.json")
"""Relative to the docs directory."""


def read_record(path: Path) -> JsonObject:
    """Read the score record at `path`."""
    return json.loads(path.read_text())


def update_record(
    path: Path,
    bundle_identity: str,
    commands: Sequence[MeasurementCommand],
    measure: Callable[[MeasurementCommand], JsonObject] = run_measurement,
) -> list[JsonObject]:
    """Make the record at `path` hold exactly the runs of `commands`, in their order, and return those runs.

    A command that is already recorded for `bundle_identity` is not run again. The record is saved after each call of
    `measure`, so an interrupted update can be continued.
    """
    record = read_record(path) if path.exists() else {}
    recorded = {run["command"]: run for run in record["runs"]} if record.get("bundle") == bundle_identity else {}
    for command in commands:
        if command.command_line not in recorded:
            recorded[command.command_line] = measure(command)
            _write_json(path, {"bundle": bundle_identity, "runs": list(recorded.values())})
    runs = [recorded[command.command_line] for command in commands]
    _write_json(path, {"bundle": bundle_identity, "runs": runs})
    return runs


def extract_manifest_scores(runs: Sequence[JsonObject]) -> JsonObject:
    """Convert `runs` to a manifest's `provenance.scores`, which omits the runs of `cap-compare`."""
    scores = {}
    for run in runs:
        if run["section"] == "comparison":
            continue
        command, output = run["command"], run["answer"]
        if "manoeuvres" in output:
            scores.update({f"{command}: {name}": summary for name, summary in output["manoeuvres"].items()})
            continue
        summaries = {
            f"{command}: {condition}, {terrain}": summary
            for condition, terrain_summaries in output.get("cells", {}).items()
            for terrain, summary in terrain_summaries.items()
        }
        for name, summary in (summaries or {command: output}).items():
            scores[name] = {key: summary[key] for key in ("trials", "successes")}
    return scores


def write_manifest_scores(path: Path, manifest: Manifest, runs: Sequence[JsonObject]) -> None:
    """Write `manifest` to `path`, with its scores replaced by those of `runs`."""
    provenance = replace(manifest.provenance, scores=extract_manifest_scores(runs))
    _write_json(path, to_document(replace(manifest, provenance=provenance)))


def _write_json(path: Path, document: JsonObject) -> None:
    with atomic_write(path) as staging_path:
        staging_path.write_bytes(msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")
