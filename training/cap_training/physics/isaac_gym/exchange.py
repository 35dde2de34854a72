"""Kernels that translate between `RobotState` and Isaac Gym's tensors."""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_training.physics.interface import RobotState

wp.set_module_options({"enable_backward": False})

POSE, LINEAR_VELOCITY, ANGULAR_VELOCITY = 0, 7, 10
"""Offsets in a body's state row: the position of its origin and its xyzw quaternion, the velocity of its center of
mass, and its angular velocity. All are in the scene frame."""


@wp.struct
class GymTensors:
    """Isaac Gym's tensors, [env, ...] in its own order of bodies and DOFs, and the index maps into them."""

    root_state: wp.array2d(dtype=float)
    body_state: wp.array3d(dtype=float)
    dof_state: wp.array2d(dtype=wp.vec2)
    contact_force_n: wp.array2d(dtype=wp.vec3)
    dof_torque_nm: wp.array2d(dtype=float)
    body_force_n: wp.array2d(dtype=wp.vec3)
    body_torque_nm: wp.array2d(dtype=wp.vec3)

    joint_dof: wp.array(dtype=int)
    link_body: wp.array(dtype=int)
    pelvis_com_m: wp.array(dtype=wp.vec3)
    course_index: wp.array(dtype=int)
    origin_m: wp.array2d(dtype=wp.vec3)
    """See `GroundMesh.origin_m`."""
    has_pending_write: wp.array(dtype=wp.bool)
    """[env] whether a state has been written but not yet passed to Isaac Gym."""


@wp.func
def _get_origin_m(tensors: GymTensors, env_index: int) -> wp.vec3:
    return tensors.origin_m[env_index % tensors.origin_m.shape[0], tensors.course_index[env_index]]


@wp.func
def _compute_com_offset_m(tensors: GymTensors, robot: RobotState, env_index: int) -> wp.vec3:
    """Return the vector from the pelvis origin to its center of mass, in the scene frame."""
    return wp.transform_vector(robot.root_pose[env_index], tensors.pelvis_com_m[env_index])


@wp.func
def _read_vector(state: wp.array(dtype=float), start: int) -> wp.vec3:
    return wp.vec3(state[start], state[start + 1], state[start + 2])


@wp.func
def _read_pose(state: wp.array(dtype=float), origin_m: wp.vec3) -> wp.transform:
    return wp.transform(_read_vector(state, POSE) - origin_m, wp.quat(_read_vector(state, POSE + 3), state[POSE + 6]))


@wp.kernel
def mark_pending_writes(tensors: GymTensors, mask: wp.array(dtype=wp.bool)) -> None:
    """Mark the environments in `mask` as having a pending write, until the next step."""
    env_index = wp.tid()
    tensors.has_pending_write[env_index] = tensors.has_pending_write[env_index] or mask[env_index]


@wp.kernel
def write_state(tensors: GymTensors, robot: RobotState) -> None:
    """Copy the root and joint state of the environments with a pending write into Isaac Gym's tensors."""
    env_index = wp.tid()
    if not tensors.has_pending_write[env_index]:
        return
    pose = robot.root_pose[env_index]
    position_m = wp.transform_get_translation(pose) + _get_origin_m(tensors, env_index)
    angular_rad_s = wp.transform_vector(pose, robot.angular_velocity_rad_s[env_index])
    com_offset_m = _compute_com_offset_m(tensors, robot, env_index)
    velocity_m_s = robot.linear_velocity_m_s[env_index] + wp.cross(angular_rad_s, com_offset_m)
    for axis in range(3):
        tensors.root_state[env_index, POSE + axis] = position_m[axis]
        tensors.root_state[env_index, LINEAR_VELOCITY + axis] = velocity_m_s[axis]
        tensors.root_state[env_index, ANGULAR_VELOCITY + axis] = angular_rad_s[axis]
    for component in range(3, 7):
        tensors.root_state[env_index, POSE + component] = pose[component]
    for joint in range(tensors.joint_dof.shape[0]):
        tensors.dof_state[env_index, tensors.joint_dof[joint]] = wp.vec2(
            robot.joint_position_rad[env_index, joint], robot.joint_velocity_rad_s[env_index, joint]
        )


@wp.kernel
def write_inputs(tensors: GymTensors, robot: RobotState) -> None:
    """Copy the inputs. Isaac Gym applies a force at the center of mass, so a torque moves it to the pelvis origin."""
    env_index = wp.tid()
    for joint in range(tensors.joint_dof.shape[0]):
        tensors.dof_torque_nm[env_index, tensors.joint_dof[joint]] = robot.joint_torque_nm[env_index, joint]
    force_n = _read_vector(robot.external_force_n[env_index], 0)
    tensors.body_force_n[env_index, tensors.link_body[0]] = force_n
    com_offset_m = _compute_com_offset_m(tensors, robot, env_index)
    tensors.body_torque_nm[env_index, tensors.link_body[0]] = wp.cross(force_n, com_offset_m)


@wp.kernel
def read_joints(tensors: GymTensors, robot: RobotState) -> None:
    """Copy the joint positions and velocities into `robot`. Launch over [env, joint]."""
    env_index, joint = wp.tid()
    state = tensors.dof_state[env_index, tensors.joint_dof[joint]]
    robot.joint_position_rad[env_index, joint] = state[0]
    robot.joint_velocity_rad_s[env_index, joint] = state[1]


@wp.kernel
def read_links(tensors: GymTensors, robot: RobotState) -> None:
    """Copy the root state, the link poses and the contact forces into `robot`, unless a write is pending."""
    env_index = wp.tid()
    if tensors.has_pending_write[env_index]:
        return
    origin_m, root = _get_origin_m(tensors, env_index), tensors.root_state[env_index]
    pose, angular_rad_s = _read_pose(root, origin_m), _read_vector(root, ANGULAR_VELOCITY)
    robot.root_pose[env_index] = pose
    com_offset_m = _compute_com_offset_m(tensors, robot, env_index)
    robot.linear_velocity_m_s[env_index] = _read_vector(root, LINEAR_VELOCITY) - wp.cross(angular_rad_s, com_offset_m)
    robot.angular_velocity_rad_s[env_index] = wp.quat_rotate_inv(wp.transform_get_rotation(pose), angular_rad_s)
    for link in range(tensors.link_body.shape[0]):
        robot.link_pose[env_index, link] = _read_pose(tensors.body_state[env_index, tensors.link_body[link]], origin_m)
        robot.contact_force_n[env_index, link] = tensors.contact_force_n[env_index, tensors.link_body[link]]
