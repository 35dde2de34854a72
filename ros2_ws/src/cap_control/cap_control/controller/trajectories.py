"""The two sources of joint targets: the stand-up trajectory and the policy."""

from __future__ import annotations

import math

import numpy as np

from cap_core.bundle.session import OnnxSession
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import HISTORY_STEPS, NUM_EXPERTS

MAX_STAND_UP_SPEED_RAD_S = 1.0
"""Speed limit of each joint's target while standing up."""
BLEND_STEPS = 10
"""Control steps over which the targets blend from the standing pose to the policy's."""


def smoothstep(fraction: float) -> float:
    """Interpolate from 0 to 1 with zero slope at both ends. The maximum slope is 1.5."""
    fraction = min(max(fraction, 0.0), 1.0)
    return fraction * fraction * (3 - 2 * fraction)


class JointTrajectory:
    """A smooth interpolation from the joint angles `start_rad` [29] to `end_rad` [29]."""

    def __init__(self, now_s: float, start_rad: np.ndarray, end_rad: np.ndarray, min_duration_s: float) -> None:
        self._start_s, self._start_rad, self._end_rad = now_s, start_rad, end_rad
        max_distance_rad = float(np.abs(end_rad - start_rad).max())
        self._duration_s = max(min_duration_s, 1.5 * max_distance_rad / MAX_STAND_UP_SPEED_RAD_S)
        self._stop_s = math.inf

    @property
    def is_stopped(self) -> bool:
        """Whether `stop` was called before the end of the trajectory."""
        return self._stop_s < self._start_s + self._duration_s

    def stop(self, now_s: float) -> None:
        """Hold the targets at their values at `now_s`."""
        self._stop_s = min(self._stop_s, now_s)

    def is_finished(self, now_s: float) -> bool:
        """Return whether the targets have reached `end_rad`."""
        return not self.is_stopped and now_s - self._start_s >= self._duration_s

    def compute_target_rad(self, now_s: float) -> np.ndarray:
        """Return the target angles [29] at `now_s`."""
        weight = smoothstep((min(now_s, self._stop_s) - self._start_s) / self._duration_s)
        return (1 - weight) * self._start_rad + weight * self._end_rad


class PolicyRollout:
    """One continuous run of the policy, with its proprioceptive history."""

    def __init__(self, policy: OnnxSession) -> None:
        self.action = np.zeros(NUM_LEG_MOTORS, np.float32)
        """The latest action [12], before `action_scale`."""
        self.gate = np.zeros(NUM_EXPERTS, np.float32)
        """The latest weights of the policy's experts [4]."""
        self._policy = policy
        self._history: np.ndarray | None = None
        self._step_count = 0

    def step(self, proprio: np.ndarray, deter: np.ndarray, deter_valid: bool) -> None:
        """Run the policy on `proprio` [45] and the recurrent state `deter` [512], and update `action` and `gate`."""
        if self._history is None:
            self._history = np.tile(proprio, (HISTORY_STEPS, 1))
        self._history[:-1] = self._history[1:]
        self._history[-1] = proprio
        outputs = self._policy(history=self._history, deter=deter, deter_valid=deter_valid)
        self.action, self.gate = outputs["action"], outputs["gate"]
        self._step_count += 1

    @property
    def blend_weight(self) -> float:
        """The factor on the action, which rises from 0 to 1 over the first `BLEND_STEPS`."""
        return smoothstep(self._step_count / BLEND_STEPS)
