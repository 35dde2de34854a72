"""Generates step requests while depth images arrive but no controller runs, as when a depth-only bag is played."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from cap_core.messages import NO_SESSION, Latent, StepRequest
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import CONTROL_PERIOD_S, DETER_SIZE, STEPS_PER_TICK, make_standing_proprio

IDLE_TIMEOUT_S = 1.0
"""Requests or frames count as stopped after this long without one."""
REQUEST_AGE_S = (STEPS_PER_TICK - 1) * CONTROL_PERIOD_S
"""The age of a request's stamp when the controller sends it."""


class IdleClock:
    """Generates the requests of a robot standing in `pose_rad` [12], under `NO_SESSION`, which controllers ignore."""

    def __init__(self, pose_rad: Sequence[float], now_s: float) -> None:
        self._proprio = make_standing_proprio(pose_rad)
        self._last_request_s, self._last_frame_s = now_s, -math.inf
        self._last_latent: Latent | None = None

    def on_request(self, now_s: float) -> None:
        """Record the arrival of a controller's request."""
        self._last_request_s = now_s

    def on_frame(self, now_s: float) -> None:
        """Record the arrival of a depth image."""
        self._last_frame_s = now_s

    def on_latent(self, latent: Latent) -> None:
        """Store the response to a generated request, as the recurrent state for the next one."""
        self._last_latent = latent

    def make_request(self, now_s: float) -> StepRequest | None:
        """Return the next request, or None while a controller runs or no images arrive. Call this once per tick."""
        latent, self._last_latent = self._last_latent, None
        if now_s - self._last_request_s < IDLE_TIMEOUT_S or now_s - self._last_frame_s > IDLE_TIMEOUT_S:
            return None
        tick, deter = (latent.tick + 1, latent.deter) if latent else (0, np.zeros(DETER_SIZE, np.float32))
        actions = np.zeros((STEPS_PER_TICK, NUM_LEG_MOTORS), np.float32)
        return StepRequest(NO_SESSION, tick, now_s - REQUEST_AGE_S, latent is None, deter, self._proprio, actions)
