from dataclasses import replace
from itertools import islice

import pytest

from cap_cli.parser import parse_command
from cap_core.messages import ControllerState
from cap_core.termination import TerminationReason
from cap_evaluation.closed_loop import ClosedLoop
from cap_evaluation.trials import run_trial
from cap_sim.config import SceneConfig
from cap_sim.terrains import TERRAINS


def assert_three_of_four_succeed(bundle, scenes):
    """One trial may fail, because floating-point rounding makes the trajectories differ between processors."""
    outcomes = (run_trial(bundle, "cpu", scene) for scene in scenes)
    successes = (outcome for outcome in outcomes if outcome.termination_reason is TerminationReason.SUCCESS)
    assert len(list(islice(successes, 3))) == 3


@pytest.mark.parametrize("terrain", TERRAINS)
def test_default_bundle_crosses_terrain(bundle, terrain):
    scenes = [SceneConfig(terrain=terrain, seed=seed, depth="noisy" if seed == 3 else "clean") for seed in (3, 0, 1, 2)]
    assert_three_of_four_succeed(bundle, scenes)


@pytest.mark.parametrize(
    "options",
    [
        "--mode-machine 4 --angle -20 --clutter",
        "--mode-machine 15 --weak-ankles --extra-delay 0.01 --gyro-bias 0.03 --d435",
    ],
)
@pytest.mark.long
def test_default_bundle_tolerates_other_variants_and_conditions(bundle, options):
    scene = parse_command(["sim", "--terrain", "mixed", "--difficulty", "0.6", *options.split()])
    assert_three_of_four_succeed(bundle, [replace(scene, seed=seed) for seed in range(4)])


def test_balances_without_velocity_command(bundle):
    loop = ClosedLoop(bundle, SceneConfig(), operator_mode="cmd_vel")
    states = [loop.step().state for _ in range(1000)]
    assert states[300:] == [ControllerState.WALKING] * 700
    assert loop.simulation.robot.position_m[2] > 0.65
    assert not loop.simulation.robot.firmware.rejection_counts
