import mujoco
import numpy as np
import pytest

from cap_evaluation.gait import GaitSample, analyze_gait, sample_gait
from cap_sim.config import SceneConfig
from cap_sim.scene.episode import sample_episode
from cap_sim.scene.robot import SimulatedG1


def make_walk_series(left_swing_steps=150, right_swing_steps=150, right_liftoff_step=300):
    """Return four strides of 1 s, as a `GaitSample` of 2000 physics steps.

    The left foot lifts off at 0.1 s. Each swing is 10 cm high. The left foot lands 0.3 m ahead, and the right 0.5 m.
    """
    force_n, height_m, x_m = np.full((2000, 2), 200.0), np.zeros((2000, 2)), np.tile((-0.5, 0.0), (2000, 1))
    for stride_start in range(0, 2000, 500):
        for foot_index, (offset, swing_steps) in enumerate(
            [(50, left_swing_steps), (right_liftoff_step, right_swing_steps)]
        ):
            liftoff = stride_start + offset
            touchdown = liftoff + swing_steps
            force_n[liftoff:touchdown, foot_index], height_m[liftoff + 20, foot_index] = 0, 0.1
            height_m[touchdown - 2, foot_index] = 0.001
            force_n[touchdown : touchdown + 10, foot_index] = 500
            x_m[touchdown:, foot_index] += 0.8
    torque_nm = np.zeros((2000, 12))
    torque_nm[7, 3], torque_nm[9, 9] = 40, -70
    return GaitSample(force_n, height_m, x_m, torque_nm)


def analyze_series(series):
    return analyze_gait([GaitSample(*values) for values in zip(*series)])


def test_metrics_match_analytic_values():
    gait = analyze_series(make_walk_series(left_swing_steps=180, right_swing_steps=120))
    assert gait[:-1] == pytest.approx((2, 0.1, 0.4, 0.5, 0, 0, 0.5, 500, 500))
    assert (gait.peak_torque_nm["knee"], gait.peak_torque_nm["hip_pitch"]) == (70, 0)


def test_simultaneous_swings_count_as_flight():
    assert analyze_series(make_walk_series(right_liftoff_step=50)).flight_fraction == pytest.approx(0.3)


def test_short_air_phase_is_a_bounce_only_if_foot_rises():
    series = make_walk_series()
    series.contact_force_n[220:225, 0] = series.contact_force_n[230:235, 0] = 0
    series.sole_height_m[222, 0] = 0.005
    gait = analyze_series(series)
    assert (gait.cadence_hz, gait.bounces_per_step) == pytest.approx((2, 1 / 8))


def test_returns_none_if_one_foot_never_swings():
    series = make_walk_series()
    series.contact_force_n[:, 1] = 200
    assert analyze_series(series) is None


def test_ignores_incomplete_swings():
    assert analyze_series([values[100:1900] for values in make_walk_series()]).cadence_hz == pytest.approx(6 / 3.6)


def test_sample_measures_sole_height_and_contact_force():
    config = SceneConfig(terrain="flat")
    robot = SimulatedG1(config, sample_episode(config))
    suspended = sample_gait(robot)
    assert suspended.contact_force_n.tolist() == [0, 0]
    assert suspended.sole_height_m == pytest.approx([0.078] * 2, abs=0.003)
    robot.gantry.release()
    robot.position_m[2] -= 0.082
    mujoco.mj_forward(robot.model, robot.data)
    assert (sample_gait(robot).contact_force_n > 10).all()
