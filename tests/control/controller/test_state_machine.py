import numpy as np
import pytest

from cap_control.controller.command_source import Velocity
from cap_control.controller.trajectories import smoothstep
from cap_core.messages import ControllerState
from cap_core.unitree import remote
from cap_core.unitree.remote import Remote
from rig import Rig


def test_states_advance_in_order(bundle):
    rig = Rig(bundle).start_walking()
    assert list(dict.fromkeys(record.state for record in rig.records)) == list(ControllerState)
    for command, record in zip(rig.commands, rig.records):
        assert (command is None) == (record.state is ControllerState.SILENT)
    assert rig.drain_warnings() == []


def test_stand_up_starts_at_measured_pose_and_limits_speed(bundle):
    rig = Rig(bundle)
    rig.robot_state.q_rad[3], rig.robot_state.q_rad[15] = 2.4, -2.8
    start_rad = rig.robot_state.q_rad.copy()
    rig.stand_up().step(150)
    targets_rad = np.array([command.q_rad for command in rig.commands if command and command.kp.any()])
    np.testing.assert_allclose(targets_rad[0], start_rad, atol=1e-6)
    np.testing.assert_allclose(targets_rad[-1], bundle.manifest.control.get_pose_and_gains()[0], atol=1e-6)
    assert np.abs(np.diff(targets_rad, axis=0)).max() / 0.02 <= 1.001


def test_policy_blends_in_and_upper_body_holds_pose(bundle):
    control = bundle.manifest.control
    records = [record for record in Rig(bundle).start_walking().records if record.state is ControllerState.WALKING]
    for step, blend_weight in ((0, 0.028), (4, 0.5), (9, 1.0), (12, 1.0)):
        legs_rad = control.default_pose + blend_weight * 0.25 * records[step].action
        np.testing.assert_allclose(records[step].target_rad, [*legs_rad, *control.hold_pose], atol=1e-6)
    assert [smoothstep(fraction) for fraction in (-1, 0.25, 2)] == [0, 0.15625, 1]


@pytest.mark.parametrize(
    ("flag", "cause"), [("camera_enabled", "no new depth"), ("world_model_enabled", "does not respond")]
)
def test_refuses_to_stand_up_without_perception(bundle, flag, cause):
    rig = Rig(bundle)
    setattr(rig, flag, False)
    rig.stand_up()
    assert rig.is_damping()
    (warning,) = rig.drain_warnings()
    assert cause in warning


def block_knee(rig):
    rig.joints_track_targets, rig.robot_state.q_rad[3] = False, 1.5


@pytest.mark.parametrize(
    ("inject_fault", "cause"),
    [
        (lambda rig: setattr(rig, "action_override", 12), "first target is 3.0 rad from"),
        (block_knee, "left_knee"),
        (lambda rig: setattr(rig, "remote", Remote(left_y=1.0)), "stick"),
        (lambda rig: np.copyto(rig.robot_state.quat_wxyz, (0.98, 0.199, 0, 0)), "tilted by more than 0.3 rad"),
        (lambda rig: setattr(rig, "camera_enabled", False), "no new depth"),
    ],
)
def test_refuses_to_walk_and_logs_cause(bundle, inject_fault, cause):
    rig = Rig(bundle).stand_up()
    inject_fault(rig)
    rig.step(25)
    rig.remote = rig.remote._replace(buttons=remote.WALK)
    rig.step(25)
    assert rig.state is ControllerState.STANDING_UP
    assert any(cause in warning for warning in rig.drain_warnings())


def test_refuses_to_walk_during_stand_up(bundle):
    rig = Rig(bundle).arm()
    rig.press(remote.STAND_UP)
    rig.press(remote.WALK)
    rig.step(150)
    assert rig.state is ControllerState.STANDING_UP


def test_forced_stand_disables_cmd_vel(bundle):
    rig = Rig(bundle).start_walking()

    def step_with_cmd_vel():
        rig.controller.command_source.on_cmd_vel(rig.now_s, Velocity(0.5))
        rig.step()
        return rig.velocity_command[0]

    rig.press(remote.HAND_OVER)
    assert step_with_cmd_vel() == 0.5
    assert "stands" in rig.controller.request_stop(rig.now_s)
    assert step_with_cmd_vel() == 0
    for button, expected_m_s in ((remote.HAND_OVER, 0), (remote.WALK, 0), (remote.HAND_OVER, 0.5)):
        rig.press(button)
        assert step_with_cmd_vel() == expected_m_s


def test_stop_request_pauses_stand_up(bundle):
    rig = Rig(bundle).arm()
    rig.press(remote.STAND_UP)
    rig.step(50)
    assert "holds" in rig.controller.request_stop(rig.now_s)
    rig.step(100)
    rig.press(remote.WALK)
    rig.step(20)
    assert rig.state is ControllerState.STANDING_UP
    assert np.ptp([command.q_rad for command in rig.commands[-120:]], axis=0).max() == 0
    rig.press(remote.STAND_UP)
    rig.step(110)
    np.testing.assert_allclose(rig.commands[-1].q_rad, bundle.manifest.control.get_pose_and_gains()[0], atol=1e-6)


def test_damping_request_has_no_effect_while_silent(bundle):
    rig = Rig(bundle)
    rig.controller.request_damping()
    rig.step(5)
    assert not any(rig.commands)
    assert rig.arm().link.is_armed


def test_dry_run_runs_policy_and_never_arms(bundle):
    rig = Rig(bundle, dry_run=True)
    rig.factory_mode, rig.remote = (0, "ai"), Remote(left_y=0.8)
    rig.step(60)
    assert rig.velocity_command[0] == pytest.approx(0.8)
    assert rig.records[-1].action.any()
    assert not rig.requests[-1].reset
    rig.factory_mode = (0, "")
    rig.stand_up().press(remote.WALK)
    assert not any(rig.commands)
    assert {record.state for record in rig.records} == {ControllerState.SILENT}
