import pytest

from cap_training.comparison.plots import save_study_plot
from cap_training.comparison.studies import STUDIES
from cap_training.comparison.tables import format_study


@pytest.fixture
def sweep_results():
    """A Binary-switch policy whose path is invalid as Matplotlib math text."""
    summary = {"successes": 1, "trials": 4, "blind_share": 0.125}
    scores = {
        name: dict.fromkeys((*condition.terrains, "all"), summary)
        for name, condition in STUDIES["sweep"].conditions.items()
    }
    switch = {"multiplier": 16, "calibrated_m2": 0.05}
    policy = {"source": r"$\oops$", "method": "binary-switch", "samples": 1, "switch": switch, "cells": scores}
    return {"study": "sweep", "policies": [policy]}


def test_reports_switch_threshold_and_blind_fraction(sweep_results):
    assert "is 16 times the calibrated 0.05 m². Steps in blind mode: Nominal 12.5%," in format_study(sweep_results)


def test_plot_treats_policy_path_as_plain_text(sweep_results, tmp_path):
    save_study_plot(sweep_results, tmp_path / "sweep.png")
    assert (tmp_path / "sweep.png").stat().st_size > 10_000
