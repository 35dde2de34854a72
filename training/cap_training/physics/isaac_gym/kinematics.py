"""Forward kinematics. After a state is written, Isaac Gym's own link poses are stale until the next step."""

# mypy: disable-error-code="valid-type"

from typing import Sequence

import mujoco
import numpy as np
import warp as wp

from cap_training.physics.interface import RobotState
from cap_training.physics.isaac_gym.asset import PELVIS_BODY
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})


@wp.struct
class KinematicTree:
    """The arrays are [joint], except `link_joint`, which is [link]. Joint index −1 denotes the pelvis."""

    parent: wp.array(dtype=int)
    pose_in_parent: wp.array(dtype=wp.transform)
    axis: wp.array(dtype=wp.vec3)
    link_joint: wp.array(dtype=int)


def make_kinematic_tree(model: mujoco.MjModel, link_body_names: Sequence[str]) -> KinematicTree:
    """Read the tree of a compiled `RobotModel.xml`. `link_body_names` is that of the `RobotModel`."""
    first_body = PELVIS_BODY + 1
    poses = np.hstack([model.body_pos[first_body:], np.roll(model.body_quat[first_body:], -1, axis=1)])
    return make_struct(
        KinematicTree,
        parent=wp.array(model.body_parentid[first_body:] - first_body, dtype=int),
        pose_in_parent=wp.array(poses, dtype=wp.transform),
        axis=wp.array(model.jnt_axis[model.body_jntadr[first_body:]], dtype=wp.vec3),
        link_joint=wp.array([model.body(name).id - first_body for name in link_body_names], dtype=int),
    )


@wp.kernel
def compute_link_poses(tree: KinematicTree, robot: RobotState, mask: wp.array(dtype=wp.bool)) -> None:
    """Set the world poses of the links in the environments that `mask` selects. Launch over [env, link]."""
    env_index, link = wp.tid()
    if not mask[env_index]:
        return
    pose = wp.transform_identity()
    joint = tree.link_joint[link]
    while joint >= 0:
        rotation = wp.quat_from_axis_angle(tree.axis[joint], robot.joint_position_rad[env_index, joint])
        pose = tree.pose_in_parent[joint] * wp.transform(wp.vec3(), rotation) * pose
        joint = tree.parent[joint]
    robot.link_pose[env_index, link] = robot.root_pose[env_index] * pose
