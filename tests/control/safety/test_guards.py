"""The response of each guard, just inside and just outside its threshold."""

import pytest

from cap_control.safety.motor_guards import MotorGuards
from cap_control.safety.responses import Response
from cap_core.messages import SafetyCondition
from cap_core.robot import g1
from cap_core.unitree import remote
from cap_core.unitree.remote import Remote
from cap_core.unitree.serialization import LowState
from rig import Rig

FORWARD = Remote(left_y=0.8)
KNEE, ELBOW, WRIST = 3, 18, 20


def set_motor(field, motor_index, value):
    """Return a fault that sets one element of a `LowState` array."""
    return lambda rig: getattr(rig.robot_state, field).put(motor_index, value)


def set_battery(percent):
    return lambda rig: setattr(rig, "battery_percent", percent)


def get_response(rig):
    if rig.is_damping():
        return "damp"
    return "stand" if rig.records[-1].stop_reason else "warn" if rig.report.diagnostics else "none"


def make_walking_rig(bundle, **options):
    rig = Rig(bundle, **options).start_walking()
    rig.remote = FORWARD
    rig.step(5)
    return rig


@pytest.mark.parametrize(
    ("inject_fault", "step_count", "expected_response", "expected_message"),
    [
        (set_motor("q_rad", KNEE, -0.38), 10, "none", ""),
        (set_motor("q_rad", KNEE, -0.40), 2, "none", ""),
        (set_motor("q_rad", KNEE, -0.40), 3, "damp", "left_knee is beyond its range (-0.40 rad)"),
        (set_motor("q_rad", ELBOW, 2.5), 3, "stand", "left_elbow is beyond"),
        (set_motor("dq_rad_s", KNEE, -24.9), 10, "none", ""),
        (set_motor("dq_rad_s", KNEE, -25.1), 1, "none", ""),
        (set_motor("dq_rad_s", KNEE, -25.1), 2, "damp", "left_knee is too fast"),
        (set_motor("tau_nm", KNEE, 124), 160, "none", ""),
        (set_motor("tau_nm", KNEE, 126), 48, "none", ""),
        (set_motor("tau_nm", KNEE, 126), 52, "stand", "torque limit (126 N·m)"),
        (set_motor("tau_nm", KNEE, 126), 152, "damp", "torque limit"),
        (set_motor("tau_nm", WRIST, 5), 60, "none", ""),
        (set_motor("fault_code", KNEE, 0x4000_0000), 30, "warn", "code 0x40000000: command timeout"),
        (set_motor("fault_code", KNEE, 0x4004_0000), 30, "warn", "communication checksum error, command timeout"),
        (set_motor("fault_code", KNEE, 0x4004_0001), 5, "stand", "0x40040001: overcurrent, communication"),
        (set_motor("fault_code", KNEE, 0x4004_0400), 3, "damp", "0x40040400: rotor encoder 1 error, communication"),
        (set_motor("fault_code", KNEE, 0x1), 4, "none", ""),
        (set_motor("fault_code", KNEE, 0x1), 5, "stand", "fault code 0x1: overcurrent"),
        (set_motor("fault_code", KNEE, 0x8000_0000), 3, "damp", "feedback (code 0x80000000: motor disconnected)"),
        (set_motor("fault_code", ELBOW, 0x1000), 10, "stand", "left_elbow has no position feedback"),
        (set_motor("casing_c", KNEE, 74), 30, "none", ""),
        (set_motor("casing_c", KNEE, 75), 30, "warn", "casing 75 °C"),
        (set_motor("casing_c", KNEE, 80), 30, "stand", "let it cool"),
        (set_motor("casing_c", KNEE, 85), 30, "damp", "is hot"),
        (set_motor("winding_c", KNEE, 99), 30, "none", ""),
        (set_motor("winding_c", KNEE, 100), 30, "warn", "winding 100 °C"),
        (set_motor("winding_c", KNEE, 110), 30, "stand", "is hot"),
        (set_motor("winding_c", KNEE, 120), 30, "damp", "is hot"),
        (set_motor("winding_c", ELBOW, 130), 30, "stand", "left_elbow is hot"),
        (set_battery(21), 2, "none", ""),
        (set_battery(20), 2, "warn", "battery is at 20%"),
        (set_battery(10), 2, "stand", "battery is at 10%"),
        (set_battery(None), 255, "warn", "charge is unknown"),
        (lambda rig: setattr(rig, "remote", None), 48, "none", ""),
        (lambda rig: setattr(rig, "remote", None), 52, "stand", "remote has no signal"),
        (lambda rig: rig.link.on_state(rig.now_s, bytes(2092)), 2, "warn", "corrupt"),
        (lambda rig: rig.link.monitor.arming_check.on_foreign_command(rig.now_s), 2, "warn", "writing rt/lowcmd"),
    ],
)
def test_guard_response(bundle, inject_fault, step_count, expected_response, expected_message):
    """Each case injects a fault into a walking robot, and runs `step_count` control steps of 20 ms."""
    rig = make_walking_rig(bundle)
    inject_fault(rig)
    rig.step(step_count)
    warnings = rig.drain_warnings()
    assert get_response(rig) == expected_response
    assert expected_message in " ".join(warnings) if expected_message else warnings == []
    assert rig.velocity_command[0] == pytest.approx(0.8 if rig.remote and expected_response in ("none", "warn") else 0)


