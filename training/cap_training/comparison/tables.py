"""Formats the JSON results of `cap-compare` as Markdown tables."""

from __future__ import annotations

import re
from typing import Any, Callable, Dict, Iterable, Sequence

from cap_sim.terrains import PAPER_TERRAINS
from cap_training.comparison.studies import METHOD_TITLES, STUDIES, SWEEP_TERRAIN_GROUPS, Study

JsonObject = Dict[str, Any]


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a Markdown table. The values are not escaped."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def format_success(summary: JsonObject) -> str:
    """Format the success rate of a trial summary, in percent."""
    return f"{100 * summary['success_rate']:.1f}"


def format_success_with_interval(summary: JsonObject) -> str:
    """Format the success rate of a trial summary in bold, followed by its 95% interval."""
    low, high = summary["success_interval_95"]
    return f"**{format_success(summary)}** [{100 * low:.1f}, {100 * high:.1f}]"


def count_successes(terrain_summaries: JsonObject, terrains: Sequence[str]) -> tuple[int, int]:
    """Return the success count and the trial count of one condition, summed over those of `terrains` that it has."""
    summaries = [terrain_summaries[terrain] for terrain in terrains if terrain in terrain_summaries]
    return sum(summary["successes"] for summary in summaries), sum(summary["trials"] for summary in summaries)


def format_pooled_success(terrain_summaries: JsonObject, terrains: Sequence[str]) -> str:
    """Format the success rate of one condition over `terrains`, in percent. It is empty if there were no trials."""
    success_count, trial_count = count_successes(terrain_summaries, terrains)
    return f"{100 * success_count / trial_count:.1f}" if trial_count else ""


def format_switch_threshold(switch: JsonObject) -> str:
    """Format the `switch` object of the JSON results as a sentence."""
    return f"The threshold is {switch['multiplier']:g} times the calibrated {switch['calibrated_m2']:.3g} m²."


def format_study(results: JsonObject) -> str:
    """Format the tables of a study, followed by a paragraph for each Binary-switch policy."""
    study, policies = STUDIES[results["study"]], results["policies"]
    format_tables = {
        "table1": _format_terrain_tables,
        "a7": _format_matched_tables,
        "a8": _format_terrain_tables,
        "sweep": _format_sweep_tables,
        "recovery": _format_recovery_tables,
    }[results["study"]]
    switch_notes = [_format_switch_note(study, policy) for policy in policies if policy["switch"]]
    return "\n\n".join([*format_tables(study, policies), *switch_notes])


def _format_method_table(
    study: Study,
    policies: Sequence[JsonObject],
    header: Sequence[str],
    format_policy: Callable[[JsonObject], Sequence[str]],
    format_paper_values: Callable[[tuple[float, ...]], str] | None = None,
) -> str:
    """Format one row per policy, in the paper's order of methods. A method without a policy gets a "not run" row.

    `format_policy` returns the columns under `header`. `format_paper_values`, if given, fills a last column.
    """
    rows = []
    for method in dict.fromkeys([*study.paper_values, *(policy["method"] for policy in policies)]):
        paper_columns = []
        if format_paper_values:
            paper_columns = [format_paper_values(study.paper_values[method]) if method in study.paper_values else ""]
        policy_rows = [
            [_escape_markdown(policy["source"]), f"{policy['samples']:,}", *format_policy(policy)]
            for policy in policies
            if policy["method"] == method
        ]
        empty_row = ["not run", *[""] * (len(header) + 1)]
        rows += [[METHOD_TITLES[method], *row, *paper_columns] for row in policy_rows or [empty_row]]
    paper_header = ["The paper"] if format_paper_values else []
    return format_markdown_table(["Method", "Policy", "Samples", *header, *paper_header], rows)


def _format_terrain_tables(study: Study, policies: Sequence[JsonObject]) -> list[str]:
    """Format Table 1 or A8: one table per condition, with a column per terrain."""

    def format_condition(condition_index: int, condition_name: str) -> str:
        def format_policy(policy: JsonObject) -> list[str]:
            summaries = policy["cells"][condition_name]
            rates = (format_success(summaries[terrain]) for terrain in PAPER_TERRAINS)
            return [*rates, format_success_with_interval(summaries["all"]), f"{summaries['all']['mean_return']:.1f}"]

        header = [*map(str.capitalize, PAPER_TERRAINS), "Mean", "Return"]
        return _format_method_table(
            study, policies, header, format_policy, lambda values: f"{values[condition_index]:.1f}"
        )

    return [
        f"{condition.title}:\n\n{format_condition(index, name)}"
        for index, (name, condition) in enumerate(study.conditions.items())
    ]


def _format_matched_tables(study: Study, policies: Sequence[JsonObject]) -> list[str]:
    """Format Table A7, which has a column per condition."""

    def format_policy(policy: JsonObject) -> list[str]:
        return [format_success_with_interval(policy["cells"][name]["all"]) for name in study.conditions]

    def format_paper_values(values: tuple[float, ...]) -> str:
        return ", ".join(f"{value:.1f}" for value in values)

    header = [condition.title for condition in study.conditions.values()]
    return [_format_method_table(study, policies, header, format_policy, format_paper_values)]


def _format_sweep_tables(study: Study, policies: Sequence[JsonObject]) -> list[str]:
    """Format one table per panel of Fig. 3, with a column per condition."""

    def format_group(terrains: Sequence[str]) -> str:
        names = [name for name, condition in study.conditions.items() if terrains[0] in condition.terrains]

        def format_policy(policy: JsonObject) -> list[str]:
            return [format_pooled_success(policy["cells"][name], terrains) for name in names]

        return _format_method_table(study, policies, [study.conditions[name].title for name in names], format_policy)

    return [f"{title}:\n\n{format_group(terrains)}" for title, terrains in SWEEP_TERRAIN_GROUPS.items()]


def _format_recovery_tables(study: Study, policies: Sequence[JsonObject]) -> list[str]:
    def format_policy(policy: JsonObject) -> list[str]:
        recovery = policy["recovery"]
        if not recovery["measured"]:
            return [format_success_with_interval(recovery), "", "", ""]
        return [
            format_success_with_interval(recovery),
            ", ".join(f"{100 * clearance_m:.0f}" for clearance_m in recovery["first_clearances_m"]),
            f"{100 * recovery['steady_clearance_m']:.0f}",
            f"{recovery['extra_steps']:.2f}",
        ]

    header = ["Success", "First clearances on the plane, cm", "Steady clearance, cm", "Extra high steps"]
    return [_format_method_table(study, policies, header, format_policy, lambda values: f"{values[0]:g}")]


def _format_switch_note(study: Study, policy: JsonObject) -> str:
    summaries = {condition.title: policy["cells"][name]["all"] for name, condition in study.conditions.items()}
    summaries = summaries or {"Covered": policy["recovery"]}
    fractions = ", ".join(f"{title} {100 * summary['blind_share']:.1f}%" for title, summary in summaries.items())
    threshold = format_switch_threshold(policy["switch"])
    return f"{_escape_markdown(policy['source'])}: {threshold} Steps in blind mode: {fractions}."


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_|<>\[\]&$~]", r"\\\g<0>", " ".join(text.split()))
