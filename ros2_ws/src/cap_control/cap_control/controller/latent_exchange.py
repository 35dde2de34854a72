"""The controller's side of the world model protocol. It sets the timing and owns the recurrent state."""

from __future__ import annotations

import numpy as np

from cap_core.messages import FrameUse, Latent, StepRequest
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import DETER_SIZE, OUTAGE_TICKS, PROPRIO_SIZE, STEPS_PER_TICK
from cap_core.utils.log_events import LogEventQueue


class LatentExchange:
    """Requests the next recurrent state after the last action of each tick, and stores the response (Eq. 4).

    It sends requests in every controller state. While the policy is not running it requests the initial recurrent
    state, so that this is available for the first action.
    """

    def __init__(self, session: int, bundle_tag: int, log_events: LogEventQueue) -> None:
        self.step = 0
        """The index of the current control step."""
        self.deter = np.zeros(DETER_SIZE, np.float32)
        """The latest deterministic recurrent state [512]."""
        self.deter_tick = -OUTAGE_TICKS
        """The tick that `deter` was computed for."""
        self._session = session
        self._bundle_tag = bundle_tag
        self._log_events = log_events
        self._frame_use = FrameUse.OUTAGE
        self._pending_request: StepRequest | None = None
        self._deter_is_initial = False
        self._stamp_s = 0.0
        self._proprio = np.zeros(PROPRIO_SIZE, np.float32)
        self._actions = np.zeros((STEPS_PER_TICK, NUM_LEG_MOTORS), np.float32)

    @property
    def deter_valid(self) -> bool:
        """False once the world model has missed `OUTAGE_TICKS` ticks."""
        return self.step // STEPS_PER_TICK - self.deter_tick < OUTAGE_TICKS

    @property
    def is_ready_to_start(self) -> bool:
        """Whether this step begins a tick and `deter` is the initial state, as at the start of a training episode."""
        return self.step % STEPS_PER_TICK == 0 and self._deter_is_initial and self.deter_valid

    def check_perception(self) -> str | None:
        """Return None if the world model responds and receives images, and otherwise the cause and the remedy."""
        if not self.deter_valid:
            return "the world model does not respond. Check the node world_model."
        if self._frame_use is FrameUse.OUTAGE:
            return "the world model receives no new depth images. Check the camera, its cover and `depth_topic`."
        return None

    def on_latent(self, latent: Latent) -> bool:
        """Store `latent` if it is a valid response to the pending request. Returns True if it was stored."""
        request = self._pending_request
        if request is None or (latent.session, latent.tick) != (request.session, request.tick):
            return False
        if latent.bundle_tag != self._bundle_tag:
            self._log_events.set_fault(
                "The world model and the controller use different bundles. Set `bundle` on both."
            )
        elif latent.deter.shape != self.deter.shape or not np.isfinite(latent.deter).all():
            self._log_events.set_fault("The world model's latent is not 512 finite numbers. Check the bundle.")
        else:
            self.deter, self.deter_tick, self._frame_use = latent.deter, latent.tick, latent.frame_use
            self._deter_is_initial, self._pending_request = request.reset, None
        return self._pending_request is None

    def finish_step(self, stamp_s: float, proprio: np.ndarray, action: np.ndarray, walking: bool) -> StepRequest | None:
        """Record a control step, and advance `step`.

        Args:
            stamp_s: When `proprio` was measured.
            proprio: The proprioceptive observation [45].
            action: The policy's unscaled action [12].
            walking: Whether the policy ran in this step. If not, the request resets the recurrent state.

        Returns:
            The request for the world model after the last step of a tick, and otherwise None.
        """
        phase = self.step % STEPS_PER_TICK
        if phase == 0:
            self._stamp_s, self._proprio = stamp_s, proprio
        self._actions[phase] = action
        reset = not (walking and self.deter_valid)  # After an outage, the old state describes terrain already passed.
        self.step += 1
        if phase < STEPS_PER_TICK - 1:
            return None
        tick = self.step // STEPS_PER_TICK
        self._pending_request = StepRequest(
            self._session, tick, self._stamp_s, reset, self.deter, self._proprio, self._actions.copy()
        )
        return self._pending_request
