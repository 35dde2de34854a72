import pytest

from cap_core.robot import g1


def test_joint_order_and_mirrored_ranges():
    assert [g1.JOINTS[index][:3] for index in (1, 7, 9, 14, 23, 25)] == [
        ("left_hip_roll", -0.5236, 2.9671),
        ("right_hip_roll", -2.9671, 0.5236),
        ("right_knee", -0.087267, 2.8798),
        ("waist_pitch", -0.52, 0.52),
        ("right_shoulder_roll", -2.2515, 1.5882),
        ("right_elbow", -1.0472, 2.0944),
    ]


@pytest.mark.parametrize(
    ("mode_machine", "joint_count", "hip_torques_nm"),
    [(2, 29, [88, 88]), (4, 23, [88, 139]), (5, 29, [88, 139]), (6, 27, [88, 139]), (15, 29, [139, 139])],
)
def test_variant_joint_count_and_hip_torques(mode_machine, joint_count, hip_torques_nm):
    variant = g1.get_variant(mode_machine)
    assert variant.present.sum() == joint_count
    assert variant.torque_nm[:2].tolist() == variant.torque_nm[6:8].tolist() == hip_torques_nm
