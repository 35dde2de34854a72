"""Compares the depth images and the height scan with MuJoCo and with `cap_sim`."""

import dataclasses

import mujoco
import numpy as np
import pytest
import warp as wp

from cap_core.robot import g1
from cap_core.robot.kinematics import PELVIS, TORSO
from cap_core.utils.rotation import euler_to_quat, quat_to_matrix
from cap_sim.config import SceneConfig
from cap_sim.depth_noise.corruption import corrupt_depth
from cap_sim.depth_noise.profiles import interpolate_severity
from cap_sim.scene.builder import build_scene
from cap_sim.scene.episode import sample_episode
from cap_sim.scene.randomization import CameraRanges
from cap_sim.terrains.courses import Box
from cap_training.envs import privileged_obs
from cap_training.envs.specs import CONTROL
from training_rig import NOMINAL_TASK, make_env, make_seeded_course, place_robots, replace_nested, write_arrays

STRIDE_RAD = (-1.3, 0.1, 0.2, 0.9, -0.2, 0.1, -0.6, -0.1, 0, 0.3, 0.2, 0)


def make_cluttered_course(terrain, seed):
    """Return a course with six additional boxes in random orientations."""
    rng, base_course = np.random.default_rng(seed), make_seeded_course(terrain, seed=seed)
    quats = rng.normal(size=(6, 4))
    clutter = [
        Box(tuple(rng.uniform((2, -1, 0), (5, 1, 0.2))), tuple(rng.uniform(0.05, 0.3, 3)), tuple(quat))
        for quat in quats / np.linalg.norm(quats, axis=1, keepdims=True)
    ]
    return dataclasses.replace(base_course, boxes=(*base_course.boxes, *clutter))


def render_clean_images(env):
    env.cameras.render(env.state)
    return env.depth_m.numpy().copy(), env.target_depth_m.numpy().copy()


def cast_mujoco_rays(camera, model, data):
    """Cast the rays of `cap sim`'s camera singly: in MuJoCo 3.17, the batched call misses corners of small boxes."""
    zero_pose, torso, hit = mujoco.MjData(model), data.body(TORSO), np.zeros(1, "i4")
    mujoco.mj_kinematics(model, zero_pose)
    mount_m = g1.CAMERA_IN_PELVIS_M + camera.shift_m - (zero_pose.body(TORSO).xpos - zero_pose.body(PELVIS).xpos)
    mount_rotation = quat_to_matrix(euler_to_quat(*np.add(camera.roll_pitch_yaw_rad, (0, g1.CAMERA_PITCH_RAD, 0))))
    rotation = torso.xmat.reshape(3, 3)
    origin_m, rays = torso.xpos + rotation @ mount_m, camera.intrinsics.compute_rays() @ (rotation @ mount_rotation).T
    depth_m = np.array(
        [[mujoco.mj_ray(model, data, origin_m, ray, None, True, torso.id, hit) for ray in row] for row in rays]
    )
    return np.where(depth_m < 0, 6.0, np.minimum(depth_m, 6.0))


@pytest.mark.parametrize(("terrain", "seed"), [("stair", 0), ("gap", 1), ("mixed", 2), ("flat", 3)])
def test_depth_matches_mujoco_ray_casting(terrain, seed):
    scene, rng, course = SceneConfig(), np.random.default_rng(seed), make_cluttered_course(terrain, seed)
    env = make_env([course], replace_nested(NOMINAL_TASK, camera=CameraRanges()), seed=seed)
    NOMINAL_TASK.robot.sample(rng)  # `Env` samples the robot first, from the same stream.
    model = build_scene(scene, dataclasses.replace(sample_episode(scene), course=course))
    camera, data = CameraRanges().sample(rng), mujoco.MjData(model)
    for x_m in (1.2, 2.0, 3.3):
        joints_rad = np.append(STRIDE_RAD, rng.uniform(-0.1, 0.1, 2))
        position_m = (x_m, rng.uniform(-0.4, 0.4), 0.8 + max(course.get_height_m(x_m, 0), 0))
        place_robots(env, position_m, rng.uniform(-0.25, 0.25, 3), joint_position_rad=joints_rad)
        quat_wxyz = np.roll(env.robot_state.root_pose.numpy()[0, 3:], 1)
        data.qpos[:] = (*position_m, *quat_wxyz, *CONTROL.get_pose_and_gains()[0])
        data.qpos[7:][[*range(12), 13, 14]] = joints_rad
        mujoco.mj_forward(model, data)
        np.testing.assert_allclose(render_clean_images(env)[0][0], cast_mujoco_rays(camera, model, data), atol=1e-3)


def test_legs_appear_only_in_input_image():
    images = []
    for legs_in_image in (True, False):
        env = make_env([make_seeded_course("flat")], replace_nested(NOMINAL_TASK, sensors__legs_in_image=legs_in_image))
        place_robots(env, (1, 0, 0.8), joint_position_rad=(*STRIDE_RAD, 0, 0))
        images.append(render_clean_images(env))
    (with_legs_m, target_m), (without_legs_m, _) = images
    assert (with_legs_m < without_legs_m - 0.1).sum() > 50
    np.testing.assert_allclose(target_m, without_legs_m.clip(max=2.5), atol=1e-5)


