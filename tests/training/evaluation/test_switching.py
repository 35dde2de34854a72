import itertools
import math

import pytest
import torch

from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS
from cap_training.envs.assignment import make_evaluation_assignment
from cap_training.evaluation.agents import SwitchParameters, make_torch_agent
from cap_training.evaluation.conditions import EVALUATION_SEEDS
from cap_training.evaluation.policy_runner import DepthFailureDetector
from cap_training.evaluation.switching import calibrate_switch, select_multiplier
from cap_training.evaluation.trials import EvaluationProtocol, run_trials
from cap_training.networks.config import MethodConfig
from cap_training.networks.model import Model
from cap_training.networks.scaling import clip_depth
from training_rig import load_default_weights

PROTOCOL = EvaluationProtocol(4, [0])


def make_default_agent(switch):
    model = Model(method=MethodConfig(switch=switch))
    load_default_weights().load_into(model)
    return make_torch_agent(model)


@pytest.fixture(scope="module")
def switch_agent():
    """The default weights, whose world model reconstructs clean depth accurately, as a Binary-switch policy."""
    return make_default_agent("searched")


def test_detector_filters_loss_and_switches_both_ways():
    """A loss of 1 is smoothed to 0.1, 0.19 and 0.271, and then decays to 0.244, 0.220 and 0.198."""
    switch = SwitchParameters(lambda **_: [torch.full((1, 48, 64), 1.5)], False, calibrated_m2=0.1, multiplier=2.0)
    detector = DepthFailureDetector(switch, 1, torch.device("cpu"))
    frames_m = [torch.full((1, 48, 64), depth_m) for depth_m in [0.5] * 3 + [1.5] * 3]
    assert [detector.update(None, None, frame_m).item() for frame_m in frames_m] == [1, 1, 0, 0, 0, 1]


def test_threshold_is_98th_percentile_after_warmup():
    """The loss of tick n is n. Ticks 6 to 105 are the 500 steps after the warm-up; their 98th percentile is 103.02."""
    agent, ticks, frames_m = make_default_agent("none"), itertools.count(1), []

    def run_world_model(**inputs):
        frames_m.append(inputs["depth"])
        return agent.world_model(**inputs)

    def run_decoder(**_):
        return [clip_depth(frames_m[-1]) + math.sqrt(next(ticks))]

    mock_agent = agent._replace(world_model=run_world_model, switch=SwitchParameters(run_decoder, True))
    calibrated = calibrate_switch(mock_agent, PROTOCOL._replace(trial_count=1))
    assert calibrated.switch.calibrated_m2 == pytest.approx(103.02)


def test_calibrated_switch_is_blind_only_with_covered_camera(switch_agent):
    calibrated = calibrate_switch(switch_agent, PROTOCOL._replace(trial_count=2))
    assignment = make_evaluation_assignment(DEPTH_CONDITIONS["clean"], ["stair"], 2, seed=0)
    clean, covered = (run_trials(calibrated, assignment, PROTOCOL, is_covered) for is_covered in (False, True))
    assert clean.blind_fraction.max() < 0.1 < 0.5 < covered.blind_fraction.min()


@pytest.mark.parametrize(
    ("searches_multiplier", "multipliers", "best_multiplier", "expected_evaluated", "expected_selected"),
    [
        (True, (), 4, [0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 4, 8, 16], 4),
        (True, (0.5, 1.5, 3), None, [0.5, 1.5, 3], 1.5),
        (True, (3,), 4, [], 3),
        (False, (), 4, [], 1),
    ],
)
def test_selects_best_multiplier_on_validation_seeds(
    switch_agent, searches_multiplier, multipliers, best_multiplier, expected_evaluated, expected_selected
):
    def evaluate_candidate(candidate, conditions, protocol):
        corruptions = [condition.corruption for condition in conditions.values()]
        assert corruptions == [DEPTH_CONDITIONS["clean"], ("degraded", 3, 3), ("degraded", 9, 9)]
        assert len(set(protocol.seeds) - set(EVALUATION_SEEDS)) == 3
        success_rate = float(candidate.switch.multiplier == best_multiplier)
        return {name: {"all": {"success_rate": success_rate}} for name in conditions}

    agent = switch_agent._replace(switch=SwitchParameters(None, searches_multiplier))
    selected, report = select_multiplier(agent, PROTOCOL, multipliers, evaluate_candidate)
    assert [entry["multiplier"] for entry in report["validation"]] == expected_evaluated
    assert selected.switch.multiplier == report["multiplier"] == expected_selected
    assert report["calibrated_m2"] == math.inf
