import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cap_control.motor_link.link import MotorLink, clamp_targets
from cap_control.motor_link.protocol import JointTargets
from cap_core.messages import ControllerState
from cap_core.robot import g1
from cap_core.unitree import remote
from cap_core.unitree.remote import Button, Remote
from cap_core.unitree.serialization import LowCmd
from rig import Rig


@pytest.mark.parametrize(
    ("mode_machine", "absent_motors"), [(4, [13, 14, 20, 21, 27, 28]), (5, []), (6, [13, 14]), (15, [])]
)
def test_command_matches_robot_variant(bundle, mode_machine, absent_motors):
    command = Rig(bundle, mode_machine).start_walking().commands[-1]
    assert (command.mode_machine, command.fields["mode_pr"]) == (mode_machine, 0)
    assert np.flatnonzero(command.motor_mode != 1).tolist() == np.flatnonzero(command.kp == 0).tolist() == absent_motors
    assert not command.fields["motors"]["mode"][29:].any()


@pytest.mark.parametrize(
    ("inject_fault", "cause"),
    [
        (lambda rig: setattr(rig, "factory_mode", (0, "ai")), "factory controller ('ai') is running"),
        (lambda rig: setattr(rig, "factory_mode", (7007, "")), "code 7007"),
        (lambda rig: setattr(rig, "factory_mode", None), "has not responded"),
        (lambda rig: setattr(rig.robot_state, "mode_machine", 77), "mode_machine 77"),
        (lambda rig: rig.link.monitor.arming_check.on_foreign_command(1.0), "another program"),
        (lambda rig: setattr(rig, "controller_enabled", False), "controller sends no valid targets"),
        (lambda rig: np.copyto(rig.robot_state.quat_wxyz, (0.7071, 0.7071, 0, 0)), "not upright"),
    ],
)
def test_refuses_to_arm_and_logs_one_cause(bundle, inject_fault, cause):
    rig = Rig(bundle)
    inject_fault(rig)
    rig.arm()
    (warning,) = rig.drain_warnings()
    assert cause in warning
    assert not any(rig.commands)


def test_monitors_lowcmd_before_arming(bundle):
    rig = Rig(bundle)
    rig.press(remote.ARM)
    assert "monitored rt/lowcmd for less than 1 s" in rig.drain_warnings()[0]
    assert not any(rig.commands)


def test_button_held_at_startup_does_not_arm(bundle):
    rig = Rig(bundle)
    rig.remote = Remote(remote.ARM)
    rig.step(100)
    assert not any(rig.commands)


def stall_link(rig):
    rig.now_s += 0.2
    rig.link.on_targets(rig.controller.tick(rig.now_s, rig.report).targets)
    rig.controller_enabled = False


@pytest.mark.parametrize(
    ("inject_fault", "step_count", "cause"),
    [
        (lambda rig: setattr(rig, "remote", Remote(remote.STOP | remote.WALK)), 1, "requested on the remote"),
        (lambda rig: setattr(rig, "remote", Remote(remote.FACTORY_STOP)), 1, "requested on the remote"),
        (lambda rig: setattr(rig, "remote", Remote(Button.L1 | Button.A | Button.R1)), 1, "requested on the remote"),
        (lambda rig: setattr(rig, "remote", Remote(Button.L2 | Button.Y)), 1, "requested on the remote"),
        (lambda rig: setattr(rig, "state_enabled", False), 5, "state timed out"),
        (lambda rig: setattr(rig, "controller_enabled", False), 5, "controller timed out"),
        (stall_link, 1, "too late"),
        (lambda rig: rig.robot_state.quat_wxyz.fill(0), 5, "corrupt"),
        (lambda rig: rig.controller.request_damping(), 1, "requested over ROS"),
        (lambda rig: setattr(rig, "action_override", np.nan), 1, "targets are not finite"),
        (lambda rig: rig.robot_state.dq_rad_s.fill(np.inf), 1, "state is not finite"),
        (lambda rig: np.copyto(rig.robot_state.quat_wxyz, (0.85, 0, 0.527, 0)), 1, "tilted"),
        (lambda rig: setattr(rig.robot_state, "mode_machine", 4), 1, "mode_machine changed"),
    ],
)
def test_fault_damps_until_armed_again(bundle, inject_fault, step_count, cause):
    rig = Rig(bundle).start_walking()
    healthy_state = rig.robot_state.get_snapshot()
    inject_fault(rig)
    rig.step(step_count)
    assert rig.is_damping()
    assert cause in " ".join(rig.drain_warnings())

    rig.robot_state.restore_snapshot(healthy_state)
    rig.state_enabled, rig.controller_enabled, rig.action_override = True, True, None
    rig.press(remote.STAND_UP)
    rig.press(remote.WALK)
    assert rig.is_damping()
    rig.arm()
    assert (rig.link.is_armed, rig.state, rig.is_damping()) == (True, ControllerState.DAMPING, True)
    rig.press(remote.STAND_UP)
    assert not rig.is_damping()


