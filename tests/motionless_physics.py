"""A pytest plugin for Python 3.8, which has no MuJoCo Warp. It replaces that backend by one with no dynamics."""

import sys

import mujoco
import warp as wp

from cap_training.physics.interface import make_robot_state
from cap_training.physics.isaac_gym.kinematics import compute_link_poses, make_kinematic_tree


class MujocoWarpPhysics:
    supports_graph = False

    def __init__(self, robot_model, terrain, parameters):
        self.robot_state = make_robot_state(len(parameters), len(robot_model.motor_indices))
        self._tree = make_kinematic_tree(mujoco.MjModel.from_xml_string(robot_model.xml), robot_model.link_body_names)

    def write_state(self, mask):
        wp.launch(compute_link_poses, self.robot_state.link_pose.shape, [self._tree, self.robot_state, mask])

    def get_state(self):
        return {}

    step = read_state = close = lambda self: None


sys.modules["cap_training.physics.mujoco_warp.backend"] = sys.modules[__name__]
