"""Write docs/reference/options.md from the option dataclasses and the terrain registry. `--check` only compares."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable
from pathlib import Path

from cap_bringup.graph import GraphOptions
from cap_cli.parser import COMMANDS
from cap_core.utils.cli import Command
from cap_core.utils.public_keys import get_key
from cap_sim.config import SceneConfig
from cap_sim.terrains import TERRAINS
from cap_training.commands.evaluate import EvaluateCommand
from cap_training.commands.options import RunOptions
from cap_training.config import TrainConfig

PAGE_PATH = Path(__file__).parents[1] / "docs" / "reference" / "options.md"
POSITIONAL_KEYS = ("bag", "out", "policy")


def format_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a Markdown table with two columns."""
    first, *lines = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, "|---|---|", *lines])


def format_options(*option_types: type, exclude: tuple[type, ...] = (), skip_keys: tuple[str, ...] = ()) -> str:
    """Return a table of the top-level options of `option_types`, without those that a type in `exclude` has."""
    skipped = {*skip_keys, *(get_key(field) for cls in (Command, *exclude) for field in dataclasses.fields(cls))}
    rows = {}
    for field in (field for cls in option_types for field in dataclasses.fields(cls)):
        if get_key(field) not in skipped and "help" in field.metadata:
            default = " ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
            default = f"{default:g}" if isinstance(default, float) else default
            suffix = "" if default is None or default is False or default == "" else f" ({default})"
            rows.setdefault(get_key(field), (f"`--{get_key(field).replace('_', '-')}`{suffix}", field.metadata["help"]))
    return format_table(("Option (default)", "Description"), rows.values())


def render_page() -> str:
    """Return the Markdown of the whole page."""
    sim, up, replay, corrupt, play = (COMMANDS[name] for name in ("sim", "up", "replay", "corrupt", "play"))
    sections = [
        "# Options",
        "<!-- Written by scripts/generate_options.py. Do not edit. -->",
        "`--help` also lists each option's choices. As a launch argument, `--dry-run` is `dry_run:=true`.",
        "## Launch\n\nFor `cap up` and, except `--once` and `--video`, for `g1_cap.launch.py`.",
        format_options(GraphOptions, up, exclude=(SceneConfig,)),
        "## Simulation\n\nFor `cap sim` and, except `--trials` and `--jobs`, for a simulated launch.",
        format_options(SceneConfig, sim, skip_keys=("bundle", "provider", "record", "video")),
        "## Terrains\n\nA size “A to B” is linear in the difficulty, and “A–B” is sampled uniformly.",
        format_table(("Terrain", "Description"), ((f"`{name}`", spec.description) for name, spec in TERRAINS.items())),
        "## Bags\n\nEach of `cap replay`, `cap corrupt` and `cap play` takes the options that apply to it.",
        format_options(replay, corrupt, play, skip_keys=(*POSITIONAL_KEYS, "provider", "dds_domain", "ros_domain")),
        "## Training\n\n`cap-train --help` also lists the nested settings, such as `--ppo.*` and `--task.*`.",
        format_options(RunOptions, TrainConfig),
        "## Evaluation",
        format_options(EvaluateCommand, skip_keys=(*POSITIONAL_KEYS, "provider", "sim")),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE_PATH.write_text(render_page(), encoding="utf-8")
    elif PAGE_PATH.read_text(encoding="utf-8") != render_page():
        sys.exit(f"{PAGE_PATH} is out of date. Run: python scripts/generate_options.py")
