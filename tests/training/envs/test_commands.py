import numpy as np
import pytest

from cap_training.envs.config import TaskConfig, TerrainWeights
from cap_training.envs.specs import compute_command_ranges
from training_rig import NOMINAL_TASK, make_env, make_seeded_course, replace_nested, write_arrays


def test_commands_cover_manifest_ranges():
    task, commands_m_s = TaskConfig(), []
    env = make_env([make_seeded_course("flat")] * 100 + [make_seeded_course("mixed", seed=2)] * 100, task)
    for step in range(1000):
        write_arrays(env.state, episode_step=step)
        env.resample_commands()
        commands_m_s.append(env.state.command_m_s.numpy().copy())
    (on_flat, on_course), ranges = np.split(np.array(commands_m_s), 2, axis=1), compute_command_ranges(task)
    assert (on_flat[..., 0].min(), on_flat[..., 0].max()) == pytest.approx(ranges.vx_m_s, abs=0.03)
    assert (on_flat[..., 1].min(), on_flat[..., 1].max()) == pytest.approx(ranges.vy_m_s, abs=0.03)
    assert 0.2 < (on_flat == 0).all(2).mean() < 0.55
    assert not on_course[..., 1].any()
    assert 0.01 < (on_course[..., 0] == 0).mean() < 0.06
    assert on_course[on_course > 0].min() >= 0.3
    assert (on_course[on_course > 0] < 0.6).mean() == pytest.approx(0.12, abs=0.08)
    assert ((on_flat[..., 0] < 0) & (on_flat[..., 1] == 0)).mean() > 0.15
    assert ((on_flat[..., 0] == 0) & (on_flat[..., 1] != 0)).mean() > 0.15


def test_ranges_exclude_backward_commands_without_open_ground():
    task = replace_nested(TaskConfig(), curriculum__terrains=TerrainWeights.from_dict({"stair": 1.0}))
    assert compute_command_ranges(task).vx_m_s == (0, 1)


def test_continuous_turn_advances_target_up_to_lead_limit():
    env = make_env([make_seeded_course("flat")] * 50, replace_nested(NOMINAL_TASK, commands__flat_turn_probability=1.0))
    start_rad, rate_rad_s = env.state.target_heading_rad.numpy().copy(), env.state.turn_rate_rad_s.numpy()
    assert (rate_rad_s.min(), rate_rad_s.max()) == pytest.approx((-1, 1), abs=0.15)
    for step in range(1, 101):
        write_arrays(env.state, episode_step=step)
        env.resample_commands()
    change_rad = env.state.target_heading_rad.numpy() - start_rad
    np.testing.assert_allclose(change_rad, np.clip(2.02 * rate_rad_s, -1, 1) - 0.02 * rate_rad_s, atol=1e-4)
