"""The preflight checks of the robot and the camera. tests/live runs `cap doctor` itself."""

import numpy as np
import pytest

from cap_bringup.preflight.camera import DepthSequence, check_camera
from cap_bringup.preflight.robot import check_robot
from cap_core.camera.intrinsics import NETWORK_CAMERA, Intrinsics
from cap_core.diagnostics import Level
from cap_core.robot import g1
from cap_core.unitree.serialization import LowState
from cap_perception.camera.holders import Holder
from rig import Rig, render_floor_depth

STANDING_HEIGHT_M = 1.252


def assert_single_problem(statuses, check_name, level, expected_message):
    (problem,) = (status for status in statuses if status.level is not Level.OK)
    assert (problem.name, problem.level.name) == (check_name, level)
    assert expected_message in problem.message


def run_robot_checks(bundle, inject=lambda rig: None, state_rate_hz=500, is_link_running=False):
    rig = Rig(bundle)
    rig.step()
    inject(rig)
    rig.step(40 if rig.remote else 60)
    return check_robot(rig.link.monitor, rig.report.diagnostics, state_rate_hz, rig.now_s, is_link_running)


def send_foreign_command(rig):
    rig.link.monitor.arming_check.on_foreign_command(rig.now_s)


def send_corrupt_states(rig):
    for _ in range(20):
        rig.link.on_state(rig.now_s, bytes(2092))


def test_healthy_robot_passes(bundle):
    assert {status.level for status in run_robot_checks(bundle)} == {Level.OK}


@pytest.mark.parametrize(
    ("options", "check_name", "level", "expected_message"),
    [
        ({"state_rate_hz": 20}, "state", "ERROR", "Check the cable"),
        ({"inject": send_corrupt_states}, "state", "ERROR", "20 with a bad CRC"),
        ({"inject": lambda rig: setattr(rig.robot_state, "mode_machine", 9)}, "variant", "ERROR", "Use a bundle"),
        ({"inject": lambda rig: setattr(rig, "factory_mode", (0, "ai"))}, "factory controller", "ERROR", "L2+R2"),
        ({"inject": lambda rig: setattr(rig, "factory_mode", (7007, ""))}, "factory controller", "ERROR", "code 7007"),
        ({"inject": send_foreign_command}, "other writers", "ERROR", "Stop it"),
        ({"inject": send_foreign_command, "is_link_running": True}, "other writers", "WARN", "Stop the launch"),
        ({"inject": lambda rig: setattr(rig, "remote", None)}, "remote", "ERROR", "Switch it on"),
        (
            {"inject": lambda rig: rig.robot_state.fault_code.put(9, 0x200)},
            "motors",
            "ERROR",
            "right_knee has the fault",
        ),
        ({"inject": lambda rig: rig.robot_state.casing_c.put(3, 76)}, "motors", "WARN", "let it cool"),
        ({"inject": lambda rig: setattr(rig, "battery_percent", 15)}, "battery", "WARN", "replace the battery"),
    ],
)
def test_robot_fault_fails_only_its_check(bundle, options, check_name, level, expected_message):
    assert_single_problem(run_robot_checks(bundle, **options), check_name, level, expected_message)


def run_camera_checks(
    bundle,
    depth_m=None,
    noise_std_m=0.003,
    rate_hz=30,
    intrinsics=NETWORK_CAMERA,
    usb_version="3.2",
    knee_torque_nm=12,
    is_stationary=True,
    holders=(),
):
    state, rng = LowState(), np.random.default_rng(0)
    state.quat_wxyz[0], state.tau_nm[3] = 1, knee_torque_nm
    state.q_rad[:] = bundle.manifest.control.get_pose_and_gains()[0]
    depth_m = render_floor_depth(height_m=STANDING_HEIGHT_M) if depth_m is None else depth_m
    images = list(np.float32(depth_m + rng.normal(0, noise_std_m, (30, 48, 64))))
    sequence = DepthSequence(images, list(np.arange(30) / rate_hz), intrinsics, usb_version, holders)
    return check_camera(sequence, bundle.manifest.camera, state.get_snapshot() if is_stationary else None)


def test_healthy_camera_passes(bundle):
    assert {status.level for status in run_camera_checks(bundle)} == {Level.OK}


def test_mount_error_uses_public_keys(bundle):
    values_by_check = {status.name: status.values for status in run_camera_checks(bundle)}
    assert list(values_by_check["mount angle"]) == ["pitch_deg", "roll_deg", "height_m"]


@pytest.mark.parametrize(
    ("options", "check_name", "level", "expected_message"),
    [
        ({"rate_hz": 15}, "camera", "ERROR", "30 Hz"),
        ({"intrinsics": Intrinsics(64, 48, 50, 42.7, 31.5, 23.5)}, "camera", "ERROR", "wider mode"),
        ({"holders": [Holder(812, "videohub_pc4")]}, "camera", "WARN", "mscli stopservice video_hub_pc4"),
        ({"usb_version": "2.1"}, "usb", "WARN", "USB 3 port"),
        ({"depth_m": np.full((48, 64), 0.1)}, "view", "ERROR", "Uncover"),
        ({"noise_std_m": 0}, "view", "ERROR", "frozen"),
        ({"depth_m": np.random.default_rng(0).uniform(0.5, 2, (48, 64))}, "mount angle", "WARN", "No floor"),
        (
            {"depth_m": render_floor_depth(g1.CAMERA_PITCH_RAD - 0.04, STANDING_HEIGHT_M)},
            "mount angle",
            "ERROR",
            "camera down",
        ),
        ({"depth_m": render_floor_depth(height_m=STANDING_HEIGHT_M + 0.025)}, "mount height", "ERROR", "+2.5 cm"),
        ({"knee_torque_nm": 0}, "mount height", "STALE", "on its feet"),
        ({"is_stationary": False}, "mount angle", "STALE", "stationary robot"),
    ],
)
def test_camera_fault_fails_only_its_check(bundle, options, check_name, level, expected_message):
    assert_single_problem(run_camera_checks(bundle, **options), check_name, level, expected_message)
