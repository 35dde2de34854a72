"""Compares each reward term with a precomputed value on a constructed state."""

import math

import numpy as np
import pytest
import warp as wp

from cap_sim.terrains.courses import Box, Course
from cap_training.envs.mdp.rewards import REWARD_TERMS
from cap_training.envs.specs import CONTROL
from cap_training.presets import PRESETS
from training_rig import NOMINAL_TASK, make_env, replace_nested, write_arrays

FLOOR = Box((0, 0, -1.5), (60, 60, 0.5))
GROUND, STEP = Box((0, 0, -0.5), (5, 2, 0.5)), Box((3, 0, 0), (1, 2, 0.2))
"""Ground that ends at x = 5 m above a pit, with a 0.2 m step from x = 2 to 4 m."""
LEFT, RIGHT, THIGH, SHIN = 2, 3, 4, 7
LEVEL = (0, 0, 0, 1)


def make_step_env(task=NOMINAL_TASK):
    return make_env([Course("gap", 0, (FLOOR, GROUND, STEP))], task)


@pytest.fixture(scope="module")
def env():
    return make_step_env()


def make_quat(roll=0.0, pitch=0.0, yaw=0.0):
    return tuple(wp.quat_rpy(*map(float, (roll, pitch, yaw))))


def compute_terms(env, feet=(), forces=(), joints=(), **overrides):
    """Return the terms of a motionless robot under a command of 0.8 m/s, with the arguments' changes to its state."""
    state, robot = env.state, env.robot_state
    write_arrays(
        state, command_m_s=(0.8, 0), target_heading_rad=0, turn_rate_rad_s=0, speed_ratio=1, drift_m=0, episode_step=0
    )
    write_arrays(state, action=0, last_action=0, last_joint_velocity_rad_s=0, air_time_s=0, contact_time_s=1)
    write_arrays(
        robot, root_pose=(0, 0, 0.74, *LEVEL), linear_velocity_m_s=0, angular_velocity_rad_s=0, contact_force_n=0
    )
    write_arrays(robot, joint_position_rad=(*CONTROL.default_pose, 0, 0), joint_velocity_rad_s=0, joint_torque_nm=0)
    write_arrays(env.motors, demanded_torque_nm=0)
    for link, pose in {LEFT: (0, 0.1, 0.035, *LEVEL), RIGHT: (0, -0.1, 0.035, *LEVEL), **dict(feet)}.items():
        robot.link_pose.numpy()[0, link] = pose
    for link, force_n in {LEFT: (0, 0, 170), RIGHT: (0, 0, 170), **dict(forces)}.items():
        robot.contact_force_n.numpy()[0, link] = force_n
    for name, values in dict(joints).items():
        for joint, value in values.items():
            getattr(robot if hasattr(robot, name) else env.motors, name).numpy()[0, joint] = value
    for name, value in overrides.items():
        write_arrays(robot if hasattr(robot, name) else state, **{name: value})
    env.compute_rewards()
    return dict(zip(REWARD_TERMS, env.reward_terms[0].tolist()))


