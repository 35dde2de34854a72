"""The `Physics` interface on MuJoCo Warp, for GPU and CPU.

Each environment contains only the few boxes nearest to its robot. They are rewritten at every control step.
"""

# mypy: disable-error-code="valid-type"

from typing import Dict, Sequence
from xml.etree import ElementTree

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp
from typing_extensions import override

from cap_sim.scene.randomization import RobotParameters
from cap_training.physics.interface import STEP_S, Physics, RobotState, make_robot_state
from cap_training.physics.robot import LINK_COUNT, TORSO_LINK, RobotModel
from cap_training.physics.terrain import NO_HIT, TerrainData
from cap_training.structs import get_field_types

wp.set_module_options({"enable_backward": False})

ACTIVE_BOX_COUNT = 6
"""Enough for the stair treads under the longest stride."""
CONTACTS_PER_ENV, CONSTRAINTS_PER_ENV = 16, 64
_MIN_CONTACT_CAPACITY = 512
"""Environments share the contact buffer, and the contact counts of a small batch do not average out."""
_CONTACT_OVERFLOW_FLAGS = int(mjw.OverflowType.NEFC | mjw.OverflowType.BROADPHASE | mjw.OverflowType.NARROWPHASE)
_BOX_FIELDS = ("geom_pos", "geom_quat", "geom_size", "geom_aabb", "geom_rbound")
_RANDOMIZED_FIELDS = ("body_mass", "body_subtreemass", "body_ipos", "geom_friction", "dof_armature")
_UNUSED_BOX_POSITION_M = wp.constant(wp.vec3(0.0, 0.0, -100.0))
_BoxIndices = wp.types.vector(ACTIVE_BOX_COUNT, wp.int32)
_BoxDistances = wp.types.vector(ACTIVE_BOX_COUNT, wp.float32)


@wp.struct
class _MujocoArrays:
    """The arrays of MuJoCo Warp's model and data that the kernels access, under MuJoCo's names."""

    link_body: wp.array(dtype=int)
    """[link] MuJoCo body of each of `LINKS`."""
    qpos: wp.array2d(dtype=float)
    qvel: wp.array2d(dtype=float)
    qacc_warmstart: wp.array2d(dtype=float)
    xpos: wp.array2d(dtype=wp.vec3)
    xquat: wp.array2d(dtype=wp.quat)
    cfrc_ext: wp.array2d(dtype=wp.spatial_vector)
    overflow: wp.array(dtype=int)
    geom_pos: wp.array2d(dtype=wp.vec3)
    geom_quat: wp.array2d(dtype=wp.quat)
    geom_size: wp.array2d(dtype=wp.vec3)
    geom_aabb: wp.array3d(dtype=wp.vec3)
    geom_rbound: wp.array2d(dtype=float)


@wp.func
def _to_wxyz(xyzw: wp.quat) -> wp.quat:
    return wp.quat(xyzw[3], xyzw[0], xyzw[1], xyzw[2])


@wp.kernel
def _read_root_state(arrays: _MujocoArrays, robot: RobotState) -> None:
    env_index = wp.tid()
    qpos = arrays.qpos[env_index]
    qvel = arrays.qvel[env_index]
    position_m, rotation = wp.vec3(qpos[0], qpos[1], qpos[2]), wp.quat(qpos[4], qpos[5], qpos[6], qpos[3])
    robot.root_pose[env_index] = wp.transform(position_m, rotation)
    robot.linear_velocity_m_s[env_index] = wp.vec3(qvel[0], qvel[1], qvel[2])
    robot.angular_velocity_rad_s[env_index] = wp.vec3(qvel[3], qvel[4], qvel[5])
    if (arrays.overflow[env_index] & _CONTACT_OVERFLOW_FLAGS) != 0:
        robot.overflow_count[env_index] = robot.overflow_count[env_index] + 1
    arrays.overflow[env_index] = 0


@wp.kernel
def _read_links(arrays: _MujocoArrays, robot: RobotState) -> None:
    env_index, link = wp.tid()
    body = arrays.link_body[link]
    wxyz = arrays.xquat[env_index, body]
    rotation = wp.quat(wxyz[1], wxyz[2], wxyz[3], wxyz[0])
    robot.link_pose[env_index, link] = wp.transform(arrays.xpos[env_index, body], rotation)
    robot.contact_force_n[env_index, link] = wp.spatial_bottom(arrays.cfrc_ext[env_index, body])


