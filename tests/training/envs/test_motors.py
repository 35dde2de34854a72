import numpy as np
import pytest
import warp as wp

from cap_core.robot import g1
from cap_sim.scene.motors import compute_torque_range_nm
from cap_sim.scene.randomization import RobotRanges
from cap_training.envs import motors
from cap_training.envs.specs import CONTROL
from training_rig import NOMINAL_TASK, make_env, make_seeded_course, replace_nested, write_arrays

FLAT_COURSE = make_seeded_course("flat")


def compute_torques_nm(env, substep):
    wp.launch(motors.compute_torques, (env.num_envs, 14), [env.state, env.robot_state, env.motors, substep])
    return env.robot_state.joint_torque_nm.numpy().copy()


def test_torque_is_pd_law_within_cap_sim_limits():
    env, rng, variant = make_env([FLAT_COURSE] * 32), np.random.default_rng(0), g1.get_variant(5)
    actions, velocities_rad_s = rng.uniform(-8, 8, (32, 12)), rng.uniform(-40, 40, (32, 14))
    write_arrays(env.state, action=actions)
    write_arrays(env.robot_state, joint_velocity_rad_s=velocities_rad_s)
    indices = [*range(12), 13, 14]
    _, kp, kd = (array[indices] for array in CONTROL.get_pose_and_gains())
    for torque_nm, action, velocity_rad_s in zip(compute_torques_nm(env, 0), actions, velocities_rad_s):
        limits_nm = compute_torque_range_nm(velocity_rad_s, variant.torque_nm[indices], variant.speed_rad_s[indices])
        demanded_nm = kp * 0.25 * np.append(action, (0, 0)) - kd * velocity_rad_s
        expected_nm = np.clip(demanded_nm, *limits_nm.T) - 0.2 * np.tanh(5 * velocity_rad_s)
        np.testing.assert_allclose(torque_nm, expected_nm, atol=1e-3)


def test_action_delay_is_uniform_over_0_to_3_substeps():
    env = make_env([FLAT_COURSE] * 400, replace_nested(NOMINAL_TASK, robot__delay_s=RobotRanges().delay_s))
    write_arrays(env.state, action=1)
    applied_fractions = [(compute_torques_nm(env, substep)[:, 0] > 1).mean() for substep in range(4)]
    assert applied_fractions == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.08)


def test_extra_delay_applies_actions_up_to_two_steps_old():
    task = replace_nested(NOMINAL_TASK, robot__delay_s=0.015, hardware__extra_delay_probability=1.0)
    env = make_env([FLAT_COURSE] * 400, task)
    write_arrays(env.state, action=3, last_action=2, second_last_action=1)
    applied_actions = [compute_torques_nm(env, substep)[:, 0] / 25 for substep in range(4)]
    assert set(np.round(applied_actions).ravel()) == {1, 2}
    assert np.mean(applied_actions, 1) == pytest.approx([1.25, 1.5, 1.75, 2], abs=0.08)
