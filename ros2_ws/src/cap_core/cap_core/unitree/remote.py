"""The 40-byte encoding of Unitree's wireless remote in `LowState`, CAP's button bindings, and the firmware's chords.

The firmware reads the remote too, even after the factory controller is released. Its chords have two buttons, so each
of CAP's bindings is a single button.
"""

from __future__ import annotations

import enum
import struct
from typing import NamedTuple

import numpy as np

_LAYOUT = struct.Struct("<2xHfff4xf16x")
_HEADER = b"\x55\x51"
"""It differs between remotes, so it is never checked. All 40 bytes are zero while the remote is out of range."""


class Button(enum.IntEnum):
    """Bits of the button word."""

    R1, L1, START, SELECT, R2, L2, F1, F2, A, B, X, Y, UP, RIGHT, DOWN, LEFT = (1 << bit for bit in range(16))


ARM = Button.START
STAND_UP = Button.UP
WALK = Button.A
HAND_OVER = Button.Y
BLIND_WALK = Button.R1
STOP = Button.SELECT

FACTORY_STOP = Button.L2 | Button.B
LEGACY_FACTORY_STOP = Button.L1 | Button.A
"""The damping chord of older firmware."""
FACTORY_ZERO_TORQUE = Button.L2 | Button.Y
FACTORY_RELEASE = Button.L2 | Button.R2
"""Enters debug mode, from damping or zero torque only."""
FACTORY_DIAGNOSTIC_POSE = Button.L2 | Button.A
"""In debug mode, the firmware moves the joints to a fixed pose, and holds it until `FACTORY_STOP`."""
CHORD_HOLD_S = 2.0
"""How long a chord must be held while the factory controller stands."""
FACTORY_STOP_INSTRUCTION = f"hold L2+B (L1+A on older firmware) for {CHORD_HOLD_S:g} s"

_STOP_CHORDS = (STOP, FACTORY_STOP, LEGACY_FACTORY_STOP, FACTORY_ZERO_TORQUE)


class Remote(NamedTuple):
    """The bit mask of held buttons, and the stick positions in [−1, 1], positive to the right and forward."""

    buttons: int = 0
    left_x: float = 0.0
    right_x: float = 0.0
    right_y: float = 0.0
    left_y: float = 0.0

    @classmethod
    def decode(cls, wireless_remote: np.ndarray) -> Remote:
        """Decode `LowState.remote`, uint8 [40]."""
        return cls(*_LAYOUT.unpack(wireless_remote.data))

    def encode(self) -> np.ndarray:
        """Encode the state for `LowState.remote`, as uint8 [40]."""
        return np.frombuffer(_HEADER + _LAYOUT.pack(*self)[len(_HEADER) :], np.uint8)

    def is_held(self, chord: int) -> bool:
        """Return whether every button of `chord` is held, regardless of other held buttons."""
        return self.buttons & chord == chord

    @property
    def stop_requested(self) -> bool:
        """Whether the operator requests damping, regardless of other held buttons."""
        return any(map(self.is_held, _STOP_CHORDS))


class PressDetector:
    """Detects button presses that follow a state with all buttons released.

    This ignores a button held since before the launch, and the second button of a factory combination such as L2+A.
    """

    def __init__(self) -> None:
        self._all_released = False

    def update(self, buttons: int) -> int:
        """Return the buttons that were just pressed, or 0."""
        pressed = buttons if self._all_released else 0
        self._all_released = buttons == 0
        return pressed