@wp.kernel
def _write_root_state(arrays: _MujocoArrays, robot: RobotState, mask: wp.array(dtype=wp.bool)) -> None:
    env_index = wp.tid()
    if mask[env_index]:
        position_m = wp.transform_get_translation(robot.root_pose[env_index])
        wxyz = _to_wxyz(wp.transform_get_rotation(robot.root_pose[env_index]))
        for axis in range(3):
            arrays.qpos[env_index, axis] = position_m[axis]
            arrays.qvel[env_index, axis] = robot.linear_velocity_m_s[env_index][axis]
            arrays.qvel[env_index, 3 + axis] = robot.angular_velocity_rad_s[env_index][axis]
        for component in range(4):
            arrays.qpos[env_index, 3 + component] = wxyz[component]
        for dof in range(arrays.qvel.shape[1]):
            arrays.qacc_warmstart[env_index, dof] = 0.0


@wp.kernel
def _clear_constraints(
    jacobian: wp.array3d(dtype=float), force: wp.array2d(dtype=float), mask: wp.array(dtype=wp.bool)
) -> None:
    """The solver multiplies unused rows by zero, so a stale NaN in one would make every later step diverge."""
    env_index, row = wp.tid()
    if mask[env_index]:
        force[env_index, row] = 0.0
        for dof in range(jacobian.shape[2]):
            jacobian[env_index, row, dof] = 0.0


@wp.func
def _find_nearest_boxes(terrain: TerrainData, course: int, point_m: wp.vec3) -> _BoxIndices:
    """Return box indices sorted by the distance along each box's own x and y axes, padded with −1."""
    boxes, distances_m = _BoxIndices(-1), _BoxDistances(NO_HIT)
    for box in range(terrain.box_count[course]):
        local_m = wp.transform_point(wp.transform_inverse(terrain.box_pose[course, box]), point_m)
        outside_m = wp.abs(local_m) - terrain.box_half_size_m[course, box]
        candidate, candidate_m = int(box), float(wp.max(outside_m[0], outside_m[1]))
        is_inserted = bool(False)
        for slot in range(ACTIVE_BOX_COUNT):  # Insertion sort.
            is_inserted = is_inserted or candidate_m < distances_m[slot]
            if is_inserted:
                displaced, displaced_m = boxes[slot], distances_m[slot]
                boxes[slot] = candidate
                distances_m[slot] = candidate_m
                candidate, candidate_m = displaced, displaced_m
    return boxes


@wp.kernel
def _update_ground_geoms(arrays: _MujocoArrays, robot: RobotState, terrain: TerrainData) -> None:
    """Set geom 0 to the floor, and geom 1 + k to the k-th nearest box."""
    env_index = wp.tid()
    course = terrain.course_index[env_index]
    boxes = _find_nearest_boxes(terrain, course, wp.transform_get_translation(robot.root_pose[env_index]))
    arrays.geom_pos[env_index, 0] = wp.vec3(0.0, 0.0, terrain.floor_height_m[course])
    for slot in range(ACTIVE_BOX_COUNT):
        pose, half_size_m = wp.transform(_UNUSED_BOX_POSITION_M, wp.quat_identity()), wp.vec3(0.1)
        if boxes[slot] >= 0:
            pose = terrain.box_pose[course, boxes[slot]]
            half_size_m = terrain.box_half_size_m[course, boxes[slot]]
        arrays.geom_pos[env_index, 1 + slot] = wp.transform_get_translation(pose)
        arrays.geom_quat[env_index, 1 + slot] = _to_wxyz(wp.transform_get_rotation(pose))
        arrays.geom_size[env_index, 1 + slot] = half_size_m
        arrays.geom_aabb[env_index, 1 + slot, 1] = half_size_m
        arrays.geom_rbound[env_index, 1 + slot] = wp.length(half_size_m)


def _compile_model(robot_model: RobotModel) -> mujoco.MjModel:
    root = ElementTree.fromstring(robot_model.xml)
    solver = {"timestep": str(STEP_S), "iterations": "6", "ls_iterations": "8", "tolerance": "1e-5"}
    ElementTree.SubElement(ElementTree.SubElement(root, "option", solver), "flag", eulerdamp="disable")
    ground = ElementTree.Element("body", name="ground", mocap="true")  # Geoms of the world body are never updated.
    next(root.iter("worldbody")).insert(0, ground)
    for geom_type in ("plane", *["box"] * ACTIVE_BOX_COUNT):
        ElementTree.SubElement(ground, "geom", type=geom_type, size="1 1 1", contype="1", conaffinity="0")
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))


