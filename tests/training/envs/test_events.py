import numpy as np
import pytest

from cap_training.envs.config import TaskConfig
from training_rig import NOMINAL_TASK, make_env, make_seeded_course, place_robots, replace_nested, write_arrays

MIXED_COURSE = make_seeded_course("mixed", seed=2)


def test_reset_samples_table_a4_ranges():
    env = make_env([MIXED_COURSE] * 300, TaskConfig())
    pose, knee_rad = env.robot_state.root_pose.numpy(), env.robot_state.joint_position_rad.numpy()[:, 3]
    for values, bounds in (
        (pose[:, 0], (0.5, 1)),
        (pose[:, 1], (-0.15, 0.15)),
        (2 * np.arcsin(pose[:, 5]), (-0.2, 0.2)),
    ):
        assert (values.min(), values.max()) == pytest.approx(bounds, abs=0.01)
    assert 0.42 * 0.8 - 0.1 <= knee_rad.min() < 0.28 < 0.56 < knee_rad.max() <= 0.42 * 1.2 + 0.1
    gains = env.motors.kp_kd_offset.numpy()[:, 3]
    np.testing.assert_allclose([gains.min(0), gains.max(0)], [(135, 3.6, -0.01), (165, 4.4, 0.01)], rtol=0.03)
    first_pose = pose.copy()
    env.reset()
    assert (pose[:, 0] != first_pose[:, 0]).all()


def test_reset_places_robot_on_top_of_descent():
    env = make_env([make_seeded_course("descent"), make_seeded_course("ascent")])
    assert env.robot_state.root_pose.numpy()[:, 2] == pytest.approx([0.8 + 15 * 0.23, 0.8])


def test_force_every_8_steps_and_push_every_16_s():
    env, forces_n, pushes_m_s = make_env([MIXED_COURSE] * 50, TaskConfig()), [], []
    for step in range(1600):
        write_arrays(env.state, episode_step=step)
        write_arrays(env.robot_state, linear_velocity_m_s=0)
        env.apply_disturbances()
        forces_n.append(env.robot_state.external_force_n.numpy().copy())
        pushes_m_s.append(env.robot_state.linear_velocity_m_s.numpy().copy())
    assert np.flatnonzero(np.any(forces_n, (1, 2))).tolist() == list(range(7, 1600, 8))
    assert (np.min(forces_n), np.max(forces_n)) == pytest.approx((-50, 50), abs=0.1)
    assert all(np.diff(np.flatnonzero(is_pushed)).tolist() == [800] for is_pushed in np.any(pushes_m_s, 2).T)
    assert np.abs(pushes_m_s).max((0, 1)) == pytest.approx((0.75, 0.75, 0), abs=0.03)


def test_push_is_written_to_physics():
    env = make_env([make_seeded_course("flat")] * 8, replace_nested(NOMINAL_TASK, episode__push_m_s=0.75))
    place_robots(env, (0, 0, 5), linear_velocity_m_s=0)
    write_arrays(env.state, steps_until_push=0)
    env.step()
    pushed_m_s = env.robot_state.linear_velocity_m_s.numpy()[:, :2].copy()
    env.step()
    assert np.abs(pushed_m_s).max() > 0.4
    np.testing.assert_allclose(env.robot_state.linear_velocity_m_s.numpy()[:, :2], pushed_m_s, atol=0.01)
