"""`cap up`."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from cap_bringup.graph import GraphOptions, create_stack_graph
from cap_bringup.supervisor import run_graph
from cap_cli.results import make_launch_result, make_trials_result
from cap_core.errors import EXIT_BAD_INPUT, CapError
from cap_core.termination import TerminationReason
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.settings import setting
from cap_sim.config import FRAMES_FILE, OUTCOME_FILE
from cap_sim.trial import TrialOutcome


@dataclass(frozen=True)
class UpCommand(Command, GraphOptions):
    """Start the nodes of g1_cap.launch.py, and run until Ctrl-C."""

    exit_after_trial: bool = setting(
        False, "In simulation, exit after the trial and print its outcome. The exit code is 1 if it failed.", key="once"
    )
    video_path: Optional[Path] = setting(
        None, "In simulation, write a video of the trial to this .mp4 file. Implies --once.", key="video"
    )

    def run(self) -> CommandResult:
        """Run the process graph."""
        if not (self.exit_after_trial or self.video_path):
            return make_launch_result(run_graph(create_stack_graph(self)))
        if not self.sim or self.pilot != "course":
            raise CapError("--once and --video need a simulated trial. Add --sim, and leave --pilot at course.")
        return self._run_trial()

    def _run_trial(self) -> CommandResult:
        # Imported lazily, because a robot's installation has no MuJoCo.
        from cap_sim.rendering.frame_buffer import FrameBuffer
        from cap_sim.rendering.video import check_video_output, write_video

        if self.video_path:
            check_video_output(self.video_path)
        with tempfile.TemporaryDirectory() as report_directory:
            node_exit = run_graph(create_stack_graph(self, report_directory))
            outcome_path = Path(report_directory, OUTCOME_FILE)
            if not outcome_path.exists():
                is_bad_input = node_exit is not None and node_exit.exit_code == EXIT_BAD_INPUT
                return make_launch_result(node_exit)._replace(exit_code=EXIT_BAD_INPUT if is_bad_input else 1)
            outcome = TrialOutcome.from_document(json.loads(outcome_path.read_bytes()))
            if self.video_path:
                write_video(self.video_path, self, FrameBuffer.load(Path(report_directory, FRAMES_FILE)))
        result = make_trials_result(self, [outcome], self.video_path, self.record_directory)
        return result._replace(exit_code=int(outcome.termination_reason is not TerminationReason.SUCCESS))
