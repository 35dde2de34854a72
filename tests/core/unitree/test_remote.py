import struct

import numpy as np

from cap_core.unitree import remote
from cap_core.unitree.remote import Button, PressDetector, Remote


def test_decodes_unitree_byte_layout():
    raw = bytearray(40)
    raw[0:4] = b"\x55\x51\x24\x01"
    for offset, value in ((4, 0.25), (8, -0.5), (12, 0.75), (20, 1.0)):
        struct.pack_into("<f", raw, offset, value)
    expected = Remote(Button.START | Button.L2 | Button.A, left_x=0.25, right_x=-0.5, right_y=0.75, left_y=1.0)
    assert Remote.decode(np.frombuffer(raw, np.uint8)) == expected


def test_bindings_are_distinct_single_buttons_because_firmware_chords_have_two():
    bindings = {remote.ARM, remote.STAND_UP, remote.WALK, remote.HAND_OVER, remote.BLIND_WALK, remote.STOP}
    assert len(bindings & set(Button) - {Button.L1, Button.L2, Button.R2}) == 6


def test_press_requires_all_buttons_released_first():
    detector = PressDetector()
    held = [Button.START, 0, Button.L2, Button.L2 | Button.A, Button.A, 0, Button.A, Button.A]
    assert [detector.update(buttons) for buttons in held] == [0, 0, Button.L2, 0, 0, 0, Button.A, 0]
