"""The command line of `cap-train`, whose flags override the settings of a preset or of a saved run."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Optional, Sequence

import tyro
from typing_extensions import Annotated

from cap_core.errors import CapError
from cap_core.utils.cli import Command, parse_command_line
from cap_core.utils.settings import require_known, setting, walk_settings
from cap_training.config import TrainConfig
from cap_training.presets import PRESETS

_BUDGET_FLAGS = ("--samples", "--minutes")
_FLAG_PREFIXES_MUTABLE_ON_RESUME = (*_BUDGET_FLAGS, "--monitor.", "--device.")


@dataclass(frozen=True)
class RunOptions(Command):
    """The run directory, and the source of the initial settings and weights."""

    run_directory: Optional[Path] = setting(None, "The run directory. Required.", key="out")
    preset: Optional[str] = setting(None, f"The base settings: {', '.join(PRESETS)}. If unset, `default`.")
    resume: bool = setting(False, "Continue the run in --out with its saved settings.")
    init_source: Optional[str] = setting(
        None, "The initial weights: a run directory, a checkpoint, a weights file, a bundle, or `default`.", key="init"
    )
    teacher_source: Optional[str] = setting(
        None, "The teacher's weights, for --preset adapt. If unset, those of --init.", key="teacher"
    )


@dataclass(frozen=True)
class _CommandLine:
    """Train CAP, and export a bundle to OUT/bundle. The defaults shown are those of --preset."""

    options: Annotated[RunOptions, tyro.conf.arg(name="")]
    config: Annotated[TrainConfig, tyro.conf.arg(name="")]


def parse_run_options(arguments: Sequence[str]) -> RunOptions:
    """Parse only --out, --preset and --resume, which determine the defaults of all other flags."""
    parser = argparse.ArgumentParser("cap-train", add_help=False, allow_abbrev=False)
    parser.add_argument("--out", type=lambda text: Path(text).expanduser() if text else None)
    parser.add_argument("--preset")
    parser.add_argument("--resume", action="store_true")
    parsed, _ = parser.parse_known_args(arguments)
    require_known("preset", [parsed.preset or "default"], PRESETS)
    return RunOptions(run_directory=parsed.out, preset=parsed.preset, resume=parsed.resume)


def parse_arguments(arguments: Sequence[str], base_config: TrainConfig) -> tuple[RunOptions, TrainConfig]:
    """Apply `arguments` to `base_config`. Either --samples or --minutes replaces both budgets of `base_config`."""
    if any(argument.split("=")[0] in _BUDGET_FLAGS for argument in arguments):
        base_config = replace(base_config, samples=None, minutes=None)
    default = _CommandLine(RunOptions(), base_config)
    command_line = parse_command_line(_CommandLine, arguments, default=default, prog="cap-train")
    return command_line.options, command_line.config


def require_resumable_config(config: TrainConfig, saved_config: TrainConfig) -> None:
    """Raise `CapError` if `config` differs from `saved_config` in a setting that a resumed run must keep."""
    for (flag, value, _), (_, saved_value, _) in zip(walk_settings(config), walk_settings(saved_config)):
        if value != saved_value and not flag.startswith(_FLAG_PREFIXES_MUTABLE_ON_RESUME):
            raise CapError(
                f"{flag} is {value}, but the run was started with {saved_value}. "
                "To change it, start a new run with --init."
            )