WALKING, IN_AIR = {"linear_velocity_m_s": (0.8, 0, 0)}, {LEFT: (0, 0, 0)}
TURNING, RIGHT_FOOT_M = {"command_m_s": (0, 0), "target_heading_rad": 0.5}, (0, -0.1, 0.035)
DESCENDING = {
    "episode_step": 1,
    "last_foot_position_m": [(0, 0.1, 0.08), RIGHT_FOOT_M],
    "feet": {LEFT: (0, 0.1, 0.06, *LEVEL)},
}
"""The left foot descends at 1 m/s, 2.5 cm above the ground, where 0.5 m/s is not penalized."""
CASES = [
    ("velocity_tracking", 0.75, {"linear_velocity_m_s": (0.6, 0.5, 0)}),
    ("velocity_tracking", 0.75, {"linear_velocity_m_s": (1.2, 0, 0)}),
    ("velocity_tracking", 0, {"linear_velocity_m_s": (-0.3, 0, 0)}),
    ("velocity_tracking", 0.5, {"linear_velocity_m_s": (0, 0.4, 0), "target_heading_rad": math.pi / 2}),
    ("velocity_tracking", 1, {"linear_velocity_m_s": (-0.3, 0.4, 0), "command_m_s": (-0.3, 0.4)}),
    ("velocity_tracking", 0, {"command_m_s": (0, 0)}),
    ("yaw_tracking", math.exp(-0.5), {**WALKING, "root_pose": (0, 0, 0.74, *make_quat(yaw=0.5))}),
    (
        "yaw_tracking",
        0.5 * math.exp(6 - math.tau),
        {"root_pose": (0, 0, 0.74, *make_quat(yaw=-3)), "target_heading_rad": 3},
    ),
    ("yaw_tracking", 1, {"command_m_s": (0, 0)}),
    ("lateral_velocity", 0.25, {"linear_velocity_m_s": (0.6, 0.5, 0.3)}),
    ("lateral_velocity", 0.25, {"linear_velocity_m_s": (0.3, 0.4, 0), "command_m_s": (0, 0)}),
    ("vertical_velocity", 0.09, {"linear_velocity_m_s": (0.6, 0.5, 0.3)}),
    ("roll_pitch_rate", 5, {"angular_velocity_rad_s": (1, -2, 3)}),
    ("orientation", 0.25, {"root_pose": (0, 0, 0.74, *make_quat(pitch=math.pi / 6, yaw=1.0))}),
    ("base_height", 0.01, {"root_pose": (0, 0, 0.64, *LEVEL)}),
    ("base_height", 0.08**2, {"root_pose": (1.9, 0, 0.74, *LEVEL)}),  # Two of five samples are on the step.
    ("base_height", 0, {"root_pose": (6, 0, 0.74, *LEVEL)}),
    ("hip_posture", 0.14, {"joints": {"joint_position_rad": {0: 1, 1: 0.1, 2: 0.2, 8: -0.3}}}),
    ("feet_air_time", -0.05, {"air_time_s": (0.28, 0)}),
    ("feet_air_time", 0.15, {"air_time_s": (2, 0.02)}),  # One swing at its cap, and one bounce.
    ("feet_air_time", 0, {"air_time_s": (0.28, 0), "forces": IN_AIR}),
    ("feet_lateral_distance", -0.08, {"feet": {LEFT: (0.3, 0, 0.035, *LEVEL)}}),
    ("feet_lateral_distance", -0.06, {"feet": {LEFT: (0, 0.2, 0.035, *LEVEL)}}),
    ("feet_ground_parallel", (0.0795 / 2) ** 2, {"feet": {LEFT: (0, 0.1, 0.2, *make_quat(pitch=math.pi / 6))}}),
    ("feet_stumble", 1, {"forces": {LEFT: (24, 20, 10), RIGHT: (29, 0, 10)}}),
    ("feet_edge", 1, {"feet": {LEFT: (4.95, 0.1, 0.035, *LEVEL), RIGHT: (4.8, -0.1, 0.035, *LEVEL)}}),
    ("feet_edge", 0, {"feet": {LEFT: (4.95, 0.1, 0.035, *LEVEL)}, "forces": IN_AIR}),
    ("collision", 2, {"forces": {THIGH: (5, 0, 0), SHIN: (0, 0, -2), 0: (9, 9, 9)}}),
    ("joint_acceleration", 2500, {"joints": {"joint_velocity_rad_s": {3: 1}}}),
    ("joint_velocity", 25, {"joints": {"joint_velocity_rad_s": {3: 3, 11: -4, 12: 9}}}),
    ("torques", 500, {"joints": {"joint_torque_nm": {0: 10, 9: -20}}}),
    ("action_rate", 3, {"action": 1, "last_action": 0.5}),
    ("position_limits", 0.26 - 0.9 * 0.2618, {"joints": {"joint_position_rad": {5: -0.26}}}),
    ("velocity_limits", 1.5, {"joints": {"joint_velocity_rad_s": {3: 18.5, 0: -40}}}),
    ("torque_limits", 0.25, {"joints": {"demanded_torque_nm": {4: -60}}}),
    (
        "gait",
        0.6 + 0.25,
        {**WALKING, "air_time_s": (0.18, 0), "forces": IN_AIR, "feet": {LEFT: (0, 0.1, 0.085, *LEVEL)}},
    ),
    ("gait", 0.5 * 1.05, {"linear_velocity_m_s": (0.4, 0, 0), "air_time_s": (0.5, 0), "forces": IN_AIR}),
    ("gait", 0, {**WALKING, "air_time_s": (0.7, 0), "forces": IN_AIR}),
    ("gait", 0, {**WALKING, "forces": {LEFT: (0, 0, 0), RIGHT: (0, 0, 0)}}),
    ("flight", 1, {"forces": {LEFT: (0, 0, 0), RIGHT: (0, 0, 0)}}),
    ("flight", 0, {"forces": IN_AIR}),
    ("standing", math.exp(-0.1), {"command_m_s": (0, 0), "linear_velocity_m_s": (0.1, 0, 0)}),
    ("standing_steps", 1, {"command_m_s": (0, 0), "forces": IN_AIR}),
    ("center_line", 0.09, {"root_pose": (0, -0.3, 0.74, *LEVEL)}),
    ("yaw_rate", math.exp(-0.3), {**WALKING, "angular_velocity_rad_s": (0, 0, 0.3)}),
    ("yaw_rate", 1, {**TURNING, "angular_velocity_rad_s": (0, 0, 0.5)}),
    ("velocity_tracking", 1, {**WALKING, "target_heading_rad": 1, "turn_rate_rad_s": 1}),
    ("gait", 0.6, {**TURNING, "angular_velocity_rad_s": (0, 0, 0.5), "air_time_s": (0.18, 0), "forces": IN_AIR}),
    ("standing_steps", 0, {**TURNING, "forces": IN_AIR}),
    ("drift", 0.3 - 0.002 + 0.01, {"drift_m": (0, 0.3), "linear_velocity_m_s": (0.1, 0.5, 0)}),
    ("drift", 0.1 - 0.002 + 0.01, {"drift_m": (0.1, 0), "linear_velocity_m_s": (0.5, 0, 0), "command_m_s": (0, 0)}),
    ("double_support", 0.5, {"linear_velocity_m_s": (0.4, 0, 0), "contact_time_s": (0.04, 0.4)}),
    ("double_support", 0, {**WALKING, "contact_time_s": (0.06, 0.4)}),
    ("double_support", 0, {**WALKING, "contact_time_s": (0.04, 0.04)}),
    ("feet_scrape", 0.04, {"episode_step": 1, "last_foot_position_m": [(-0.02, 0.1, 0.035), RIGHT_FOOT_M]}),
    # The toe is 18 cm before the step, and 14 cm under its margin.
    (
        "feet_scrape",
        0.28,
        {
            "episode_step": 1,
            "last_foot_position_m": [(1.66, 0, 0.135), RIGHT_FOOT_M],
            "feet": {LEFT: (1.7, 0, 0.135, *LEVEL)},
        },
    ),
    ("feet_too_high", 0.05, {"feet": {LEFT: (0, 0.1, 0.185, *LEVEL)}}),
    ("feet_too_high", 0, {"feet": {LEFT: (0, 0.1, 0.185, *LEVEL)}, "root_pose": (1.2, 0, 0.74, *LEVEL)}),
    ("feet_touchdown", 0.5, DESCENDING),
    ("feet_touchdown", 0.25, {**DESCENDING, "root_pose": (1.2, 0, 0.74, *LEVEL)}),
    ("feet_impact", 0.5, {"forces": {LEFT: (0, 0, 1050)}}),
    ("feet_tilt", 0.25, {"feet": {LEFT: (0, 0.1, 0.2, *make_quat(roll=math.pi / 6))}}),
    ("feet_tilt", 0.075, {"feet": {LEFT: (0, 0.1, 0.2, *make_quat(pitch=math.pi / 6))}}),
    ("standing_pose", 0.04, {"command_m_s": (0, 0), "joints": {"joint_position_rad": {3: 0.62}}}),
    ("standing_pose", 0, {"joints": {"joint_position_rad": {3: 0.62}}}),
]


