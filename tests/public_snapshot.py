"""Compares public names with `data/public_interface.json`. `CAP_UPDATE_SNAPSHOT=1` adds new names to that file."""

import json
import os
import subprocess
import sys
from pathlib import Path

SNAPSHOT_PATH = Path(__file__).parent / "data" / "public_interface.json"


def assert_matches_snapshot(section, names):
    """An update never removes a name, so a rename fails either way."""
    snapshot = json.loads(SNAPSHOT_PATH.read_text())
    if os.environ.get("CAP_UPDATE_SNAPSHOT"):
        snapshot[section] = sorted({*snapshot.get(section, ()), *names})
        SNAPSHOT_PATH.write_text(json.dumps(snapshot, indent=1, sort_keys=True) + "\n")
    expected, actual = set(snapshot.get(section, ())), set(names)
    assert not expected - actual, f"Public names of '{section}' are missing: {sorted(expected - actual)}."
    assert not actual - expected, (
        f"'{section}' has new public names: {sorted(actual - expected)}. "
        "To record them, run this test with CAP_UPDATE_SNAPSHOT=1."
    )


def list_key_paths(document, prefix=""):
    """Return the dotted path of every key in a JSON document. The items of a list share the path `name[]`."""
    if isinstance(document, list):
        return {path for item in document for path in list_key_paths(item, f"{prefix}[]")}
    if not isinstance(document, dict):
        return set()
    children = {f"{prefix}.{key}".lstrip("."): value for key, value in document.items()}
    return {path for name, value in children.items() for path in list_key_paths(value, name) or {name}}


def run_command(program, *arguments):
    """Return the standard output of an installed command, whatever its exit status."""
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, env={**os.environ, "COLUMNS": "400"}).stdout


def run_json_command(program, *arguments):
    return json.loads(run_command(program, *arguments, "--json"))
