"""The commands that measure the published scores."""

from __future__ import annotations

import json
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Tuple

from cap_core.termination import TerminationReason
from cap_core.utils.settings import setting
from cap_sim.terrains import PAPER_TERRAINS
from cap_training.comparison.tables import JsonObject
from cap_training.evaluation.conditions import EVALUATION_SEEDS, PAPER_TRIAL_COUNT

_SIM_TRIAL_COUNT = 100
_OTHER_TERRAINS = ("mixed", "flat", "ascent", "descent", "slope", "rough")
_MIXED_COURSE_OPTIONS = (
    *("--angle 25", "--clutter", "--d435", "--weak-ankles", "--extra-delay 0.02", "--gyro-bias 0.05"),
    *("--mode-machine 15", "--mode-machine 4", "--randomize"),
)


@dataclass(frozen=True)
class MeasurementOptions:
    """Evaluate the default bundle, and rewrite docs/results.md."""

    trial_count: int = setting(PAPER_TRIAL_COUNT, "Trials per condition and seed of `cap-evaluate`.", key="trials")
    seeds: Tuple[int, ...] = setting(EVALUATION_SEEDS, "The seeds of `cap-evaluate` and `cap-compare`.")
    condition_trial_count: int = setting(
        100, "Trials of `cap sim` for each other terrain and each robot variation.", key="condition_trials"
    )
    sweep_trial_count: int = setting(
        PAPER_TRIAL_COUNT, "Trials per condition and seed of the perception sweep and of Table A7.", key="sweep_trials"
    )
    recovery_trial_count: int = setting(256, "Trials per seed of the recovery study.", key="recovery_trials")
    drive_count: int = setting(10, "Trials per maneuver of `cap drive`.", key="drives")


class MeasurementCommand(NamedTuple):
    """A command line, and the section of the results page that shows its output."""

    section: str
    command_line: str


def list_commands(options: MeasurementOptions) -> list[MeasurementCommand]:
    """Return the commands of all published scores, in the order of the score record."""
    seeds = f"--seeds {' '.join(map(str, options.seeds))}"
    study_trial_counts = {
        "sweep": options.sweep_trial_count,
        "a7": options.sweep_trial_count,
        "recovery": options.recovery_trial_count,
    }
    sim_options = [f"--terrain {name} --depth {depth}" for depth in ("clean", "noisy") for name in PAPER_TERRAINS]
    sim_options.append("--terrain stair --depth cover --blind-walk")
    condition_options = [f"--terrain {name}" for name in _OTHER_TERRAINS]
    condition_options += [f"--terrain mixed {flags}" for flags in _MIXED_COURSE_OPTIONS]
    sections = {
        "protocol": [f"cap-evaluate --trials {options.trial_count} {seeds}"],
        "comparison": [f"cap-compare {study} --trials {count} {seeds}" for study, count in study_trial_counts.items()],
        "sim": [f"cap sim {flags} --trials {_SIM_TRIAL_COUNT}" for flags in sim_options],
        "driving": [f"cap drive --trials {options.drive_count}"],
        "conditions": [f"cap sim {flags} --trials {options.condition_trial_count}" for flags in condition_options],
    }
    return [MeasurementCommand(section, line) for section, lines in sections.items() for line in lines]


def run_measurement(command: MeasurementCommand) -> JsonObject:
    """Run `command`, and return its entry for the score record. Of the per-trial outcomes, only failures are kept."""
    print(command.command_line, file=sys.stderr)
    program, *arguments = shlex.split(command.command_line)
    with tempfile.TemporaryDirectory() as output_directory:
        arguments += ["--json", *(["--out", output_directory] if command.section == "comparison" else [])]
        output = json.loads(subprocess.check_output([Path(sys.executable).with_name(program), *arguments]))
    output.pop("files", None)
    if "outcomes" in output:
        outcomes = output.pop("outcomes")
        output["failures"] = [outcome for outcome in outcomes if outcome["ending"] != TerminationReason.SUCCESS.key]
    hardware = f"{len(os.sched_getaffinity(0))} {platform.machine()} CPU cores"
    if output.get("device", "CPU") != "CPU":
        hardware = output["device"]
    return {"section": command.section, "command": command.command_line, "hardware": hardware, "answer": output}
