"""The emulated firmware's response to the remote, and the scripted operator's use of it."""

from unittest import mock

import pytest

from cap_core.unitree.remote import Button, Remote
from cap_sim.emulator.firmware import Firmware
from cap_sim.emulator.firmware_modes import FirmwareMode
from cap_sim.emulator.operator import ScriptedOperator

L2_B, L1_A, L2_R2 = Button.L2 | Button.B, Button.L1 | Button.A, Button.L2 | Button.R2


def make_standing_firmware(is_legacy):
    firmware = Firmware(5, is_legacy)
    for buttons in (L1_A, Button.L1 | Button.UP) if is_legacy else (L2_B, Button.L2 | Button.UP):
        firmware.encode_state(0.0, Remote(buttons))
    assert firmware.state_machine.mode is FirmwareMode.STANDING
    return firmware


@pytest.mark.parametrize(
    ("is_legacy", "buttons", "duration_s", "expected_mode"),
    [
        (False, L2_B, 1.9, FirmwareMode.STANDING),
        (False, L2_B, 2.0, FirmwareMode.DAMPING),
        (False, L1_A, 5.0, FirmwareMode.STANDING),
        (True, L1_A, 2.0, FirmwareMode.DAMPING),
        (True, L2_B, 5.0, FirmwareMode.STANDING),
        (False, Button.SELECT, 5.0, FirmwareMode.STANDING),
        (False, L2_R2, 5.0, FirmwareMode.STANDING),
    ],
)
def test_only_held_damping_chord_stops_standing_robot(is_legacy, buttons, duration_s, expected_mode):
    firmware = make_standing_firmware(is_legacy)
    for time_s in (1.0, 1.0 + duration_s):
        firmware.encode_state(time_s, Remote(buttons))
    assert (firmware.state_machine.mode, firmware.check_mode()) == (expected_mode, "ai")


def test_remote_dropout_restarts_hold_timer():
    firmware = make_standing_firmware(is_legacy=False)
    for time_s, remote_state in ((1.0, Remote(L2_B)), (2.0, None), (2.5, Remote(L2_B)), (4.0, Remote(L2_B))):
        firmware.encode_state(time_s, remote_state)
    assert firmware.state_machine.mode is FirmwareMode.STANDING


@pytest.mark.parametrize(("is_legacy", "damping_chord"), [(False, L2_B), (True, L1_A)])
def test_operator_damps_standing_robot_before_release(bundle, is_legacy, damping_chord):
    firmware = make_standing_firmware(is_legacy)
    operator = ScriptedOperator(firmware, mock.Mock(), "course", bundle.manifest.commands, 0.5)
    button_history = []
    for step_index in range(150):
        remote_state = operator.update(0.02 * step_index)
        firmware.encode_state(0.02 * step_index, remote_state)
        button_history.append(remote_state.buttons)
    assert list(dict.fromkeys(filter(None, button_history))) == [damping_chord, L2_R2]
    assert firmware.check_mode() == ""
