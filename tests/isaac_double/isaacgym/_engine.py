"""Replaces PhysX by one MuJoCo model for each actor, which contains the boxes of the mesh near that actor."""

import copy
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np

DOF_PROPERTIES = np.dtype(
    [("driveMode", "i4"), *((name, "f4") for name in ("effort", "stiffness", "damping", "friction", "armature"))]
)
EFFORT_MODE = 3
BOX_SLOTS, REACH_M, RELOAD_DISTANCE_M = 24, 1.2, 0.25


class Boxes(NamedTuple):
    center_m: np.ndarray
    axes: np.ndarray
    """[box, axis, xyz]"""
    half_m: np.ndarray


def extract_boxes(vertices_m, triangles):
    """Split a mesh into its connected components. Each must be a closed box, with every triangle facing out."""
    triangles = triangles.astype(np.int64)
    edges = np.stack([triangles, np.roll(triangles, -1, 1)], -1).reshape(-1, 2)
    forward_keys, reverse_keys = (np.sort(edges @ keys) for keys in ((len(vertices_m), 1), (1, len(vertices_m))))
    assert np.array_equal(forward_keys, reverse_keys), "The mesh has holes, or triangles that face opposite ways."
    component, previous = np.arange(len(vertices_m)), None
    while not np.array_equal(component, previous):
        previous = component.copy()
        np.minimum.at(component, edges[:, 0], previous[edges[:, 1]])
    assert set(np.unique(component[triangles[:, 0]], return_counts=True)[1]) == {12}
    corners_m = vertices_m.astype(float)[triangles[np.argsort(component[triangles[:, 0]])]].reshape(-1, 12, 3, 3)

    normals = np.cross(corners_m[:, :, 1] - corners_m[:, :, 0], corners_m[:, :, 2] - corners_m[:, :, 0])
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    points_m = corners_m.reshape(-1, 36, 3)
    center_m = (points_m.min(1) + points_m.max(1)) / 2
    assert (((corners_m[:, :, 0] - center_m[:, None]) * normals).sum(-1) > 0).all(), "PhysX ignores back faces."
    first = normals[:, 0]
    second = normals[np.arange(len(first)), np.abs(np.einsum("sk,stk->st", first, normals)).argmin(1)]
    axes = np.stack([first, second, np.cross(first, second)], 1)
    reach_m = np.abs(np.einsum("sak,spk->spa", axes, points_m - center_m[:, None]))
    assert np.ptp(reach_m, axis=1).max() < 0.01, "A component is not a box."
    return Boxes(center_m, axes, reach_m.mean(1))


class UrdfAsset:
    """A URDF, parsed by MuJoCo's importer. Sibling bodies are reversed, since an importer may choose any order."""

    def __init__(self, urdf, has_capsules, drive_mode):
        source = ElementTree.fromstring(urdf)
        ElementTree.SubElement(ElementTree.SubElement(source, "mujoco"), "compiler", fusestatic="false")
        model = mujoco.MjModel.from_xml_string(ElementTree.tostring(source, encoding="unicode"))
        with tempfile.TemporaryDirectory() as directory:
            mujoco.mj_saveLastXML(f"{directory}/robot.xml", model)
            (self.root,) = ElementTree.fromstring(Path(directory, "robot.xml").read_text()).find("worldbody")
        for body in list(self.root.iter("body")):
            body[:] = [child for child in body if child.tag != "body"] + body.findall("body")[::-1]
        for geom in self.root.iter("geom"):
            if has_capsules and geom.get("type") == "cylinder":
                geom.set("type", "capsule")
        efforts = {joint.get("name"): float(joint.find("limit").get("effort")) for joint in source.iter("joint")}
        rows = [(drive_mode, efforts[joint.get("name")], 0, 0, 0, 0) for joint in self.root.iter("joint")]
        self.dofs = np.array(rows, DOF_PROPERTIES)