def test_ignores_motor_absent_from_variant(bundle):
    rig = make_walking_rig(bundle, mode_machine=4)
    rig.robot_state.fault_code[13] = 0x8000_0000
    rig.step(30)
    assert get_response(rig) == "none"


def test_damps_after_three_foreign_commands(bundle):
    rig = make_walking_rig(bundle)
    for _ in range(3):
        assert not rig.is_damping()
        rig.link.monitor.arming_check.on_foreign_command(rig.now_s)
        rig.step()
    assert rig.is_damping()


def test_short_state_gap_only_warns(bundle):
    rig = make_walking_rig(bundle)
    for rig.state_enabled in (False, False, True):
        rig.step()
    assert get_response(rig) == "warn"
    assert "paused for over 40 ms" in rig.drain_warnings()[0]


@pytest.mark.parametrize(
    "inject_fault",
    [
        set_motor("winding_c", KNEE, 110),
        set_motor("fault_code", ELBOW, 2),
        set_motor("q_rad", KNEE, -1),
        set_battery(5),
    ],
)
def test_stand_or_damp_fault_prevents_arming(bundle, inject_fault):
    rig = Rig(bundle)
    inject_fault(rig)
    rig.arm()
    assert rig.drain_warnings()[-1].startswith("Not arming")
    assert not any(rig.commands)


@pytest.mark.parametrize("status", [0x4000_0000, 0x4_0000, 0x4004_0000])
def test_communication_warning_allows_arming_and_walking(bundle, status):
    rig = Rig(bundle)
    rig.robot_state.fault_code[:] = status
    rig.start_walking().remote = FORWARD
    rig.step(5)
    assert (get_response(rig), rig.velocity_command[0]) == ("warn", pytest.approx(0.8))


@pytest.mark.parametrize("bit_index", range(32))
def test_response_to_each_motor_status_bit(bit_index):
    guards, state = MotorGuards(), LowState()
    state.fault_code[KNEE] = 1 << bit_index
    for _ in range(30):
        diagnostics = guards.update(state, g1.get_variant(5), 0.02)
    expected = Response.WARN if bit_index in (18, 30) else Response.STAND
    expected = Response.DAMP if bit_index in (10, 11, 12, 31) else expected
    assert max(diagnostic.response for diagnostic in diagnostics) is expected


def test_resuming_needs_cleared_fault_and_centered_sticks(bundle):
    rig = make_walking_rig(bundle)

    def get_stop_state():
        return rig.records[-1].stop_reason, rig.records[-1].stop_condition_active, rig.velocity_command[0]

    rig.robot_state.winding_c[KNEE] = 115
    rig.step(30)
    rig.press(remote.WALK)
    rig.remote = FORWARD._replace(buttons=remote.BLIND_WALK)
    rig.step(5)
    assert get_stop_state() == (SafetyCondition.TEMPERATURE, True, 0)

    rig.robot_state.winding_c[KNEE] = 50
    rig.step(30)
    for rig.remote in (FORWARD, FORWARD._replace(buttons=remote.WALK), FORWARD):
        rig.step()
    assert get_stop_state() == (SafetyCondition.TEMPERATURE, False, 0)
    rig.press(remote.WALK)
    rig.remote = FORWARD
    rig.step()
    assert rig.velocity_command[0] == pytest.approx(0.8)
