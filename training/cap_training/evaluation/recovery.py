"""Appendix B.5: counts the high steps that a robot with a covered camera takes after a staircase has ended."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, NamedTuple, Sequence

import numpy as np

from cap_core.termination import TerminationReason
from cap_sim.terrains.courses import GOAL_X_M, Course, make_stair_to_plane_course
from cap_training.envs.assignment import make_evaluation_assignment
from cap_training.envs.env import Env
from cap_training.envs.mdp.reward_inputs import CONTACT_THRESHOLD_N
from cap_training.evaluation.agents import Agent
from cap_training.evaluation.conditions import CONDITIONS
from cap_training.evaluation.scores import summarize_trials
from cap_training.evaluation.trials import EvaluationProtocol, TrialResults, run_trials
from cap_training.physics.robot import FIRST_FOOT_LINK

HIGH_STEP_MARGIN_M = 0.05
"""A swing is a high step if its clearance exceeds the steady clearance by more than this."""
FIRST_SWING_COUNT = 4
"""The number of swings after the first landing on the plane whose clearances are reported."""
STEADY_SWING_COUNT = 6
"""The steady clearance is the median of this many swings at the end of a trial."""
_MIN_SWING_STEPS = 4
_FOOT_LINKS = slice(FIRST_FOOT_LINK, FIRST_FOOT_LINK + 2)


class Swing(NamedTuple):
    """One foot is airborne in the control steps [start_step, end_step)."""

    start_step: int
    end_step: int
    foot_index: int


class FootTrajectory(NamedTuple):
    """The motion of both feet in one trial."""

    course: Course
    position_m: np.ndarray
    """[step_count, 2, 3] ankle positions in the world frame."""
    is_airborne: np.ndarray
    """[step_count, 2] bool."""


class Recovery(NamedTuple):
    """The swings of one trial after its first landing on the plane."""

    swings: list[Swing]
    clearances_m: np.ndarray
    """[len(swings)] the peak height of the ankle above its landing position."""
    steady_clearance_m: float
    extra_step_count: int
    """The number of consecutive high steps at the start of `swings`."""


def analyze_recovery(trajectory: FootTrajectory) -> Recovery | None:
    """Find the high steps of one trial. Return None if it has too few swings on the plane for a steady clearance."""
    swings = sorted(swing for foot in range(2) for swing in _find_swings(trajectory.is_airborne[:, foot], foot))
    heights_m, plane_height_m = trajectory.position_m[..., 2], trajectory.course.get_height_m(GOAL_X_M, 0)
    plane_landing_steps = [end for _, end, foot in swings if heights_m[end, foot] > plane_height_m]
    first_landing_step = min(plane_landing_steps, default=len(heights_m))
    plane_swings = [swing for swing in swings if swing.end_step > first_landing_step]
    if len(plane_swings) < FIRST_SWING_COUNT + STEADY_SWING_COUNT:
        return None
    clearances_m = np.array(
        [heights_m[start:end, foot].max() - heights_m[end, foot] for start, end, foot in plane_swings]
    )
    steady_clearance_m = float(np.median(clearances_m[-STEADY_SWING_COUNT:]))
    is_high = clearances_m > steady_clearance_m + HIGH_STEP_MARGIN_M
    return Recovery(plane_swings, clearances_m, steady_clearance_m, int(is_high.argmin()))


def measure_recovery(agent: Agent, protocol: EvaluationProtocol) -> dict[str, Any]:
    """Run the stair-to-plane trials, and return the `recovery` object of the JSON results.

    The success rate covers all trials, and the step statistics cover the successful ones. The example is the first
    trial with the median number of extra steps.
    """
    seed_results, seed_trajectories = zip(*(_record_trajectories(agent, protocol, seed) for seed in protocol.seeds))
    measured = [
        (trajectory, recovery)
        for trajectory in itertools.chain(*seed_trajectories)
        if (recovery := analyze_recovery(trajectory))
    ]
    summary = {**summarize_trials(seed_results), "measured": len(measured)}
    if not measured:
        return summary
    step_counts = [recovery.extra_step_count for _, recovery in measured]
    first_clearances_m = [recovery.clearances_m[:FIRST_SWING_COUNT] for _, recovery in measured]
    example_index = step_counts.index(sorted(step_counts)[len(step_counts) // 2])
    return {
        **summary,
        "extra_steps": float(np.mean(step_counts)),
        "trials_by_extra_steps": np.bincount(step_counts).tolist(),
        "first_clearances_m": np.median(first_clearances_m, 0).tolist(),
        "steady_clearance_m": float(np.median([recovery.steady_clearance_m for _, recovery in measured])),
        "example": _make_side_view(*measured[example_index]),
    }


def _record_trajectories(
    agent: Agent, protocol: EvaluationProtocol, seed: int
) -> tuple[TrialResults, list[FootTrajectory]]:
    """Run the trials of one seed. Return all results, and the trajectories of the successful trials."""
    assignment = make_evaluation_assignment(CONDITIONS["clean"].corruption, ["stair"], protocol.trial_count, seed)
    rng = np.random.default_rng(seed)
    courses = [make_stair_to_plane_course(course.difficulty, rng) for course in assignment.courses]
    samples = []

    def record_step(env: Env) -> None:
        force_n = np.linalg.norm(env.robot_state.contact_force_n.numpy()[:, _FOOT_LINKS], axis=-1)
        position_m = env.robot_state.link_pose.numpy()[:, _FOOT_LINKS, :3].copy()
        samples.append((position_m, force_n < CONTACT_THRESHOLD_N, env.state.termination_reason.numpy().copy()))

    assignment = replace(assignment, courses=courses)
    results = run_trials(agent, assignment, protocol, is_camera_covered=True, on_step=record_step)
    positions_m, is_airborne, reasons = map(np.array, zip(*samples))
    step_counts = (reasons != TerminationReason.NONE).argmax(0)
    trajectories = []
    for env_index in np.flatnonzero(results.termination_reason == TerminationReason.SUCCESS).tolist():
        steps = slice(step_counts[env_index])
        trajectories.append(
            FootTrajectory(courses[env_index], positions_m[steps, env_index], is_airborne[steps, env_index])
        )
    return results, trajectories


def _find_swings(is_airborne: np.ndarray, foot_index: int) -> Sequence[Swing]:
    """Return the swings that both start and end within `is_airborne`, a [step_count] bool array."""
    transitions = (np.flatnonzero(np.diff(is_airborne)) + 1).tolist()
    return [
        Swing(start, end, foot_index)
        for start, end in zip(transitions, transitions[1:])
        if is_airborne[start] and end - start >= _MIN_SWING_STEPS
    ]


def _make_side_view(trajectory: FootTrajectory, recovery: Recovery) -> dict[str, Any]:
    """Return the stair edges, the ankle paths and the high steps as lists of world [x, z], in meters."""

    def project_to_xz(points_m: np.ndarray) -> list[list[float]]:
        return points_m[:, ::2].astype(float).round(3).tolist()

    edges_m = [
        (box.center_m[0] - box.half_size_m[0], 0, box.get_top_height_m(*box.center_m[:2]))
        for box in trajectory.course.boxes[1:]
    ]
    position_m = trajectory.position_m
    last_step = recovery.swings[FIRST_SWING_COUNT + 1].end_step
    high_swings = recovery.swings[: recovery.extra_step_count]
    return {
        "edges_m": project_to_xz(np.array(edges_m)),
        "feet_m": [project_to_xz(position_m[: last_step + 1, foot]) for foot in range(2)],
        "high_steps_m": [project_to_xz(position_m[start - 1 : end + 1, foot]) for start, end, foot in high_swings],
    }
