"""Plots the JSON results of `cap-compare` as the paper's Fig. 3 and Fig. A1."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from cap_sim.trial import compute_wilson_interval
from cap_training.comparison.studies import METHOD_TITLES, SWEEP_TERRAIN_GROUPS
from cap_training.comparison.tables import JsonObject, count_successes
from cap_training.evaluation.conditions import SWEEP_CONDITIONS


def save_study_plot(results: JsonObject, path: Path) -> None:
    """Plot the `results` of one of `PLOTTED_STUDIES` into the image file `path`."""
    plot_policies = _plot_sweep if results["study"] == "sweep" else _plot_recovery
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        plot_policies(results["policies"]).savefig(path, dpi=110)


def _format_label(policy: JsonObject) -> str:
    return f"{METHOD_TITLES[policy['method']]} ({policy['source']})"


def _plot_sweep(policies: Sequence[JsonObject]) -> Figure:
    figure = Figure((7, 5), layout="constrained")
    for axes, (title, terrains) in zip(figure.subplots(2, sharex=True), SWEEP_TERRAIN_GROUPS.items()):
        for policy in policies:
            counts = [count_successes(policy["cells"][name], terrains) for name in SWEEP_CONDITIONS]
            counts = [(success_count, trial_count) for success_count, trial_count in counts if trial_count]
            percents = [100 * success_count / trial_count for success_count, trial_count in counts]
            low, high = 100 * np.array([compute_wilson_interval(*count) for count in counts]).T
            (line,) = axes.plot(percents, "o-", label=_format_label(policy))
            axes.fill_between(range(len(counts)), low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(title=title, ylabel="Success, % (95% band)")
        axes.set_xticks(range(len(SWEEP_CONDITIONS)), [condition.title for condition in SWEEP_CONDITIONS.values()])
        axes.grid(alpha=0.3)
    figure.legend(handles=figure.axes[0].lines, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _plot_recovery(policies: Sequence[JsonObject]) -> Figure:
    figure = Figure((8, 0.4 + 2.2 * len(policies)), layout="constrained")
    figure.suptitle("The ankles' paths with the camera covered. Extra high steps are red.")
    for axes, policy in zip(figure.subplots(len(policies), squeeze=False)[:, 0], policies):
        example = policy["recovery"].get("example")
        title = _format_label(policy) + ("" if example else ": no trial reached the goal")
        axes.set(title=title, xlabel="m", ylabel="m")
        if not example:
            continue
        edge_x_m, edge_z_m = np.array(example["edges_m"]).T
        max_x_m = max(path_m[-1][0] for path_m in example["feet_m"]) + 0.2
        axes.fill_between([*edge_x_m, max_x_m], [*edge_z_m, edge_z_m[-1]], -0.1, step="post", color="0.85")
        for paths_m, color, line_width in ((example["feet_m"], "0.3", 1), (example["high_steps_m"], "tab:red", 2)):
            for path_m in paths_m:
                axes.plot(*np.array(path_m).T, color=color, linewidth=line_width)
        axes.set(xlim=(edge_x_m[1] - 0.8, max_x_m), aspect="equal")
    return figure
