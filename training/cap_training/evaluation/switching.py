"""Sets the threshold of a Binary-switch policy: the calibration of Appendix B.2 and the search of Appendix B.3."""

from __future__ import annotations

import contextlib
import math
from typing import Any, Callable, Mapping, Sequence

import numpy as np
import torch
import warp as wp

from cap_core.robot.observation import STEPS_PER_TICK
from cap_training.envs.assignment import make_evaluation_assignment
from cap_training.evaluation.agents import Agent
from cap_training.evaluation.conditions import CONDITIONS, VALIDATION_CONDITIONS, VALIDATION_SEEDS, EvaluationCondition
from cap_training.evaluation.policy_runner import PolicyRunner
from cap_training.evaluation.scores import Scores, evaluate_agent
from cap_training.evaluation.trials import EvaluationProtocol

MULTIPLIER_GRID = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 4.0, 8.0, 16.0)
CALIBRATION_STEPS = 500
CALIBRATION_PERCENTILE = 98
_WARMUP_STEPS = 25


@torch.no_grad()
def calibrate_switch(agent: Agent, protocol: EvaluationProtocol) -> Agent:
    """Return `agent` with `calibrated_m2` set to a percentile of its reconstruction loss on clean depth.

    The first `_WARMUP_STEPS` of each episode are excluded. An agent without a switch is returned unchanged.
    """
    if not agent.switch:
        return agent
    _, corruption, terrains = CONDITIONS["clean"]
    assignment = make_evaluation_assignment(corruption, terrains, protocol.trial_count, VALIDATION_SEEDS[0])
    never_blind_agent = agent._replace(switch=agent.switch._replace(calibrated_m2=math.inf))
    tick_losses_m2, tick_episode_steps = [], []
    with contextlib.closing(PolicyRunner(never_blind_agent, assignment, protocol.sim)) as runner:
        while runner.detector and runner.step_count < _WARMUP_STEPS + CALIBRATION_STEPS:
            for _ in range(STEPS_PER_TICK):
                runner.step()
            protocol.on_tick()
            tick_losses_m2.append(runner.detector.loss_m2[:, 0])
            tick_episode_steps.append(wp.to_torch(runner.env.state.episode_step).clone())
    losses_m2, episode_steps = torch.cat(tick_losses_m2), torch.cat(tick_episode_steps)
    # An untrained policy can fall before the warm-up ends, which would leave no samples.
    min_episode_step = min(_WARMUP_STEPS + STEPS_PER_TICK, int(episode_steps.max()))
    samples_m2 = losses_m2[episode_steps >= min_episode_step].cpu().numpy()
    calibrated_m2 = float(np.percentile(samples_m2, CALIBRATION_PERCENTILE))
    return agent._replace(switch=agent.switch._replace(calibrated_m2=calibrated_m2))


def select_multiplier(
    agent: Agent,
    protocol: EvaluationProtocol,
    multipliers: Sequence[float] = (),
    evaluate: Callable[[Agent, Mapping[str, EvaluationCondition], EvaluationProtocol], Scores] = evaluate_agent,
) -> tuple[Agent, dict[str, Any] | None]:
    """Select the threshold multiplier with the highest success rate on the validation conditions and seeds.

    Args:
        agent: The result of `calibrate_switch`.
        protocol: The trial count and the simulator. Its seeds are replaced by `VALIDATION_SEEDS`.
        multipliers: The candidates. If empty, they are `MULTIPLIER_GRID` for a method that searches, and 1 otherwise.
            A single candidate is not evaluated. A tie goes to the candidate whose ratio to 1 is smallest.
        evaluate: Scores one candidate.

    Returns:
        The agent with the selected multiplier, and the `switch` object of the JSON results. For an agent without a
        switch, the unchanged agent and None.
    """
    if not (switch := agent.switch):
        return agent, None
    candidates = {
        multiplier: agent._replace(switch=switch._replace(multiplier=multiplier))
        for multiplier in multipliers or (MULTIPLIER_GRID if switch.searches_multiplier else (1.0,))
    }
    success_rates = {}
    if len(candidates) > 1:
        for multiplier, candidate in candidates.items():
            scores = evaluate(candidate, VALIDATION_CONDITIONS, protocol._replace(seeds=VALIDATION_SEEDS))
            success_rates[multiplier] = float(np.mean([summary["all"]["success_rate"] for summary in scores.values()]))
    best = max(candidates, key=lambda multiplier: (success_rates.get(multiplier, 0), -abs(math.log(multiplier))))
    validation = [{"multiplier": multiplier, "success_rate": rate} for multiplier, rate in success_rates.items()]
    return candidates[best], {"calibrated_m2": switch.calibrated_m2, "multiplier": best, "validation": validation}