def test_target_is_level_and_follows_heading():
    env = make_env([make_seeded_course("flat")])
    place_robots(env, (1, 0, 0.8), (0.3, -0.2, 0.7))
    input_m, target_m = render_clean_images(env)
    camera_m = np.array(
        wp.transform_point(wp.transform(*env.robot_state.root_pose.numpy()[0]), wp.vec3(0.05366, 0.01753, 0.47387))
    )
    descent = np.sin(0.8308) + np.cos(0.8308) * (np.arange(48) - 23.5) / 42.7
    np.testing.assert_allclose(target_m[0], np.tile(np.minimum(camera_m[2] / descent, 2.5)[:, None], 64), atol=1e-4)
    assert np.abs(input_m - target_m).max() > 0.5

    env = make_env([make_seeded_course("platform")], replace_nested(NOMINAL_TASK, sensors__legs_in_image=False))
    place_robots(env, (1, 0, 0.8), (0, 0, 0.7))
    input_m, target_m = render_clean_images(env)
    np.testing.assert_allclose(input_m.clip(max=2.5), target_m, atol=1e-4)


def test_frame_jitter_is_within_25_ms():
    env = make_env([make_seeded_course("flat")] * 200, replace_nested(NOMINAL_TASK, sensors__frame_jitter_s=0.025))
    place_robots(env, (1, 0, 0.78))
    env.cameras.save_link_poses()
    place_robots(env, (1, 0, 0.8))  # Rising at 1 m/s.
    write_arrays(env.state, episode_step=5)
    depth_m, target_m = render_clean_images(env)
    offsets_s = (depth_m[:, 24, 32] / target_m[:, 24, 32] - 1) * (0.8 + 0.47387)
    assert np.percentile(offsets_s, [0, 50, 100]) == pytest.approx([-0.025, 0, 0.025], abs=0.003)
    write_arrays(env.state, episode_step=0)  # There is no last step to extrapolate from.
    np.testing.assert_allclose(render_clean_images(env)[0][:, 24, 32], target_m[:, 24, 32], atol=1e-5)


@pytest.mark.parametrize(
    ("terrain", "profile", "level", "failure_ratio"),
    [
        ("stair", "nominal", 2, 0),
        ("stair", "degraded", 8, 0.33),
        ("gap", "degraded", 8, 0.05),
        ("flat", "severe", 9, 0.92),
    ],
)
def test_corruption_follows_table_a5_and_episode_time(terrain, profile, level, failure_ratio):
    """The statistics of each channel are tested with `cap_sim`."""
    env = make_env([make_seeded_course(terrain)] * 100, profile=profile, noise_level=level)
    write_arrays(env.state, episode_step=10 * np.arange(100))
    clean_m, target_m = render_clean_images(env)
    env.render_depth()
    severity = interpolate_severity(profile, level)._replace(failure_ratio=failure_ratio)
    times_s = np.arange(0, 1000, 10, "f4") * np.float32(0.02)
    np.testing.assert_array_equal(
        env.depth_m, corrupt_depth(clean_m, [severity] * 100, env.state.noise_seed.numpy(), times_s)
    )
    np.testing.assert_array_equal(env.target_depth_m, target_m)
    assert len(set(env.state.noise_seed.numpy())) == 100


def test_noise_does_not_bring_distant_ground_into_range():
    """Nearly half of these pixels would be nearer than the far clip if it came before the noise."""
    env = make_env([make_seeded_course("flat")] * 50, profile="degraded", noise_level=2)
    place_robots(env, (1, 0, 0.8))
    is_distant = render_clean_images(env)[0] > 3.3
    env.render_depth()
    depth_m = env.depth_m.numpy()[is_distant]
    assert is_distant.mean() > 0.02
    assert ((depth_m > 2.0) & (depth_m < 2.5)).mean() < 0.02


def test_d435_faults_affect_configured_fraction():
    env = make_env(
        [make_seeded_course("mixed", seed=2)] * 200, replace_nested(NOMINAL_TASK, hardware__d435_probability=0.3)
    )
    env.render_depth()
    assert (env.depth_m >= 0).all()
    assert ((env.depth_m[:, :, 0] == 0).float().mean(1) > 0.5).float().mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_height_scan_matches_course_on_rotated_grid(seed):
    course, yaw_rad = make_cluttered_course("mixed", seed), seed - 0.8
    env = make_env([course])
    place_robots(env, (3, 0.1, 0.9), (0.2, 0.1, yaw_rad))
    env.compute_observations()
    grid = [complex(x, y) * np.exp(1j * yaw_rad) for x in np.arange(-4, 13) / 10 for y in np.arange(-5, 6) / 10]
    heights_m = np.array([course.get_height_m(3 + point.real, 0.1 + point.imag) for point in grid])
    np.testing.assert_allclose(
        env.privileged_obs[0, privileged_obs.SCAN], 2 * np.clip(heights_m - 0.16, -0.6, 0.8), atol=1e-3
    )
    assert np.ptp(heights_m) > 0.2
