"""The termination rules and the outcome of a trial, by the protocol of the paper's B.1."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from cap_core.termination import TerminationReason
from cap_core.utils.rotation import compute_roll_pitch_rad, project_gravity
from cap_sim.terrains.courses import GOAL_X_M, Course

TRIAL_TIMEOUT_S = 20.0
MAX_LATERAL_OFFSET_M = 0.75
MIN_PELVIS_HEIGHT_M = 0.3
MAX_ROLL_PITCH_RAD = 1.0

_SUMMARY_PHRASES = {
    TerminationReason.SUCCESS: "reached the goal",
    TerminationReason.FALL: "fell",
    TerminationReason.OFF_COURSE: "left the corridor",
    TerminationReason.TIMEOUT: "timed out",
    TerminationReason.STOPPED: "was stopped by a guard",
}


@dataclass(frozen=True)
class TrialOutcome:
    """The first termination of a trial, with the pelvis's x position and the walking time at which it occurred."""

    seed: int
    difficulty: float
    termination_reason: TerminationReason
    x_m: float
    time_s: float
    stop_reasons: tuple[str, ...] = ()
    """The public name of the safety condition behind each forced stand."""

    def to_document(self) -> dict[str, Any]:
        """Return JSON-compatible values under the public keys."""
        return {
            "seed": self.seed,
            "difficulty": self.difficulty,
            "ending": self.termination_reason.key,
            "x_m": self.x_m,
            "time_s": self.time_s,
            "stops": list(self.stop_reasons),
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> TrialOutcome:
        """Invert `to_document`."""
        return cls(
            seed=document["seed"],
            difficulty=document["difficulty"],
            termination_reason=TerminationReason.from_key(document["ending"]),
            x_m=document["x_m"],
            time_s=document["time_s"],
            stop_reasons=tuple(document["stops"]),
        )

    def format_summary(self) -> str:
        """Return one or two sentences for the terminal."""
        details = f"at {self.x_m:.1f} m, after {self.time_s:.1f} s (difficulty {self.difficulty:.2f})"
        forced_stands = f" Forced stands: {', '.join(self.stop_reasons)}." if self.stop_reasons else ""
        return f"The G1 {_SUMMARY_PHRASES[self.termination_reason]} {details}.{forced_stands}"


def has_fallen(course: Course, position_m: Sequence[float], quat_wxyz: Sequence[float]) -> bool:
    """Return whether the pelvis, at this pose in the world frame, is too low, too tilted or NaN."""
    x_m, y_m, z_m = position_m
    roll_rad, pitch_rad = compute_roll_pitch_rad(project_gravity(quat_wxyz))
    ground_m = max(course.get_height_m(x_m, y_m), 0.0)  # Above a pit, the height is measured from the path.
    return not (z_m - ground_m >= MIN_PELVIS_HEIGHT_M and max(abs(roll_rad), abs(pitch_rad)) <= MAX_ROLL_PITCH_RAD)


def check_termination(
    course: Course, position_m: Sequence[float], quat_wxyz: Sequence[float], time_s: float
) -> TerminationReason:
    """Return why the trial ends now, or `TerminationReason.NONE`. Failures take precedence over the goal.

    Args:
        course: The trial's course.
        position_m: [3] position of the pelvis in the world frame.
        quat_wxyz: [4] orientation of the pelvis in the world frame.
        time_s: Time since the walk started.
    """
    x_m, y_m, _ = position_m
    if has_fallen(course, position_m, quat_wxyz):
        return TerminationReason.FALL
    if abs(y_m) > MAX_LATERAL_OFFSET_M:
        return TerminationReason.OFF_COURSE
    if x_m >= GOAL_X_M:
        return TerminationReason.SUCCESS
    return TerminationReason.TIMEOUT if time_s >= TRIAL_TIMEOUT_S else TerminationReason.NONE


def compute_wilson_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a success rate."""
    z = 1.96
    center = success_count + z * z / 2
    half_width = z * math.sqrt(success_count * (trial_count - success_count) / trial_count + z * z / 4)
    denominator = trial_count + z * z
    return max((center - half_width) / denominator, 0.0), min((center + half_width) / denominator, 1.0)
