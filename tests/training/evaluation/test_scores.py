import numpy as np
import pytest

from cap_core.termination import TerminationReason
from cap_training.evaluation.scores import format_score_table, summarize_trials
from cap_training.evaluation.trials import TrialResults


def make_results(episode_return, blind_fraction, **reason_counts):
    reasons = np.repeat([TerminationReason[name.upper()] for name in reason_counts], list(reason_counts.values()))
    return TrialResults(np.zeros(50), reasons, np.full(50, episode_return), np.full(50, blind_fraction))


@pytest.fixture
def summary():
    return summarize_trials(
        [
            make_results(30.0, 0.0, success=40, fall=10),
            make_results(50.0, 0.5, success=10, fall=30, off_course=6, timeout=3, diverged=1),
        ]
    )


def test_summary_pools_seeds(summary):
    assert summary == {
        "trials": 100,
        "successes": 50,
        "falls": 40,
        "off_course": 6,
        "timeouts": 3,
        "blow_ups": 1,
        "success_rate": 0.5,
        "success_interval_95": pytest.approx([0.4038, 0.5962], abs=1e-4),
        "success_rate_by_seed": [0.8, 0.2],
        "mean_return": 40,
        "mean_return_interval_95": pytest.approx([38.03, 41.97], abs=0.01),
        "blind_share": 0.25,
    }


def test_table_aligns_columns(summary):
    header, row = format_score_table({"full_failure": {"stair": summary, "all": summary}}).splitlines()
    assert row[header.index("Stair") :].startswith("50.0 [40.4, 59.6]")
    assert row[header.index("Return") :] == "40.0 [38.0, 42.0]"
