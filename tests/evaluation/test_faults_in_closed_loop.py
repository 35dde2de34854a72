"""A few closed-loop trials of each fault type. benchmarks/guards.py runs hundreds."""

import numpy as np
import pytest

from cap_cli.commands.sim import SimCommand
from cap_core.termination import TerminationReason
from cap_evaluation.closed_loop import ClosedLoop
from cap_evaluation.guard_trials import PARKOUR_TERRAINS, run_guard_trial
from cap_sim.config import SceneConfig
from cap_sim.emulator.firmware_modes import FirmwareMode


@pytest.mark.parametrize(("terrain", "fault"), [("gap", "cover"), ("platform", "freeze"), ("hurdle", "unplug")])
def test_stands_before_obstacle_after_camera_fault(terrain, fault):
    trial = run_guard_trial(SceneConfig(terrain=terrain, fault=fault))
    assert (trial.outcome.termination_reason, trial.outcome.stop_reasons) == (TerminationReason.STOPPED, ("blind",))
    assert trial.toe_margin_m > 0.1


@pytest.mark.parametrize("terrain", PARKOUR_TERRAINS)
def test_no_guard_triggers_without_fault(terrain):
    trial = run_guard_trial(SceneConfig(terrain=terrain, seed=7))
    assert trial.outcome.termination_reason is TerminationReason.SUCCESS
    assert (trial.warnings, trial.false_slowdown_s) == ([], 0)


@pytest.mark.parametrize(("blind_walk", "count_key"), [(False, "stopped"), (True, "successes")])
def test_covered_camera_forces_stand_unless_blind_walk(blind_walk, count_key):
    result = SimCommand(terrain="stair", depth="cover", blind_walk=blind_walk).run().data
    assert (result[count_key], result["trials_with_stops"]) == (1, int(not blind_walk))


def test_operator_resumes_after_depth_recovers():
    outcome = run_guard_trial(SceneConfig(terrain="flat", depth="noisy", seed=1)).outcome
    assert (outcome.termination_reason, outcome.stop_reasons) == (TerminationReason.SUCCESS, ("blind",))


def test_takes_over_standing_robot_that_reports_communication_warning(bundle):
    loop = ClosedLoop(bundle, SceneConfig(terrain="flat"))
    firmware = loop.simulation.robot.firmware
    firmware.state_machine.mode, firmware.state.fault_code[:] = FirmwareMode.STANDING, 0x4004_0000
    loop.run_until_walking()
    assert not loop.step().stop_reason
    assert not firmware.rejection_counts


def test_succeeds_with_ten_percent_message_loss(bundle):
    """Messages are lost to and from the robot, from the camera, and between the controller and the world model."""
    loop, rng = ClosedLoop(bundle, SceneConfig(terrain="stair", fault="packet_loss")), np.random.default_rng(0)
    loop.run_until_walking()

    def make_lossy(callback):
        return lambda message: rng.uniform() > 0.1 and callback(message)

    loop.controller.on_depth_health = make_lossy(loop.controller.on_depth_health)
    loop.controller.latent_exchange.on_latent = make_lossy(loop.controller.latent_exchange.on_latent)
    while loop.simulation.outcome is None:
        loop.world_model_enabled = rng.uniform() > 0.1
        loop.step()
    outcome = loop.simulation.outcome
    assert (outcome.termination_reason, outcome.stop_reasons) == (TerminationReason.SUCCESS, ())