class Actor:
    def __init__(self, asset, position_m, filter_bits):
        self.root, self.dofs = copy.deepcopy(asset.root), asset.dofs.copy()
        self.shapes = [(1.0, filter_bits) for _ in self.root.iter("geom")]
        self.root.set("pos", " ".join(map(str, position_m)))
        self._loaded_at_m = np.full(3, np.inf)

    def compile(self, simulation):
        (ground_friction,) = simulation.ground_frictions
        document = ElementTree.Element("mujoco")
        ElementTree.SubElement(document, "compiler", angle="radian")
        options = {"timestep": str(simulation.step_s), "gravity": " ".join(map(str, simulation.gravity_m_s2))}
        ElementTree.SubElement(ElementTree.SubElement(document, "option", options), "flag", midphase="disable")
        scene = ElementTree.SubElement(document, "worldbody")
        robot = copy.deepcopy(self.root)
        robot.insert(0, ElementTree.Element("freejoint"))
        scene.append(robot)
        for joint, armature in zip(robot.iter("joint"), self.dofs["armature"]):
            joint.set("armature", str(armature))
        for index, (geom, (friction, bits)) in enumerate(zip(robot.iter("geom"), self.shapes)):
            affinity = sum(2 << other for other, (_, other_bits) in enumerate(self.shapes) if not bits & other_bits)
            mean_friction = (friction + ground_friction) / 2
            contact = {
                "contype": 2 << index,
                "conaffinity": 1 | affinity,
                "friction": mean_friction,
                "condim": 3 if mean_friction else 1,
            }
            geom.attrib.update({key: str(value) for key, value in contact.items()}, priority="1")
        ground = ElementTree.SubElement(scene, "body", mocap="true")
        for geom_type in ["plane"] * simulation.has_plane + ["box"] * BOX_SLOTS:
            ElementTree.SubElement(ground, "geom", type=geom_type, size="1 1 1", pos=f"0 0 {-9 * (geom_type == 'box')}")
        self.model = mujoco.MjModel.from_xml_string(ElementTree.tostring(document, encoding="unicode"))
        self.data = mujoco.MjData(self.model)
        self._bodies = slice(1, self.model.nbody - 1)
        mujoco.mj_forward(self.model, self.data)

    def step(self, boxes):
        """The inputs last for one step, and the state is kept in single precision."""
        model, data = self.model, self.data
        if boxes and np.linalg.norm(data.qpos[:3] - self._loaded_at_m) > RELOAD_DISTANCE_M:
            self._load_nearby_boxes(boxes)
        mujoco.mj_step(model, data)
        data.qpos[:] = data.qpos.astype(np.float32)
        data.qfrc_applied[:] = data.xfrc_applied[:] = 0

    def set_root(self, state):
        rotation = np.empty(9)
        self.data.qpos[:7] = state[[0, 1, 2, 6, 3, 4, 5]]
        assert abs(np.linalg.norm(state[3:7]) - 1) < 1e-3
        mujoco.mju_quat2Mat(rotation, self.data.qpos[3:7])
        rotation = rotation.reshape(3, 3)
        self.data.qvel[:3] = state[7:10] - np.cross(state[10:], rotation @ self.model.body_ipos[1])
        self.data.qvel[3:6] = state[10:] @ rotation
        self.data.qacc_warmstart[:] = 0

    def set_dof_states(self, states):
        self.data.qpos[7:], self.data.qvel[6:] = states.reshape(-1, 2).T

    def set_efforts(self, efforts):
        limit = self.dofs["effort"] * (self.dofs["driveMode"] == EFFORT_MODE)
        self.data.qfrc_applied[6:] = np.clip(efforts, -limit, limit)

    def set_forces(self, forces_n):
        self.data.xfrc_applied[self._bodies, :3] = forces_n.reshape(-1, 3)

    def set_torques(self, torques_nm):
        self.data.xfrc_applied[self._bodies, 3:] = torques_nm.reshape(-1, 3)

    def get_dof_states(self):
        return np.stack([self.data.qpos[7:], self.data.qvel[6:]], -1)

    def get_roots(self):
        return self.get_bodies()[:1]

    def get_bodies(self):
        """Return [body, 13]: position, xyzw, center-of-mass velocity and angular velocity, in the scene frame."""
        data = self.data
        for update in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            update(self.model, data)
        angular_velocity = data.cvel[:, :3]
        velocity = data.cvel[:, 3:] + np.cross(angular_velocity, data.xipos - data.subtree_com[1])
        return np.hstack([data.xpos, data.xquat[:, [1, 2, 3, 0]], velocity, angular_velocity])[self._bodies]

    def get_contacts(self):
        """Return [body, 3] net contact forces in newtons. As in PhysX, they exclude friction."""
        forces_n, wrench = np.zeros((self.model.nbody, 3)), np.empty(6)
        for index, contact in enumerate(self.data.contact):
            mujoco.mj_contactForce(self.model, self.data, index, wrench)
            first_body, second_body = self.model.geom_bodyid[contact.geom]
            forces_n[second_body] += wrench[0] * contact.frame[:3]
            forces_n[first_body] -= wrench[0] * contact.frame[:3]
        return forces_n[self._bodies]

    def _load_nearby_boxes(self, boxes):
        model, self._loaded_at_m = self.model, self.data.qpos[:3].copy()
        outside_m = np.abs(np.einsum("sak,sk->sa", boxes.axes, self._loaded_at_m - boxes.center_m)) - boxes.half_m
        (near,) = np.nonzero(outside_m.max(1) < REACH_M + RELOAD_DISTANCE_M)
        assert len(near) <= BOX_SLOTS
        model.geom_contype[-BOX_SLOTS:] = np.arange(BOX_SLOTS) < len(near)
        model.geom_conaffinity[-BOX_SLOTS:] = 0
        for geom, box in enumerate(near, model.ngeom - BOX_SLOTS):
            model.geom_pos[geom], model.geom_size[geom] = boxes.center_m[box], boxes.half_m[box]
            model.geom_aabb[geom, 3:] = boxes.half_m[box]
            model.geom_rbound[geom] = np.linalg.norm(boxes.half_m[box])
            model.geom_sameframe[geom] = 0
            mujoco.mju_mat2Quat(model.geom_quat[geom], boxes.axes[box].T.ravel())


