import math

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_core.utils import rotation

ANGLES_RAD = st.floats(-3.1, 3.1)
QUATERNIONS = (
    st.tuples(*[st.floats(-1, 1)] * 4)
    .filter(lambda quat: math.hypot(*quat) > 0.1)
    .map(lambda quat: [component / math.hypot(*quat) for component in quat])
)


def make_axis_quat(axis, angle_rad):
    return [math.cos(angle_rad / 2), *(math.sin(angle_rad / 2) * np.eye(3)[axis])]


def test_gravity_tilt_and_heading_match_known_values():
    assert rotation.project_gravity(make_axis_quat(1, math.pi / 6)) == pytest.approx((0.5, 0, -math.sqrt(0.75)))
    assert rotation.project_gravity(make_axis_quat(0, math.pi / 6)) == pytest.approx((0, -0.5, -math.sqrt(0.75)))
    assert rotation.compute_tilt_rad(rotation.project_gravity(make_axis_quat(0, -0.7))) == pytest.approx(0.7)
    assert rotation.compute_heading_rad(make_axis_quat(2, 2.5)) == pytest.approx(2.5)
    assert rotation.wrap_angle(1.5 * math.pi) == pytest.approx(-0.5 * math.pi)


@pytest.mark.parametrize("axis", range(3))
def test_euler_angles_of_single_axis_rotation(axis):
    quat = make_axis_quat(axis, 0.4)
    angles_rad = (*rotation.compute_roll_pitch_rad(rotation.project_gravity(quat)), rotation.compute_heading_rad(quat))
    assert angles_rad == pytest.approx(0.4 * np.eye(3)[axis])


@given(QUATERNIONS)
def test_matrix_and_axes_match_mujoco(quat_wxyz):
    expected = np.empty(9)
    mujoco.mju_quat2Mat(expected, np.array(quat_wxyz))
    matrix = rotation.quat_to_matrix(quat_wxyz)
    np.testing.assert_allclose(matrix, expected.reshape(3, 3), atol=1e-12)
    np.testing.assert_array_equal(matrix.T, rotation.quat_to_axes(quat_wxyz))


def test_matrix_of_float32_quaternion_uses_float64():
    quat_wxyz = np.array([0.8, 0, 0.6, 0], np.float32)
    np.testing.assert_array_equal(rotation.quat_to_matrix(quat_wxyz).T, rotation.quat_to_axes(quat_wxyz.tolist()))


@given(QUATERNIONS)
def test_projected_gravity_matches_matrix(quat_wxyz):
    expected = rotation.quat_to_matrix(quat_wxyz).T @ (0, 0, -1)
    np.testing.assert_allclose(rotation.project_gravity(quat_wxyz), expected, atol=1e-12)


@given(ANGLES_RAD, st.floats(-1.5, 1.5), ANGLES_RAD)
def test_euler_angles_round_trip(roll_rad, pitch_rad, yaw_rad):
    quat_wxyz = rotation.euler_to_quat(roll_rad, pitch_rad, yaw_rad)
    assert rotation.quat_to_euler(quat_wxyz) == pytest.approx((roll_rad, pitch_rad, yaw_rad), abs=1e-9)


def test_rotate_vectors_broadcasts_xyzw_quaternions():
    rng = np.random.default_rng(0)
    quats_wxyz, vectors = rng.normal(size=(5, 4)), rng.normal(size=(7, 3))
    quats_wxyz /= np.linalg.norm(quats_wxyz, axis=1, keepdims=True)
    expected = [vectors @ rotation.quat_to_matrix(quat_wxyz).T for quat_wxyz in quats_wxyz]
    actual = rotation.rotate_vectors(np.roll(quats_wxyz, -1, axis=1)[:, None], vectors)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize(("gravity_z", "expected_rad"), [(-1.0000001, 0), (1.0000001, math.pi)])
def test_tilt_tolerates_rounding_error(gravity_z, expected_rad):
    assert rotation.compute_tilt_rad((0, 0, gravity_z)) == expected_rad
