"""Measures the safety guards in closed loop: false positives in normal parkour, and the response to a loss of depth."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Callable, Literal, Optional, Sequence, Tuple

import numpy as np

from cap_core.termination import TerminationReason
from cap_core.utils.cli import parse_command_line
from cap_core.utils.settings import setting
from cap_evaluation.guard_trials import PARKOUR_TERRAINS, GuardTrial, run_guard_trial
from cap_evaluation.parallel import run_parallel
from cap_sim.config import FaultName, SceneConfig
from cap_sim.terrains import TerrainName

SectionName = Literal["parkour", "noisy", "blind", "blind_elsewhere"]
VISION_TERRAINS: tuple[TerrainName, ...] = ("gap", "platform", "hurdle")
"""Terrains that the robot cannot cross without depth. Their order decides which seeds each one gets."""
CAMERA_FAULTS: tuple[FaultName, ...] = ("cover", "freeze", "unplug")


@dataclass(frozen=True)
class Options:
    """Print the measurements of docs/reference/safety.md."""

    sections: Tuple[SectionName, ...] = setting(
        ("parkour", "noisy", "blind", "blind_elsewhere"), "Sections to run.", key="only"
    )
    num_trials: int = setting(100, "Minimum number of trials per row.", key="trials")
    num_jobs: Optional[int] = setting(None, "Number of processes; unset for one per core.", key="jobs")


def run_scenes(options: Options, scenes: Sequence[SceneConfig], kill_world_model: bool = False) -> list[GuardTrial]:
    """Cycle through `scenes`, with a new seed per trial. The trial count is rounded up to whole cycles."""
    trial_count = -(-options.num_trials // len(scenes)) * len(scenes)
    argument_lists = [(replace(scenes[seed % len(scenes)], seed=seed), kill_world_model) for seed in range(trial_count)]
    return run_parallel(run_guard_trial, argument_lists, options.num_jobs)


def print_row(label: str, trials: Sequence[GuardTrial], details: str) -> None:
    """Print the count of each termination reason, followed by `details`."""
    counts = dict(Counter(trial.outcome.termination_reason.key for trial in trials))
    print(f"{label:<28}{len(trials)} trials: {counts}; {details}", flush=True)


def print_reaction_row(label: str, trials: Sequence[GuardTrial], include_margin: bool = True) -> None:
    """Print the time from the fault to the stand, and optionally the distance left to the first obstacle."""
    reaction_times_s = np.nanpercentile([trial.reaction_time_s for trial in trials], (50, 100)).round(2)
    details = f"time to the stand, median and maximum: {reaction_times_s} s"
    if include_margin:
        margins_m = np.percentile([trial.toe_margin_m for trial in trials], (50, 0)).round(2)
        details += f"; toe to obstacle, median and minimum: {margins_m} m"
    print_row(label, trials, details)


def measure_parkour(options: Options) -> None:
    """Print the warnings and the peak values in trials without a fault."""
    options = replace(options, num_trials=options.num_trials * 11 // 10)
    for label, scene in (("nominal", SceneConfig()), ("randomized, D435", SceneConfig(randomize=True, d435=True))):
        trials = run_scenes(options, [replace(scene, terrain=terrain) for terrain in PARKOUR_TERRAINS])
        successes = [trial for trial in trials if trial.outcome.termination_reason is TerminationReason.SUCCESS]
        failures = [trial for trial in trials if trial.outcome.termination_reason is not TerminationReason.SUCCESS]
        peaks = {key: round(float(max(trial.peaks[key] for trial in successes)), 2) for key in successes[0].peaks}
        warning_counts = dict(Counter(message[:24] for trial in successes for message in set(trial.warnings)))
        details = (
            f"warnings in successes: {warning_counts}; peaks in successes: {peaks}; "
            f"warnings in failures: {[trial.warnings for trial in failures]}"
        )
        print_row(label, trials, details)


def measure_noisy_depth(options: Options) -> None:
    """Print the forced stands and the false positives under the noisy depth condition."""
    for terrain in PARKOUR_TERRAINS:
        trials = run_scenes(options, [SceneConfig(terrain=terrain, depth="noisy")])
        stop_count = sum(bool(trial.outcome.stop_reasons) for trial in trials)
        false_stop_count = sum(trial.has_false_stop for trial in trials)
        total_time_s = sum(trial.outcome.time_s for trial in trials)
        false_slowdown_fraction = sum(trial.false_slowdown_s for trial in trials) / total_time_s
        details = (
            f"with a forced stand: {stop_count}, false positives: {false_stop_count}; "
            f"false speed limit: {false_slowdown_fraction:.2%} of the time"
        )
        print_row(f"noisy {terrain}", trials, details)


def measure_fault_before_obstacle(options: Options) -> None:
    """Print the response to a loss of depth 1.5 m before the first obstacle."""
    for fault in CAMERA_FAULTS:
        scenes = [SceneConfig(terrain=terrain, fault=fault) for terrain in VISION_TERRAINS]
        print_reaction_row(fault, run_scenes(options, scenes))
    scenes = [SceneConfig(terrain=terrain, fault=fault) for fault in CAMERA_FAULTS for terrain in VISION_TERRAINS]
    print_reaction_row("all three, at 1 m/s", run_scenes(options, [replace(scene, speed=1.0) for scene in scenes]))
    print_reaction_row("world model", run_scenes(options, scenes[-3:], kill_world_model=True))


def measure_fault_at_random_position(options: Options) -> None:
    """Print the response to a camera that is covered at a random position, which is mostly among the obstacles."""
    distances_m = np.random.default_rng(0).uniform(-5, 1.5, (options.num_trials + 1) // 2).tolist()
    for terrain in ("stair", *VISION_TERRAINS):
        scenes = [SceneConfig(terrain=terrain, fault="cover", fault_distance=distance_m) for distance_m in distances_m]
        trials = run_scenes(replace(options, num_trials=len(scenes)), scenes)
        print_reaction_row(f"cover anywhere, {terrain}", trials, include_margin=False)


SECTIONS: dict[SectionName, Callable[[Options], None]] = {
    "parkour": measure_parkour,
    "noisy": measure_noisy_depth,
    "blind": measure_fault_before_obstacle,
    "blind_elsewhere": measure_fault_at_random_position,
}


def main() -> None:
    """Run the selected sections."""
    options = parse_command_line(Options)
    for name, measure_section in SECTIONS.items():
        if name in options.sections:
            measure_section(options)


if __name__ == "__main__":
    main()
