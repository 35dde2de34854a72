import math

import numpy as np
import pytest

from cap_core.robot import observation
from cap_training.envs import privileged_obs
from cap_training.envs.config import TaskConfig
from cap_training.envs.specs import CONTROL
from training_rig import NOMINAL_TASK, make_env, make_seeded_course, place_robots, replace_nested

MIXED_COURSE = make_seeded_course("mixed", seed=2)


def test_proprio_layout_and_noise():
    exact = make_env([MIXED_COURSE] * 100)
    noisy = make_env([MIXED_COURSE] * 100, replace_nested(NOMINAL_TASK, sensors=TaskConfig().sensors))
    for env in (exact, noisy):
        place_robots(env, (0, 0.2, 3), (0, math.pi / 6, 0.4))
        env.action.fill_(0.01)
        env.step()
    np.testing.assert_allclose(exact.proprio[0, 3:9], (0.5, 0, -(0.75**0.5), 0.8, 0, -0.4), atol=0.01)
    np.testing.assert_allclose(exact.proprio[0, observation.JOINT_ANGLE], CONTROL.default_pose, atol=0.01)
    np.testing.assert_allclose(exact.proprio[0, observation.PREVIOUS_ACTION], 0.01)
    assert exact.privileged_obs[0, privileged_obs.LATERAL_OFFSET] == pytest.approx(0.4, abs=0.01)
    bounds = np.repeat([0.2, 0.05, 0, 0.01, 1, 0], [3, 3, 3, 12, 12, 12])
    np.testing.assert_allclose((noisy.proprio - exact.proprio).abs().amax(0), bounds, rtol=0.1)


def test_gyro_bias_is_constant_and_bounded():
    env = make_env([MIXED_COURSE] * 200, replace_nested(NOMINAL_TASK, hardware__gyro_bias_probability=1.0))
    errors_rad_s = []
    for _ in range(2):
        env.step()
        errors_rad_s.append(env.proprio[:, :3].numpy() - env.robot_state.angular_velocity_rad_s.numpy())
    np.testing.assert_allclose(*errors_rad_s, atol=1e-6)
    assert np.abs(errors_rad_s[0]).max(0) == pytest.approx([0.05] * 3, abs=0.003)


def test_privileged_velocity_is_in_pelvis_frame():
    env = make_env([make_seeded_course("flat")])
    place_robots(env, (0, 0, 3), (0, 0, np.pi / 2), linear_velocity_m_s=(1, 0, 0))
    for _ in range(5):
        env.step()
    np.testing.assert_allclose(env.privileged_obs[0, :3], (0, -1, -0.981), atol=0.01)
