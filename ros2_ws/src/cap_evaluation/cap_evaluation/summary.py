"""Statistics over trials and test drives, under their `--json` keys. This module does not import MuJoCo."""

from __future__ import annotations

import statistics
from collections import Counter
from typing import Any, Mapping, Sequence

from cap_core.termination import TerminationReason
from cap_sim.trial import TrialOutcome, compute_wilson_interval


def summarize_trials(outcomes: Sequence[TrialOutcome]) -> dict[str, Any]:
    """Count the termination reasons, and compute the 95% confidence interval of the success rate."""
    counts = Counter(outcome.termination_reason for outcome in outcomes)
    return {
        "trials": len(outcomes),
        "successes": counts[TerminationReason.SUCCESS],
        "falls": counts[TerminationReason.FALL],
        "off_course": counts[TerminationReason.OFF_COURSE],
        "timeouts": counts[TerminationReason.TIMEOUT],
        "stopped": counts[TerminationReason.STOPPED],
        "trials_with_stops": sum(bool(outcome.stop_reasons) for outcome in outcomes),
        "success_interval_95": list(compute_wilson_interval(counts[TerminationReason.SUCCESS], len(outcomes))),
        "outcomes": [outcome.to_document() for outcome in outcomes],
    }


def summarize_drives(results: Sequence[Mapping[str, float] | None]) -> dict[str, Any]:
    """Count the falls, which are None in `results`, and compute each metric's mean and maximum over the rest."""
    completed = [metrics for metrics in results if metrics is not None]
    keys = dict.fromkeys(key for metrics in completed for key in metrics)
    columns = {key: [metrics[key] for metrics in completed if key in metrics] for key in keys}
    return {
        "trials": len(results),
        "falls": len(results) - len(completed),
        "figures": {key: {"mean": statistics.fmean(column), "max": max(column)} for key, column in columns.items()},
    }