def test_diagnostic_pose_chord_damps_and_prevents_arming_until_damping_chord(bundle):
    rig = Rig(bundle).start_walking()
    rig.press(Button.L2 | Button.A)
    assert rig.is_damping()
    rig.press(remote.STOP)
    rig.press(remote.ARM)
    damping_warning, arming_warning = rig.drain_warnings()
    assert damping_warning.startswith("Damping: L2+A")
    assert arming_warning.startswith("Not arming: L2+A")
    rig.press(Button.L2 | Button.B)
    rig.press(remote.ARM)
    assert rig.link.is_armed


def test_diagnostic_pose_chord_prevents_first_arming(bundle):
    rig = Rig(bundle)
    rig.press(Button.L2 | Button.A)
    assert not any(rig.arm().commands)


@pytest.mark.parametrize(("factory_mode", "expected_count"), [("ai", 1), ("", 0)])
def test_select_under_factory_controller_logs_damping_chords(bundle, factory_mode, expected_count):
    rig = Rig(bundle)
    rig.factory_mode = (0, factory_mode)
    rig.press(remote.STOP)
    expected = "Select does not stop the factory controller. To damp it, hold L2+B (L1+A on older firmware) for 2 s."
    assert rig.drain_warnings() == expected_count * [expected]
    assert not any(rig.commands)


def test_ignores_targets_with_previous_arming_id(bundle):
    rig = Rig(bundle).start_walking()
    rig.press(remote.STOP)
    rig.controller_enabled = False
    rig.link.on_targets(JointTargets(rig.now_s, 1, np.ones((3, 29), np.float32)))
    rig.press(remote.ARM)
    assert rig.link.is_armed
    assert rig.is_damping()


def test_fallback_link_damps_immediately_and_never_arms(bundle):
    rig, command = Rig(bundle), LowCmd()
    rig.link = MotorLink(dataclasses.replace(rig.controller.link_config, fallback_mode_machine=5), 0.0)
    command.decode(rig.link.compute_command(0.0))
    assert (command.mode_machine, command.kp.max(), command.kd.min()) == (5, 0, 8)
    rig.stand_up()
    assert rig.is_damping()
    assert "can only damp" in rig.drain_warnings()[0]


def test_clamp_targets_known_values():
    pd_targets, q_rad, dq_rad_s = np.zeros((3, 29), np.float32), np.zeros(29, np.float32), np.zeros(29, np.float32)
    pd_targets[:, 0], dq_rad_s[0] = (5, 100, 2), 6  # 500 − 12 N·m is limited to 88, so the kp term may be 100.
    pd_targets[:, 4] = (0.9, 40, 2)  # The target is out of range but the joint is not, so 36 N·m is allowed.
    pd_targets[:, 5], q_rad[5] = (0.9, 40, 2), 0.27  # The joint is at its hard stop.
    target_rad = clamp_targets(pd_targets, q_rad, dq_rad_s, g1.get_variant(5).torque_nm)
    assert target_rad[[0, 4, 5]] == pytest.approx([1.0, 0.9, 0.2618])


@given(arrays("f4", (3, 29), elements=st.floats(-1, 1, width=32)), st.sampled_from([1, 10, 1e3, 1e9, 1e30]))
def test_clamped_targets_respect_torque_limit(bundle, values, scale):
    _, kp, kd = bundle.manifest.control.get_pose_and_gains()
    q_rad, dq_rad_s, max_torque_nm = values[0], 20 * values[1], g1.get_variant(5).torque_nm
    target_rad = clamp_targets(np.array([scale * values[2], kp, kd], np.float32), q_rad, dq_rad_s, max_torque_nm)
    assert (np.abs(kp * (target_rad - q_rad) - kd * dq_rad_s) <= max_torque_nm + 0.01).all()
