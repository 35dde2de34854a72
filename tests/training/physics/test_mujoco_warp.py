import functools

import numpy as np
import warp as wp

from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS
from cap_training.envs.assignment import make_evaluation_assignment
from cap_training.envs.env import Env
from cap_training.envs.motors import compute_torques
from cap_training.physics.mujoco_warp.backend import MujocoWarpPhysics
from training_rig import NOMINAL_TASK, make_env, make_seeded_course, replace_nested, write_arrays


def test_constraint_overflow_is_counted():
    def count_overflows(backend):
        env = Env(NOMINAL_TASK, make_evaluation_assignment(DEPTH_CONDITIONS["clean"], ["flat"], 1, seed=0), backend)
        for _ in range(11):
            env.step()
        return env.robot_state.overflow_count.numpy()[0]

    assert count_overflows(MujocoWarpPhysics) == 0
    assert 0 < count_overflows(functools.partial(MujocoWarpPhysics, constraints_per_env=16)) <= 11


def test_hardware_variants_set_torque_limits_and_armature():
    task = replace_nested(NOMINAL_TASK, hardware__heavy_hips_probability=0.5, hardware__weak_ankles_probability=0.5)
    env = make_env([make_seeded_course("flat")] * 60, task)
    write_arrays(env.state, action=12)
    wp.launch(compute_torques, (60, 14), [env.state, env.robot_state, env.motors, 0])
    hip_nm, ankle_nm = env.robot_state.joint_torque_nm.numpy()[:, [0, 4]].T
    assert set(zip(hip_nm, ankle_nm)) == {(88, 35), (88, 50), (139, 35), (139, 50)}
    np.testing.assert_allclose(env.physics.model.dof_armature.numpy()[:, 6], np.where(hip_nm > 88, 0.0251, 0.0102))