class MujocoWarpPhysics(Physics):
    """The joint state and the inputs in `robot_state` are views of MuJoCo Warp's arrays.

    Attributes:
        model: MuJoCo Warp's model, with one row of each randomized field for each environment.
    """

    supports_graph = True

    def __init__(
        self,
        robot_model: RobotModel,
        terrain: TerrainData,
        parameters: Sequence[RobotParameters],
        constraints_per_env: int = CONSTRAINTS_PER_ENV,
    ) -> None:
        num_envs, host_model = len(parameters), _compile_model(robot_model)
        self._terrain = terrain
        self.model = mjw.put_model(host_model, dict.fromkeys(_BOX_FIELDS + _RANDOMIZED_FIELDS, num_envs))
        self.model.opt.warn_overflow = False
        capacity = max(CONTACTS_PER_ENV * num_envs, _MIN_CONTACT_CAPACITY)
        self._data = data = mjw.make_data(host_model, nworld=num_envs, naconmax=capacity, njmax=constraints_per_env)
        link_bodies = [host_model.body(name).id for name in robot_model.link_body_names]
        self._randomize_model(host_model, link_bodies[TORSO_LINK], robot_model.motor_indices, parameters)

        self._arrays = _MujocoArrays()
        self._arrays.link_body = wp.array(link_bodies, dtype=int)
        for name in set(get_field_types(_MujocoArrays)) - {"link_body"}:
            setattr(self._arrays, name, getattr(self.model if name in _BOX_FIELDS else data, name))

        self.robot_state = robot = make_robot_state(num_envs, len(robot_model.motor_indices))
        robot.joint_position_rad, robot.joint_velocity_rad_s = data.qpos[:, 7:], data.qvel[:, 6:]
        robot.joint_torque_nm, robot.external_force_n = data.qfrc_applied[:, 6:], data.qfrc_applied[:, :3]

    @override
    def step(self) -> None:
        mjw.step(self.model, self._data)

    @override
    def read_state(self) -> None:
        mjw.rne_postconstraint(self.model, self._data)
        wp.launch(_read_root_state, self._data.nworld, [self._arrays, self.robot_state])
        wp.launch(_read_links, (self._data.nworld, LINK_COUNT), [self._arrays, self.robot_state])

    @override
    def write_state(self, mask: wp.array) -> None:
        wp.launch(_write_root_state, self._data.nworld, [self._arrays, self.robot_state, mask])
        wp.launch(_clear_constraints, self._data.efc.force.shape, [self._data.efc.J, self._data.efc.force, mask])
        wp.launch(_update_ground_geoms, self._data.nworld, [self._arrays, self.robot_state, self._terrain])
        mjw.kinematics(self.model, self._data)
        wp.launch(_read_links, (self._data.nworld, LINK_COUNT), [self._arrays, self.robot_state])

    @override
    def get_state(self) -> Dict[str, wp.array]:
        return {name: getattr(self._arrays, name) for name in ("qpos", "qvel", "qacc_warmstart", *_BOX_FIELDS)}

    @override
    def close(self) -> None:
        """Do nothing: any number of MuJoCo Warp simulations may exist at once."""

    def _randomize_model(
        self, host_model: mujoco.MjModel, torso: int, motor_indices: np.ndarray, parameters: Sequence[RobotParameters]
    ) -> None:
        arrays = [getattr(self.model, name).numpy() for name in _RANDOMIZED_FIELDS]
        mass_kg, subtree_mass_kg, com_m, friction, armature_kg_m2 = arrays
        armature_kg_m2[:, 6:] = [robot.hardware.variant.rotor_inertia_kg_m2[motor_indices] for robot in parameters]
        payload_kg = np.array([robot.payload_kg for robot in parameters])
        mass_kg[:, torso] += payload_kg
        com_m[:, torso] += np.array([robot.com_shift_m for robot in parameters])
        friction[:, :, 0] = np.array([[robot.friction] for robot in parameters])
        torso_and_ancestors = [torso]
        while torso_and_ancestors[-1]:
            torso_and_ancestors.append(host_model.body_parentid[torso_and_ancestors[-1]])
        subtree_mass_kg[:, torso_and_ancestors] += payload_kg[:, None]
        for name, array in zip(_RANDOMIZED_FIELDS, arrays):
            getattr(self.model, name).assign(array)
