import itertools

import numpy as np
import torch

from cap_core.termination import TerminationReason
from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS
from cap_sim.terrains import PAPER_TERRAINS
from cap_training.envs.assignment import make_evaluation_assignment
from cap_training.evaluation.agents import make_onnx_agent
from cap_training.evaluation.trials import EvaluationProtocol, run_trials

PROTOCOL = EvaluationProtocol(4, [0])
FALL_ACTION = 12
"""A joint target that makes the robot fall."""


def test_default_bundle_crosses_every_terrain(bundle):
    assignment = make_evaluation_assignment(DEPTH_CONDITIONS["clean"], PAPER_TERRAINS, 16, seed=0)
    results = run_trials(make_onnx_agent(bundle), assignment, PROTOCOL)
    is_success = results.termination_reason == TerminationReason.SUCCESS
    assert np.bincount(results.terrain_index, is_success).min() >= 3
    assert 5 < results.episode_return[is_success].min() < results.episode_return[is_success].max() < 4 * 14


def test_counts_only_first_episode_and_seed_determines_noise(bundle):
    """Environment 0 falls immediately. Its later episodes, in which it walks normally, must not count."""
    agent = make_onnx_agent(bundle)
    assignment = make_evaluation_assignment(DEPTH_CONDITIONS["noisy"], ["gap"], 2, seed=5)

    def run_with_falls(second_fall_step):
        steps, frames = itertools.count(), []

        def run_policy(**inputs):
            step, action = next(steps), agent.policy(**inputs)[0]
            action[torch.tensor([step < 30, step >= second_fall_step]), :] = FALL_ACTION
            return [action]

        def run_world_model(**inputs):
            frames.append(inputs["depth"].clone())
            return agent.world_model(**inputs)

        return run_trials(agent._replace(policy=run_policy, world_model=run_world_model), assignment, PROTOCOL), frames

    short_results, short_frames = run_with_falls(0)
    long_results, long_frames = run_with_falls(150)
    assert long_results.termination_reason.tolist() == [TerminationReason.FALL] * 2
    assert long_results.episode_return[0] == short_results.episode_return[0] < 0.1 < 1 < long_results.episode_return[1]
    assert len(short_frames) < 12 < 30 < len(long_frames)
    assert torch.equal(short_frames[1], long_frames[1])
