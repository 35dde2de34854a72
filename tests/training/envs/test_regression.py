"""Holds the reward terms and a seeded rollout to the values in regression.npz.

The weights and terrains are those of the recording, so a newly registered reward term or terrain changes nothing here.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

from cap_sim.terrains.courses import make_course
from cap_training.envs.assignment import TERRAIN_NAMES, EnvAssignment, make_training_assignment
from cap_training.envs.config import CurriculumConfig, RewardWeights, TaskConfig, TerrainWeights
from cap_training.envs.env import Env
from cap_training.envs.mdp.rewards import REWARD_TERMS
from cap_training.envs.specs import CONTROL
from cap_training.physics.backends import load_backend

RECORDING = dict(np.load(Path(__file__).with_name("regression.npz")))
TERM_NAMES = RECORDING["term_names"].tolist()
TASK = TaskConfig(rewards=RewardWeights.from_dict(dict(zip(TERM_NAMES, RECORDING["weights"].tolist()))))
STATE_COUNT, STATE_TERRAINS = 192, ("flat", "stair", "gap", "rough")
ROLLOUT_STEPS, ROLLOUT_TERRAINS = 20, ("stair", "gap", "flat", "descent")


def sample_poses(rng, position_m, max_tilt):
    """Return [..., 7] poses at `position_m`, with random orientations near the identity."""
    quat = rng.uniform(-1, 1, (*position_m.shape[:-1], 4)) * (max_tilt, max_tilt, 0.15, 0) + (0, 0, 0, 1)
    return np.concatenate([position_m, quat / np.linalg.norm(quat, axis=-1, keepdims=True)], -1)


def sample_states(courses):
    """Return one random state on each course, by `Env` attribute and field. Every term is nonzero in some of them."""
    rng, count = np.random.default_rng(0), len(courses)

    def uniform(low, high, *shape):
        return rng.uniform(low, high, (count, *shape))

    def mask(probability, *shape):
        return uniform(0, 1, *shape) < probability

    origin_m = uniform((0, -0.3, 0), (6, 0.3, 0), 3)
    origin_m[:, 2] = [max(course.get_height_m(*point_m[:2]), 0) for course, point_m in zip(courses, origin_m)]
    link_m = origin_m[:, None] + uniform((-0.2, -0.2, 0.03), (0.2, 0.2, 0.2), 8, 3)
    command_m_s = uniform((-0.4, -0.3), (1, 0.3), 2) * mask(0.7, 1)
    was_in_air = mask(0.4, 2)
    return {
        "robot_state.root_pose": sample_poses(rng, origin_m + uniform((0, 0, 0.68), (0, 0, 0.8), 3), 0.08),
        "robot_state.link_pose": sample_poses(rng, link_m, 0.15),
        "robot_state.linear_velocity_m_s": np.pad(command_m_s, ((0, 0), (0, 1))) + uniform(-0.25, 0.25, 3),
        "robot_state.angular_velocity_rad_s": uniform(-0.7, 0.7, 3),
        "robot_state.joint_position_rad": np.pad(CONTROL.default_pose, (0, 2)) + uniform(-0.26, 0.26, 14),
        "robot_state.joint_velocity_rad_s": uniform(-1, 1, 14) * np.where(mask(0.02, 14), 35, 2),
        "robot_state.joint_torque_nm": uniform(-40, 40, 14),
        "robot_state.contact_force_n": (uniform((-0.7, -0.7, 0), (0.7, 0.7, 1), 8, 3) * (300, 300, 900))
        * mask(np.array([0, 0, 0.7, 0.7, 0.03, 0.03, 0.03, 0.03]), 8)[..., None],
        "motors.demanded_torque_nm": uniform(-45, 45, 14),
        "state.episode_step": uniform(0, 10).astype(int),
        "state.command_m_s": command_m_s,
        "state.target_heading_rad": uniform(-0.2, 0.2),
        "state.turn_rate_rad_s": uniform(-1, 1) * mask(0.2),
        "state.speed_ratio": uniform(0, 1),
        "state.drift_m": uniform(-0.2, 0.2, 2),
        "state.action": uniform(-0.5, 0.5, 12),
        "state.last_action": uniform(-0.5, 0.5, 12),
        "state.last_joint_velocity_rad_s": uniform(-2, 2, 12),
        "state.air_time_s": uniform(0, 0.7, 2) * was_in_air,
        "state.contact_time_s": uniform(0, 0.5, 2) * ~was_in_air,
        "state.last_foot_position_m": link_m[:, 2:4] + uniform(-0.03, 0.03, 2, 3),
    }


def make_state_env(count):
    """Return an environment after one reward computation on `count` random states."""
    rng, names = np.random.default_rng(0), [STATE_TERRAINS[index % len(STATE_TERRAINS)] for index in range(count)]
    courses = [make_course(name, 0.8, rng) for name in names]
    terrain_index, zeros = np.array([TERRAIN_NAMES.index(name) for name in names]), np.zeros(count, int)
    env = Env(TASK, EnvAssignment(courses, 0, terrain_index, zeros, zeros, seed=0), load_backend("mujoco"))
    for path, values in sample_states(courses).items():
        struct, field = path.split(".")
        getattr(getattr(env, struct), field).numpy()[...] = values
    env.compute_rewards()
    return env


@pytest.fixture(scope="module")
def env():
    return make_state_env(STATE_COUNT)


@pytest.mark.parametrize("name", TERM_NAMES)
def test_term_matches_recording(env, name):
    expected = RECORDING["terms"][:, TERM_NAMES.index(name)]
    assert np.count_nonzero(expected) >= 3
    np.testing.assert_allclose(env.reward_terms[:, list(REWARD_TERMS).index(name)], expected, rtol=1e-4, atol=2e-5)


def test_reward_matches_recording(env):
    assert set(np.sign(RECORDING["reward"])) == {-1, 0, 1}
    np.testing.assert_allclose(env.reward, RECORDING["reward"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("field", ["speed_ratio", "drift_m", "air_time_s", "contact_time_s"])
def test_state_update_matches_recording(env, field):
    np.testing.assert_allclose(getattr(env.state, field).numpy(), RECORDING[field], rtol=1e-5, atol=1e-6)


def run_rollout():
    """Return the rewards and termination reasons of each step, and the last observations."""
    curriculum = CurriculumConfig(TerrainWeights.from_dict(dict.fromkeys(ROLLOUT_TERRAINS, 0.25)), variant_count=1)
    env = Env(TASK, make_training_assignment(curriculum, 8, seed=0), load_backend("mujoco"))
    env.state.episode_step.numpy()[::4] = 990  # These time out, and are reset.
    rewards, reasons = [], []
    for action in np.random.default_rng(0).uniform(-0.3, 0.3, (ROLLOUT_STEPS, 8, 12)):
        env.action.copy_(torch.from_numpy(action))
        env.step()
        rewards.append(env.reward.numpy().copy())
        reasons.append(env.termination_reason.numpy().copy())
    observations = {"rollout_proprio": env.proprio.numpy(), "rollout_privileged_obs": env.privileged_obs.numpy()}
    return {"rollout_rewards": np.array(rewards), "rollout_reasons": np.array(reasons), **observations}


def test_rollout_matches_recording():
    """The tolerance covers the different rounding of other CPUs, which the contacts amplify."""
    for name, actual in run_rollout().items():
        np.testing.assert_allclose(actual, RECORDING[name], atol=1e-3 if name == "rollout_rewards" else 1e-2)
