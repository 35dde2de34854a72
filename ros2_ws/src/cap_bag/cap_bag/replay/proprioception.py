"""Synthesis of control records for a bag without `/cap/control`: from Unitree's `/lowstate`, or of a standing robot."""

from __future__ import annotations

import numpy as np

from cap_control.controller.command_source import CommandSource
from cap_core.bundle.manifest import Manifest
from cap_core.messages import ControllerState, ControlRecord, SafetyCondition
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import DETER_SIZE, NUM_EXPERTS, STEPS_PER_TICK, build_proprio, make_standing_proprio
from cap_core.unitree.remote import Remote
from cap_core.unitree.serialization import DecodeError, LowState
from cap_core.utils.log_events import LogEventQueue

_ZERO_ACTION = np.zeros(NUM_LEG_MOTORS, np.float32)
_ZERO_GATE = np.zeros(NUM_EXPERTS, np.float32)
_ZERO_DETER = np.zeros(DETER_SIZE, np.float32)


class RecordSynthesizer:
    """Builds control records from `LowState` messages. Before the first valid one, the robot stands still.

    The joint targets are those at which the bundle's PD gains produce the measured torques, whichever controller
    actually ran. The velocity command comes from the remote's sticks.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._target_rad, self._kp, self._kd = manifest.control.get_pose_and_gains()
        self._command_source = CommandSource(manifest.commands, manifest.control.heading_gain, 0.0, LogEventQueue())
        self._state = LowState()
        self._proprio = make_standing_proprio(manifest.control.default_pose)

    def on_state(self, payload: bytes) -> bool:
        """Apply a serialized `LowState`, and return whether it was valid."""
        state = self._state
        try:
            state.decode(payload, check_crc=False)  # Unitree's simulator does not set the CRC.
        except DecodeError:
            return False
        proprio = build_proprio(state, self._command_source.read_sticks(Remote.decode(state.remote)), _ZERO_ACTION)
        target_rad = state.q_rad + (state.tau_nm + self._kd * state.dq_rad_s) / self._kp
        is_valid = np.isfinite(proprio.sum() + target_rad.sum()) and abs(state.quat_wxyz @ state.quat_wxyz - 1) < 0.1
        if is_valid:
            self._proprio, self._target_rad = proprio, target_rad
        return bool(is_valid)

    def make_record(self, step: int, time_s: float) -> ControlRecord:
        """Return a record of the current state. Its `target_rad` is the one in effect, which the previous step set."""
        return ControlRecord(
            stamp_s=time_s,
            step=step,
            state=ControllerState.WALKING,
            latent_tick=step // STEPS_PER_TICK,
            deter_valid=True,
            stop_reason=SafetyCondition.NONE,
            stop_condition_active=False,
            proprio=self._proprio,
            action=_ZERO_ACTION,
            gate=_ZERO_GATE,
            target_rad=self._target_rad,
            deter=_ZERO_DETER,
        )
