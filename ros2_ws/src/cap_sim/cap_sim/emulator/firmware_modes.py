"""Emulates how the G1's firmware responds to chords on the remote, as Unitree's manual describes it."""

from __future__ import annotations

import enum

from cap_core.unitree import remote
from cap_core.unitree.remote import Button, Remote


class FirmwareMode(enum.Enum):
    """What the firmware does with the motors."""

    ZERO_TORQUE = enum.auto()
    """The factory controller's mode after boot."""
    DAMPING = enum.auto()
    STANDING = enum.auto()
    """The factory controller holds the robot up. Its balancing is not simulated."""
    DEBUG = enum.auto()
    """The factory controller is released, and the motors follow `rt/lowcmd`."""
    DEBUG_DAMPING = enum.auto()
    """Debug mode while L2+B is held."""
    DIAGNOSTIC_POSE = enum.auto()
    """Debug mode from L2+A until L2+B."""


class FirmwareStateMachine:
    """Tracks the firmware's mode. With `is_legacy`, the factory controller damps on L1+A and stands on L1+Up."""

    def __init__(self, is_legacy: bool = False) -> None:
        self.mode = FirmwareMode.ZERO_TORQUE
        self.damping_chord = remote.LEGACY_FACTORY_STOP if is_legacy else remote.FACTORY_STOP
        self._stand_chord = (Button.L1 if is_legacy else Button.L2) | Button.UP
        self._buttons, self._buttons_changed_s = 0, 0.0

    @property
    def is_released(self) -> bool:
        """Whether the firmware is in debug mode."""
        return self.mode in (FirmwareMode.DEBUG, FirmwareMode.DEBUG_DAMPING, FirmwareMode.DIAGNOSTIC_POSE)

    def update(self, time_s: float, remote_state: Remote) -> None:
        """Apply the chord that is held at `time_s`, if any."""
        if remote_state.buttons != self._buttons:
            self._buttons, self._buttons_changed_s = remote_state.buttons, time_s
        if self.is_released:
            if remote_state.is_held(remote.FACTORY_STOP):
                self.mode = FirmwareMode.DEBUG_DAMPING
            elif remote_state.is_held(remote.FACTORY_DIAGNOSTIC_POSE):
                self.mode = FirmwareMode.DIAGNOSTIC_POSE
            elif self.mode is FirmwareMode.DEBUG_DAMPING:
                self.mode = FirmwareMode.DEBUG
        elif self.mode is FirmwareMode.STANDING:
            if remote_state.is_held(self.damping_chord) and time_s - self._buttons_changed_s >= remote.CHORD_HOLD_S:
                self.mode = FirmwareMode.DAMPING
        elif remote_state.is_held(self.damping_chord):
            self.mode = FirmwareMode.DAMPING
        elif remote_state.is_held(remote.FACTORY_RELEASE):
            self.mode = FirmwareMode.DEBUG
        elif remote_state.is_held(self._stand_chord) and self.mode is FirmwareMode.DAMPING:
            self.mode = FirmwareMode.STANDING