@pytest.mark.parametrize(("term", "expected", "overrides"), CASES)
def test_term_value(env, term, expected, overrides):
    assert compute_terms(env, **overrides)[term] == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_every_term_has_nonzero_case():
    assert {term for term, expected, _ in CASES if expected} == set(REWARD_TERMS), "Add a row to CASES."


def test_perfect_tracking_activates_only_tracking_terms(env):
    terms = compute_terms(env, **WALKING)
    assert {name for name, value in terms.items() if abs(value) > 1e-5} == {
        "velocity_tracking",
        "yaw_tracking",
        "yaw_rate",
    }
    assert env.reward.item() == pytest.approx(4 * 0.02, rel=1e-4)


def test_reward_is_clipped_weighted_sum_plus_touchdown(env):
    compute_terms(env, linear_velocity_m_s=(0.8, 0, 0.5), action=1, last_action=0.5)
    assert env.reward.item() == pytest.approx((4 - 0.125 - 0.12) * 0.02, rel=1e-4)
    compute_terms(env, **WALKING, forces={SHIN: (9, 0, 0)})
    assert env.reward.item() == 0
    compute_terms(env, **WALKING, **DESCENDING, forces={SHIN: (9, 0, 0)})
    assert env.reward.item() == pytest.approx(-3.5 * 0.5 * 0.02, rel=1e-3)


def test_paper_parameters_disable_yaw_coupling_and_air_time_cap():
    env = make_step_env(replace_nested(NOMINAL_TASK, reward_parameters=PRESETS["paper"].task.reward_parameters))
    terms = compute_terms(env, air_time_s=(1.98, 0))
    assert (terms["yaw_tracking"], terms["feet_air_time"]) == pytest.approx((1, 1.5))


def test_state_update_advances_timers_and_last_values(env):
    compute_terms(env, air_time_s=(0.1, 0.3), forces=IN_AIR, action=0.5, joints={"joint_velocity_rad_s": {0: 2}})
    names = "air_time_s", "contact_time_s", "last_action", "last_joint_velocity_rad_s"
    actual = [getattr(env.state, name).numpy()[0, :2] for name in names]
    np.testing.assert_allclose(actual, [(0.12, 0), (0, 1.02), (0.5, 0.5), (2, 0)], 1e-6)
    assert env.state.last_foot_position_m.numpy()[0, 1] == pytest.approx(RIGHT_FOOT_M)
    compute_terms(env, last_action=0.25)
    assert env.state.second_last_action.numpy()[0, 0] == 0.25
    assert env.state.speed_ratio.numpy()[0] == pytest.approx(1 - 0.02 / 1.2)
