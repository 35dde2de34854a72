import math

import pytest
import torch

from cap_core.termination import TerminationReason
from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS
from cap_training.envs.assignment import make_evaluation_assignment
from cap_training.envs.config import TaskConfig
from cap_training.envs.env import Env
from cap_training.physics.mujoco_warp.backend import MujocoWarpPhysics
from training_rig import make_env, make_seeded_course

MIXED_COURSE = make_seeded_course("mixed", seed=2)


@pytest.mark.parametrize("invalid_value", [math.nan, math.inf, 1e9])
def test_divergence_resets_only_that_env(invalid_value):
    reference, env = make_env([MIXED_COURSE] * 3), make_env([MIXED_COURSE] * 3)
    for step in range(20):
        if step == 10:
            env.robot_state.joint_velocity_rad_s.numpy()[1, 3] = invalid_value
        reference.step()
        env.step()
        assert env.termination_reason.tolist() == [0, TerminationReason.DIVERGED if step == 10 else 0, 0]
        env.render_depth()
        outputs = env.proprio, env.privileged_obs, env.reward_terms, env.depth_m
        assert all(tensor.isfinite().all() for tensor in outputs)
    assert torch.equal(env.proprio[::2], reference.proprio[::2])
    assert env.state.episode_step.numpy().tolist() == [20, 9, 20]


def test_nan_does_not_survive_reset():
    env, generator = make_env([MIXED_COURSE] * 16, TaskConfig()), torch.Generator().manual_seed(0)
    for step in range(100):
        env.action.normal_(generator=generator)
        env.robot_state.joint_position_rad.numpy()[step % 16, step % 12] = math.nan
        env.step()
        assert (env.termination_reason == TerminationReason.DIVERGED).nonzero().tolist() == [[step % 16]]


def test_graph_matches_eager_execution():
    assignment = make_evaluation_assignment(DEPTH_CONDITIONS["clean"], ["mixed"], 3, seed=0)
    graphed, eager = (Env(TaskConfig(), assignment, MujocoWarpPhysics, use_graphs=value) for value in (True, False))
    for action in 3 * torch.randn(60, 3, 12, generator=torch.Generator().manual_seed(0)):
        graphed.action[:] = eager.action[:] = action
        graphed.step()
        eager.step()
    assert graphed.state.episode_step.numpy().max() < 60
    assert torch.equal(graphed.proprio, eager.proprio)
