"""Runs closed-loop trials in parallel. A trial's outcome depends only on its scene, not on the number of processes."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Sequence

from cap_bag.io.output_paths import require_new_output
from cap_core.bundle.session import Provider
from cap_core.bundle.storage import Bundle
from cap_evaluation.closed_loop import ClosedLoop
from cap_evaluation.parallel import run_parallel
from cap_evaluation.trial_recorder import record_trial
from cap_sim.config import SceneConfig
from cap_sim.rendering.video import check_video_output, write_video
from cap_sim.rendering.viewer import open_viewer
from cap_sim.trial import TrialOutcome


def run_trial(
    bundle: Bundle,
    provider: Provider,
    scene: SceneConfig,
    video_path: Path | None = None,
    bag_directory: Path | None = None,
) -> TrialOutcome:
    """Run one trial, and optionally write a video and a bag of it. With `scene.viewer` it runs in real time."""
    loop = ClosedLoop(bundle, scene, provider, record_video=video_path is not None)
    robot = loop.simulation.robot
    with contextlib.ExitStack() as stack:
        if scene.viewer:
            stack.enter_context(open_viewer(robot.model, robot.data))
        if bag_directory:
            loop.recorder = stack.enter_context(record_trial(bag_directory, bundle))
        outcome = loop.run(real_time=scene.viewer)
    if video_path and loop.simulation.frame_buffer:
        write_video(video_path, scene, loop.simulation.frame_buffer)
    return outcome


def run_trials(
    bundle: Bundle,
    provider: Provider,
    scenes: Sequence[SceneConfig],
    num_jobs: int | None,
    video_path: Path | None = None,
    bag_directory: Path | None = None,
) -> list[TrialOutcome]:
    """Run one trial per scene, and return the outcomes in order. The video and the bag are of the first trial."""
    if video_path:
        check_video_output(video_path)
    if bag_directory:
        require_new_output(bag_directory)
    argument_lists = [(scenes[0], video_path, bag_directory), *((scene, None, None) for scene in scenes[1:])]
    num_jobs = 1 if scenes[0].viewer else num_jobs
    return run_parallel(functools.partial(run_trial, bundle, provider), argument_lists, num_jobs)