class Simulation:
    """As in the GPU pipeline, a write takes effect in the next step. Until then, every refresh is stale."""

    def __init__(self, step_s, gravity_m_s2):
        self.step_s, self.gravity_m_s2 = step_s, gravity_m_s2
        self.has_plane, self.boxes, self.ground_frictions = False, None, set()
        self.actors, self.groups, self.tensors = [], set(), {}
        self.is_running = False
        self._submitted = {}

    def prepare(self):
        for actor in self.actors:
            actor.compile(self)
        self.tensors = {name: self._collect(name) for name in ("roots", "dof_states", "bodies", "contacts")}

    def refresh(self, name):
        assert not self.is_running, "On a CPU, fetch the results first."
        self.tensors[name][:] = self._collect(name)
        return True

    def submit(self, setter, values, size, indices=None, count=None):
        assert setter not in self._submitted, "A setter may be called only once in a step."
        assert indices is None or 0 < count == len(indices._read("int32"))
        self._submitted[setter] = values._read(size=size).reshape(len(self.actors), -1).copy(), indices
        return True

    def simulate(self):
        assert self.tensors, "The simulation is not prepared, or destroyed."
        for setter, (rows, indices) in self._submitted.items():
            for index in range(len(rows)) if indices is None else indices._read("int32"):
                getattr(self.actors[index], setter)(rows[index])
        for actor in self.actors:
            actor.step(self.boxes)
        self._submitted, self.is_running = {}, True

    def destroy(self):
        for tensor in self.tensors.values():
            tensor[:] = np.nan
        self.tensors = {}

    def _collect(self, name):
        return np.concatenate([getattr(actor, f"get_{name}")() for actor in self.actors]).astype(np.float32)
