"""Command results that several subcommands have in common."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from cap_bringup.supervisor import NodeExit
from cap_core.utils.cli import CommandResult
from cap_evaluation.summary import summarize_trials
from cap_sim.config import SceneConfig
from cap_sim.trial import TrialOutcome


def make_trials_result(
    scene: SceneConfig, outcomes: Sequence[TrialOutcome], video_path: Path | None, bag_directory: str
) -> CommandResult:
    """Report trials of one scene, and the paths of the video and the bag if there are any."""
    summary = summarize_trials(outcomes)
    if len(outcomes) == 1:
        description = outcomes[0].format_summary()
    else:
        description = (
            "{successes} of {trials} trials reached the goal "
            "(95% interval {success_interval_95[0]:.0%} to {success_interval_95[1]:.0%}). "
            "Fell: {falls}. Left the corridor: {off_course}. Timed out: {timeouts}. "
            "Stopped by a guard: {stopped}. Trials with any forced stand: {trials_with_stops}."
        ).format(**summary)
    lines = [f"{scene.terrain}, {scene.depth} depth: {description}"]
    lines += [f"{label}: {path}" for label, path in (("Video", video_path), ("Bag", bag_directory)) if path]
    data = {
        "terrain": scene.terrain,
        "depth": scene.depth,
        **summary,
        "video": video_path and str(video_path),
        "bag": bag_directory or None,
    }
    return CommandResult(data, "\n".join(lines))


def make_launch_result(node_exit: NodeExit | None) -> CommandResult:
    """Report the end of a launch. A node that failed has already printed the cause."""
    if node_exit is None or node_exit.exit_code == 0:
        return CommandResult({"stopped": True}, "Stopped.")
    node_name, exit_code = node_exit
    message = f"Stopped: {node_name} exited with status {exit_code}."
    return CommandResult({"stopped": True, "error": message}, message, exit_code if exit_code > 0 else 1)
