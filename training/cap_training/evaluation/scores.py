"""Success rates and returns with confidence intervals, as JSON values and as a text table."""

from __future__ import annotations

import math
from typing import Any, Dict, Mapping, Sequence

import numpy as np

from cap_core.termination import TerminationReason
from cap_sim.terrains import PAPER_TERRAINS
from cap_sim.trial import compute_wilson_interval
from cap_training.envs.assignment import TERRAIN_NAMES, make_evaluation_assignment
from cap_training.evaluation.agents import Agent
from cap_training.evaluation.conditions import CONDITIONS, EvaluationCondition
from cap_training.evaluation.trials import EvaluationProtocol, TrialResults, run_trials

Scores = Dict[str, Dict[str, Any]]
"""Summaries from `summarize_trials`, by condition name and then by terrain name or "all"."""

_REASONS_BY_COUNT_KEY = {
    "successes": TerminationReason.SUCCESS,
    "falls": TerminationReason.FALL,
    "off_course": TerminationReason.OFF_COURSE,
    "timeouts": TerminationReason.TIMEOUT,
    "blow_ups": TerminationReason.DIVERGED,
}
_NORMAL_QUANTILE_95 = 1.96


def evaluate_agent(agent: Agent, conditions: Mapping[Any, EvaluationCondition], protocol: EvaluationProtocol) -> Scores:
    """Run the trials of every condition and seed.

    The trial count is rounded up to a multiple of the condition's terrain count, so "all" is the mean over terrains.
    """
    scores: Scores = {}
    for name, (_, corruption, terrains) in conditions.items():
        trial_count = len(terrains) * math.ceil(protocol.trial_count / len(terrains))
        seed_results = [
            run_trials(agent, make_evaluation_assignment(corruption, terrains, trial_count, seed), protocol)
            for seed in protocol.seeds
        ]
        scores[name] = {
            terrain: summarize_trials([_select_terrain(results, terrain) for results in seed_results])
            for terrain in terrains
        }
        scores[name]["all"] = summarize_trials(seed_results)
    return scores


def summarize_trials(seed_results: Sequence[TrialResults]) -> dict[str, Any]:
    """Pool the trials of all seeds, under the public JSON keys.

    Every seed has the same trial count, so the pooled success rate is the mean of the seeds' rates.
    """
    pooled = TrialResults(*(np.concatenate(arrays) for arrays in zip(*seed_results)))
    trial_count = len(pooled.termination_reason)
    counts = {key: int((pooled.termination_reason == reason).sum()) for key, reason in _REASONS_BY_COUNT_KEY.items()}
    mean_return = float(pooled.episode_return.mean())
    margin = _NORMAL_QUANTILE_95 * float(pooled.episode_return.std()) / math.sqrt(max(trial_count - 1, 1))
    return {
        "trials": trial_count,
        **counts,
        "success_rate": counts["successes"] / trial_count,
        "success_interval_95": list(compute_wilson_interval(counts["successes"], trial_count)),
        "success_rate_by_seed": [
            float((results.termination_reason == TerminationReason.SUCCESS).mean()) for results in seed_results
        ],
        "mean_return": mean_return,
        "mean_return_interval_95": [mean_return - margin, mean_return + margin],
        "blind_share": float(pooled.blind_fraction.mean()),
    }


def format_score_table(scores: Scores) -> str:
    """Format success in percent and the return as in the paper's Table 1, with 95% intervals in brackets."""
    rows = [["", *(terrain.capitalize() for terrain in PAPER_TERRAINS), "Mean", "Return"]]
    for name, condition in CONDITIONS.items():
        if name not in scores:
            continue
        summaries, row = scores[name], [condition.title]
        for terrain in (*PAPER_TERRAINS, "all"):
            summary = summaries.get(terrain)
            row.append(
                _format_estimate(summary["success_rate"], summary["success_interval_95"], 100) if summary else ""
            )
        row.append(_format_estimate(summaries["all"]["mean_return"], summaries["all"]["mean_return_interval_95"]))
        rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _select_terrain(results: TrialResults, terrain: str) -> TrialResults:
    mask = results.terrain_index == TERRAIN_NAMES.index(terrain)
    return TrialResults(*(array[mask] for array in results))


def _format_estimate(value: float, interval: Sequence[float], scale: float = 1) -> str:
    low, high = interval
    return f"{scale * value:.1f} [{scale * low:.1f}, {scale * high:.1f}]"
