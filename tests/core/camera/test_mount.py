import dataclasses

import mujoco
import numpy as np
import pytest

from cap_core.camera.mount import fit_floor, measure_mount
from cap_core.robot import g1
from cap_core.robot.kinematics import compute_link_poses
from cap_core.unitree.serialization import LowState
from cap_sim.config import SceneConfig
from cap_sim.rendering.depth_camera import DepthCamera
from cap_sim.scene.episode import sample_episode
from cap_sim.scene.robot import SimulatedG1
from rig import render_floor_depth


def make_posed_robot(q_rad, quat_wxyz):
    """Return the simulated robot with its lower sole on the ground, its episode, and its `LowState`."""
    scene = SceneConfig(terrain="flat")
    episode = sample_episode(scene)
    robot, state = SimulatedG1(scene, episode), LowState()
    for motor_index, angle_rad in enumerate(q_rad):
        robot.data.joint(g1.get_joint_name(motor_index)).qpos = angle_rad
    state.q_rad[:] = q_rad
    state.quat_wxyz[:] = robot.quat_wxyz[:] = quat_wxyz / np.linalg.norm(quat_wxyz)
    mujoco.mj_kinematics(robot.model, robot.data)
    robot.position_m[2] -= min(robot.data.body(f"{side}_ankle_roll_link").xpos[2] for side in ("left", "right")) - 0.035
    mujoco.mj_forward(robot.model, robot.data)
    return robot, episode, state


def test_link_poses_match_mujoco():
    rng = np.random.default_rng(0)
    robot, _, state = make_posed_robot(rng.uniform(-1, 1, 29), rng.normal(size=4))
    for name, (position_m, rotation) in compute_link_poses(state.quat_wxyz, state.q_rad).items():
        np.testing.assert_allclose(position_m + robot.position_m, robot.data.body(name).xpos, atol=1e-4)
        np.testing.assert_allclose(rotation.ravel(), robot.data.body(name).xmat, atol=1e-4)


def test_floor_fit_ignores_obstacle_and_holes(bundle):
    depth_m = render_floor_depth(np.radians(45), 1.2)
    depth_m[10:40, :20], depth_m[::3, 40:] = 0.9, 0
    np.testing.assert_allclose(fit_floor(depth_m, bundle.manifest.camera), [0.8485, 0, -0.8485], atol=0.004)


@pytest.mark.parametrize("range_m", [(0, 0), (0.3, 2.4), (2.46, 2.5)])
def test_floor_fit_is_none_without_floor(bundle, range_m):
    depth_m = np.random.default_rng(0).uniform(*range_m, (48, 64))
    assert fit_floor(depth_m, bundle.manifest.camera) is None


@pytest.mark.parametrize(("pitch_deg", "roll_deg", "height_m"), [(0, 0, 0), (3, 0, 0.03), (-1, -4, -0.01)])
def test_recovers_mount_error_with_tilted_pelvis_and_waist(bundle, pitch_deg, roll_deg, height_m):
    q_rad = bundle.manifest.control.get_pose_and_gains()[0]
    q_rad[12:15] = 0.3, 0.02, 0.1
    robot, episode, state = make_posed_robot(q_rad, np.array([0.9, 0, 0.02, 0.4]))
    angles_rad, shift_m = np.radians([roll_deg, pitch_deg, 0]), np.array([0, 0, height_m])
    camera = DepthCamera(
        robot.model, dataclasses.replace(episode.camera, roll_pitch_yaw_rad=angles_rad, shift_m=shift_m)
    )
    depth_m = camera.render(robot.data) + np.random.default_rng(0).normal(0, 0.01, (48, 64))
    error = measure_mount(fit_floor(depth_m, bundle.manifest.camera), state, bundle.manifest.camera)
    assert error[:2] == pytest.approx((pitch_deg, roll_deg), abs=0.2)
    assert error.height_m == pytest.approx(height_m, abs=0.003)
    assert error.angles_in_range == (pitch_deg == 0)
