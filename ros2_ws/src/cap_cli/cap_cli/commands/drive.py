"""`cap drive`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, Optional, Tuple

from cap_bringup.options import get_field_values
from cap_core.bundle.storage import BundleConfig
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.settings import require_known, setting
from cap_evaluation.trial_setup import MAX_TRIALS, prepare_trials
from cap_sim.config import ConditionsConfig, SceneConfig


@dataclass(frozen=True)
class DriveCommand(Command, BundleConfig, ConditionsConfig):
    """Measure standing, turning, speed tracking, stopping and gait in closed loop. Trial k has the seed `seed` + k."""

    maneuver_names: Tuple[str, ...] = setting(
        (), "Maneuvers to run, such as stand or pause_stair; unset for all.", key="only"
    )
    num_trials: int = setting(4, f"Number of trials per maneuver, from 1 to {MAX_TRIALS:,}.", key="trials")
    num_jobs: Optional[int] = setting(None, "Number of processes, from 1 to 1024; unset for one per core.", key="jobs")

    def run(self) -> CommandResult:
        """Run the maneuvers, and summarize each one."""
        # Imported lazily, because a robot's installation has no MuJoCo.
        from cap_evaluation.drives import MANEUVERS, run_maneuvers

        require_known("maneuver", self.maneuver_names, MANEUVERS)
        bundle, scenes = prepare_trials(self, SceneConfig(**get_field_values(self, ConditionsConfig)), self.num_trials)
        summaries = run_maneuvers(bundle, self.provider, self.maneuver_names or list(MANEUVERS), scenes, self.num_jobs)
        lines = [f"{name:<16}{_format_summary(summary)}" for name, summary in summaries.items()]
        lines.append("Each metric is the mean (maximum) over the trials without a fall.")
        return CommandResult({"manoeuvres": summaries}, "\n".join(lines))


def _format_summary(summary: Mapping[str, Any]) -> str:
    metrics = (f"{key} {metric['mean']:.3g} ({metric['max']:.3g})" for key, metric in summary["figures"].items())
    return ", ".join([f"fell {summary['falls']} of {summary['trials']}", *metrics])
