import mujoco
import pytest

from cap_core.robot import g1
from cap_core.robot.kinematics import PELVIS
from cap_sim.scene.g1_model import build_g1_xml
from cap_training.envs.specs import CONTROL
from cap_training.physics.robot import make_robot_model


def compute_mass_and_com(model, joint_position_rad):
    data = mujoco.MjData(model)
    data.qpos[7:] = joint_position_rad
    mujoco.mj_forward(model, data)
    return model.body(PELVIS).subtreemass[0], *data.body(PELVIS).subtree_com


@pytest.mark.parametrize(("compliant_waist", "joint_count"), [(True, 14), (False, 12)])
def test_reduced_model_keeps_mass_and_com(compliant_waist, joint_count):
    robot_model, pose_rad = make_robot_model(CONTROL, compliant_waist), CONTROL.get_pose_and_gains()[0]
    reduced, full = map(mujoco.MjModel.from_xml_string, (robot_model.xml, build_g1_xml(g1.get_variant(5))))
    assert (reduced.nv, reduced.ngeom) == (6 + joint_count, 9)
    expected = compute_mass_and_com(full, pose_rad)
    assert compute_mass_and_com(reduced, pose_rad[robot_model.motor_indices]) == pytest.approx(expected, abs=1e-5)
