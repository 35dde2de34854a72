"""`cap sim`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from cap_cli.results import make_trials_result
from cap_core.bundle.storage import BundleConfig
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.settings import setting
from cap_evaluation.trial_setup import MAX_TRIALS, prepare_trials
from cap_sim.config import SceneConfig


@dataclass(frozen=True)
class SimCommand(Command, BundleConfig, SceneConfig):
    """Run simulated trials in closed loop, without ROS. Trial k has the seed `seed` + k."""

    num_trials: int = setting(1, f"Number of trials, from 1 to {MAX_TRIALS:,}.", key="trials")
    num_jobs: Optional[int] = setting(None, "Number of processes, from 1 to 1024; unset for one per core.", key="jobs")
    video_path: Optional[Path] = setting(None, "Write a video of the first trial to this .mp4 file.", key="video")
    record_directory: str = setting("", "Record the first trial as a bag in this new directory.", key="record")

    def run(self) -> CommandResult:
        """Run the trials, and count their termination reasons."""
        # Imported lazily, because a robot's installation has no MuJoCo.
        from cap_evaluation.trials import run_trials

        bundle, scenes = prepare_trials(self, self, self.num_trials)
        bag_directory = Path(self.record_directory).expanduser() if self.record_directory else None
        outcomes = run_trials(bundle, self.provider, scenes, self.num_jobs, self.video_path, bag_directory)
        return make_trials_result(self, outcomes, self.video_path, self.record_directory)
