"""The command `cap-evaluate`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Tuple

import tyro

from cap_core.utils.cli import CommandResult, parse_command_line, run_cli
from cap_core.utils.settings import setting
from cap_training.commands import EXTRA
from cap_training.commands.scoring import ScoringCommand, require_distinct
from cap_training.comparison.tables import format_switch_threshold
from cap_training.evaluation.conditions import CONDITIONS, ConditionName


@dataclass(frozen=True)
class EvaluateCommand(ScoringCommand):
    """Evaluate a policy by the protocol of the paper's Appendix B.1."""

    policy: tyro.conf.Positional[str] = setting("default", "A bundle, a run directory, a checkpoint or a weights file.")
    conditions: Tuple[ConditionName, ...] = setting(tuple(CONDITIONS), "The depth conditions to evaluate.", key="cells")

    def run(self) -> CommandResult:
        """Run the trials of every condition and seed."""
        require_distinct("--cells", self.conditions)
        with self.start_evaluation(len(self.conditions)) as (device, protocol):
            from cap_training.evaluation.agents import load_agent
            from cap_training.evaluation.scores import evaluate_agent, format_score_table
            from cap_training.evaluation.switching import calibrate_switch, select_multiplier

            agent = calibrate_switch(load_agent(self.policy, device, self.provider), protocol)
            agent, switch = select_multiplier(agent, protocol, self.multipliers)
            scores = evaluate_agent(agent, {name: CONDITIONS[name] for name in self.conditions}, protocol)
        results = {
            "policy": self.policy,
            "device": device.name,
            "trials": self.trial_count,
            "seeds": self.seeds,
            "switch": switch,
            "cells": scores,
        }
        lines = [format_score_table(scores), self.caption]
        if switch:
            lines.append(format_switch_threshold(switch))
        return CommandResult(results, "\n".join(lines))


def main() -> None:
    """Run `cap-evaluate`."""
    run_cli("cap-evaluate", lambda: parse_command_line(EvaluateCommand, prog="cap-evaluate").run(), EXTRA)
