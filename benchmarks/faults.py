"""Injects each fault into the real process graph while the robot walks, and times the response at the robot."""

from __future__ import annotations

import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Tuple

import numpy as np
import tyro

from cap_core.unitree import dds
from cap_core.utils.settings import require_known, setting
from cap_evaluation.live.fault_cases import FAULT_CASES, FaultCase, FaultResult
from cap_evaluation.live.harness import launch_stack, open_robot_port
from cap_evaluation.live.nan_bundle import write_nan_bundle
from cap_sim.config import SceneConfig
from cap_sim.emulator.dds_port import RobotPort


@dataclass(frozen=True)
class Options:
    """Print each fault's result and reaction time. The exit status is 1 if any response was wrong."""

    only: Tuple[str, ...] = setting((), "Faults to run. The default is all of them.")
    repeats: int = setting(5, "Number of launches for each fault. A launch takes 10 to 25 s.")


def run_case(port: RobotPort, case: FaultCase, bundle: str, seed: int, rng: np.random.Generator) -> FaultResult:
    """Run `case` in a new launch with default parameters."""
    scene = SceneConfig(terrain=case.terrain, seed=seed)
    with launch_stack(
        port, scene, use_camera_node=case.needs_camera_node, bundle=bundle, shared_memory=False
    ) as harness:
        harness.wait_until_walking()
        harness.run_for(rng.uniform(0, 0.2))  # Randomizes the fault's phase within the stack's cycles.
        result = case.run(harness)
        if not result.passed:
            print(harness.simulation.outcome, harness.launch_output, file=sys.stderr)
    return result


def format_results(name: str, results: list[FaultResult]) -> str:
    """Return one line with the pass count and the reaction times."""
    times_ms = [1000 * result.reaction_s for result in results if result.reaction_s is not None]
    timing = f"; median {statistics.median(times_ms):.0f} ms, maximum {max(times_ms):.0f} ms" if times_ms else ""
    return f"{name:<20}{sum(result.passed for result in results)} of {len(results)} passed{timing}"


def main(options: Options) -> int:
    """Run the selected cases, and return the exit status."""
    require_known("fault", options.only, FAULT_CASES)
    rng, all_passed = np.random.default_rng(0), True
    with tempfile.TemporaryDirectory() as directory, open_robot_port() as port:
        nan_bundle = str(write_nan_bundle(Path(directory, "nan_bundle")).path)
        for name in options.only or FAULT_CASES:
            case = FAULT_CASES[name]
            bundle = nan_bundle if case.needs_nan_bundle else ""
            results = [run_case(port, case, bundle, seed, rng) for seed in range(options.repeats)]
            print(format_results(name, results), flush=True)
            all_passed &= all(result.passed for result in results)
    return int(not all_passed)


if __name__ == "__main__":
    dds.exit_process(main(tyro.cli(Options)))
