"""The blindness guard: it limits the speed, and then stands, while the depth images do not show the ground."""

from __future__ import annotations

import math

from cap_control.safety.responses import Diagnostic, Response
from cap_core.messages import DepthHealth, DepthStatus, SafetyCondition
from cap_core.robot.observation import CONTROL_PERIOD_S, STEPS_PER_TICK

MAX_BLIND_S = 1.3
"""How long the robot walks on the recurrent state alone. Training includes blackouts of 1 s at obstacles."""
SLOWDOWN_AFTER_S, SLOWDOWN_SPEED_M_S = 0.3, 0.4
"""Slowing early keeps the stopping distance within 1.5 m. Stopping early would trip the robot on hurdles."""
RECOVERY_RATE = 2.0
"""Seconds subtracted from `blind_s` for each second of clear images. One clear image must not reset the timer."""
TIMEOUT_TICKS = 5
"""A camera or a world model without new output for this long needs a restart, whereas an occlusion may be transient."""

_HALF_STEP_S = CONTROL_PERIOD_S / 2
_CAUSE_AND_REMEDY = {
    DepthStatus.COVERED: ("the camera is covered", "Uncover it."),
    DepthStatus.GARBLED: ("the camera shows no ground", "Check its lens, its angle, and what is in front of it."),
    DepthStatus.FROZEN: ("the depth image is frozen", "Restart or replug the camera."),
    DepthStatus.MISSING: ("no depth images arrive", "Check the camera and its cable."),
}
_WORLD_MODEL_TIMEOUT = ("the world model does not respond", "Check the node world_model.")


class DepthMonitor:
    """Reports blindness from when `blind_s` reaches `MAX_BLIND_S` until it is back at zero. It starts blind."""

    def __init__(self, session: int) -> None:
        self.depth_health: DepthHealth | None = None
        """The latest accepted message."""
        self.blind_s = MAX_BLIND_S
        """Accumulated time without a clear image, in [0, MAX_BLIND_S]."""
        self._session = session
        self._stale_frame_count = 0
        """Consecutive FROZEN or MISSING messages. A lost message does not count: it says nothing about the camera."""
        self._is_clear, self._is_blind = False, True
        self._cause_and_remedy = _WORLD_MODEL_TIMEOUT

    @property
    def speed_limit_m_s(self) -> float:
        """The limit on the forward command. The first clear image removes it."""
        return math.inf if self._is_clear or self.blind_s <= SLOWDOWN_AFTER_S + _HALF_STEP_S else SLOWDOWN_SPEED_M_S

    def on_depth_health(self, depth_health: DepthHealth, step: int) -> bool:
        """Store a message, unless it is from another session, outdated or ahead of `step`. Returns True if stored."""
        latest_tick = self.depth_health.tick if self.depth_health else -1
        if depth_health.session != self._session or not latest_tick < depth_health.tick <= step // STEPS_PER_TICK:
            return False
        self.depth_health = depth_health
        is_stale = depth_health.status in (DepthStatus.FROZEN, DepthStatus.MISSING)
        self._stale_frame_count = self._stale_frame_count + 1 if is_stale else 0
        return True

    def update(self, step: int, latent_tick: int) -> Diagnostic | None:
        """Advance by one control step. Returns a diagnostic while the robot is blind."""
        health, tick = self.depth_health, step // STEPS_PER_TICK
        has_clear_image = health is not None and health.status is DepthStatus.CLEAR and health.tick == tick
        self._is_clear = has_clear_image and tick - latent_tick < TIMEOUT_TICKS
        if health is None or tick - max(health.tick, latent_tick) >= TIMEOUT_TICKS:
            self.blind_s, self._is_blind, self._cause_and_remedy = MAX_BLIND_S, True, _WORLD_MODEL_TIMEOUT
        elif self._is_clear:
            self.blind_s = max(self.blind_s - RECOVERY_RATE * CONTROL_PERIOD_S, 0.0)
            self._is_blind &= self.blind_s > 0
        else:
            camera_timed_out = self._stale_frame_count >= TIMEOUT_TICKS
            self._is_blind |= camera_timed_out or self.blind_s > MAX_BLIND_S - _HALF_STEP_S
            self.blind_s = MAX_BLIND_S if camera_timed_out else min(self.blind_s + CONTROL_PERIOD_S, MAX_BLIND_S)
            if health.status is not DepthStatus.CLEAR or not self._is_blind:
                self._cause_and_remedy = _CAUSE_AND_REMEDY.get(health.status, _WORLD_MODEL_TIMEOUT)
        return Diagnostic(SafetyCondition.BLIND, Response.STAND, *self._cause_and_remedy) if self._is_blind else None
