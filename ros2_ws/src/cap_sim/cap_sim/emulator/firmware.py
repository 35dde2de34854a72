"""Emulates the G1's command validation and factory controller state, without physics."""

from __future__ import annotations

from collections import Counter

import numpy as np

from cap_core.robot import g1
from cap_core.unitree.remote import Remote
from cap_core.unitree.serialization import MODE_PITCH_ROLL, MOTOR_ENABLED, DecodeError, LowCmd, LowState
from cap_core.utils.log_events import LogEventQueue
from cap_sim.emulator.firmware_modes import FirmwareMode, FirmwareStateMachine

FACTORY_MODE = "ai"
_OVERRIDE_GAINS = {FirmwareMode.DEBUG_DAMPING: (0.0, 8.0), FirmwareMode.DIAGNOSTIC_POSE: (60.0, 2.0)}
"""The (kp, kd) of the modes that override `rt/lowcmd`, with targets of 0 rad. These stand in for Unitree's values."""


class Firmware:
    """Rejects the commands that the G1 rejects. The G1 does so silently; this class counts and logs each rejection.

    Args:
        mode_machine: The robot's variant.
        is_legacy: Emulate the older firmware, whose factory controller damps on L1+A.
    """

    def __init__(self, mode_machine: int, is_legacy: bool = False) -> None:
        self.log_events = LogEventQueue()
        self.variant = g1.get_variant(mode_machine)
        self.state = LowState()
        self.state.mode_machine = mode_machine
        self.state.motor_mode[self.variant.present] = MOTOR_ENABLED
        self.state.casing_c[self.variant.present] = self.state.winding_c[self.variant.present] = 35
        self.battery_percent = 90
        self.command = LowCmd()
        """The last accepted command, or the firmware's own. It stays active."""
        self.accepted_count = 0
        self.rejection_counts: Counter[str] = Counter()
        self.state_machine = FirmwareStateMachine(is_legacy)
        self.mode_check_count = 0
        self._factory_mode_name = FACTORY_MODE
        self._incoming_command = LowCmd()

    @property
    def factory_mode(self) -> str:
        """Name of the running factory controller, or "" once it is released."""
        return "" if self.state_machine.is_released else self._factory_mode_name

    @factory_mode.setter
    def factory_mode(self, name: str) -> None:
        self._factory_mode_name = name
        self.state_machine.mode = FirmwareMode.ZERO_TORQUE if name else FirmwareMode.DEBUG

    @property
    def overrides_commands(self) -> bool:
        """Whether a chord in debug mode has replaced `command` with the firmware's own."""
        return self.state_machine.mode in _OVERRIDE_GAINS

    def check_mode(self) -> str:
        """Handle the motion switcher's CheckMode request."""
        self.mode_check_count += 1
        return self.factory_mode

    def on_command(self, payload: bytes) -> bool:
        """Handle a serialized `rt/lowcmd` message, and return whether it was accepted."""
        rejection_reason = self._decode_and_validate(payload)
        if rejection_reason:
            self.rejection_counts[rejection_reason] += 1
            self.log_events.set_fault(f"Ignoring commands: {rejection_reason}.")
            return False
        self.command, self._incoming_command = self._incoming_command, self.command
        self.accepted_count += 1
        return True

    def encode_state(self, time_s: float, remote_state: Remote | None) -> bytes:
        """Serialize `state` as an `rt/lowstate` message. `remote_state` is None if the remote is disconnected."""
        self.state_machine.update(time_s, remote_state or Remote())
        if self.overrides_commands:
            command = LowCmd()
            command.motor_mode[self.variant.present] = MOTOR_ENABLED
            command.kp[:], command.kd[:] = _OVERRIDE_GAINS[self.state_machine.mode]
            self.command = command
        self.state.tick_ms[...] = round(time_s * 1000) % 2**32
        self.state.remote[:] = remote_state.encode() if remote_state else 0
        return self.state.encode()

    def _decode_and_validate(self, payload: bytes) -> str | None:
        """Decode `payload` into `_incoming_command`, and return the reason to reject it, if any."""
        command = self._incoming_command
        try:
            command.decode(payload)
        except DecodeError as error:
            return str(error)
        if command.mode_machine != self.variant.mode_machine:
            return "wrong mode_machine"
        if command.fields["mode_pr"] != MODE_PITCH_ROLL:
            return "wrong mode_pr"
        if not np.isfinite(command.q_rad + command.dq_rad_s + command.tau_nm + command.kp + command.kd).all():
            return "values that are not finite"
        if self.overrides_commands:
            return "a chord on the remote overrides them"
        return "the factory controller is running" if self.factory_mode else None
