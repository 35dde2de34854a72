"""Evaluates the default bundle, and writes its scores to docs/results/scores.json, docs/results.md and its manifest.

A command that is already recorded for this bundle is skipped, so the script can be interrupted and restarted.
"""

from pathlib import Path

from cap_core.bundle.storage import MANIFEST_FILENAME, Bundle
from cap_core.utils.cli import parse_command_line
from cap_training.results.measurement import MeasurementOptions, list_commands
from cap_training.results.page import write_page
from cap_training.results.record import RECORD_PATH, update_record, write_manifest_scores


def main() -> None:
    """Run the missing measurements, and publish all scores."""
    commands = list_commands(parse_command_line(MeasurementOptions))
    bundle, docs_directory = Bundle.load(), Path(__file__).parents[1] / "docs"
    runs = update_record(docs_directory / RECORD_PATH, bundle.identity, commands)
    write_manifest_scores(bundle.path / MANIFEST_FILENAME, bundle.manifest, runs)
    write_page(docs_directory, bundle)


if __name__ == "__main__":
    main()
