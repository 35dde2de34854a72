"""The G1 of `cap_sim`, reduced for training to two legs, an optional waist and nine colliders."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np

from cap_core.bundle.manifest import ControlSpec
from cap_core.robot import g1
from cap_core.robot.kinematics import FEET, PELVIS, TORSO, read_links
from cap_sim.scene.g1_model import build_g1_xml

LINKS = (
    PELVIS,
    TORSO,
    *FEET,
    "left_hip_yaw_link",
    "right_hip_yaw_link",
    "left_knee_link",
    "right_knee_link",
)
"""The links whose poses and contact forces the environment reads."""
TORSO_LINK, FIRST_FOOT_LINK, FIRST_LEG_LINK, LINK_COUNT = 1, 2, 4, len(LINKS)

MODE_MACHINE = 5
"""The G1 variant with 29 joints and hips geared 14.3/22.5."""
_WAIST_ROLL_PITCH_MOTORS = (13, 14)


class Shape(NamedTuple):
    """A box, or a capsule along z with half sizes (radius, radius, half length), in its link's frame."""

    link: int
    is_capsule: bool
    position_m: np.ndarray
    quat_xyzw: np.ndarray
    half_size_m: np.ndarray


@dataclass(frozen=True)
class RobotModel:
    """The simulator-independent description of the robot."""

    xml: str
    """MJCF without a floor and without actuators."""
    motor_indices: np.ndarray
    """[joint] index of each joint's G1 motor. The twelve leg joints come first."""
    link_body_names: tuple[str, ...]
    """The body in `xml` that contains each of `LINKS`. With a rigid waist, the torso is part of the pelvis."""
    torso_in_pelvis_m: np.ndarray
    """[3] origin of the torso's body in the pelvis frame, with the waist upright."""
    leg_shapes: tuple[Shape, ...]
    """The parts of the robot that the camera can see. They are the same shapes as in `cap sim`."""
    sole_corners_m: np.ndarray
    """[4, 3] contact points in the foot frame: right heel, right toe, left heel and left toe corner."""


def make_robot_model(control: ControlSpec, compliant_waist: bool) -> RobotModel:
    """Build the reduced model. The arms are fused to the torso in the hold pose of `control`."""
    motor_indices = np.array([*range(g1.NUM_LEG_MOTORS), *(_WAIST_ROLL_PITCH_MOTORS if compliant_waist else ())])
    variant = replace(g1.get_variant(MODE_MACHINE), present=np.isin(np.arange(g1.NUM_MOTORS), motor_indices))
    full_xml = build_g1_xml(variant)
    full_model = mujoco.MjModel.from_xml_string(full_xml)
    root = ElementTree.fromstring(full_xml)
    ElementTree.SubElement(root, "compiler", fusestatic="true")
    bodies = {body.attrib["name"]: body for body in root.iter("body")}
    joints = {joint.attrib["name"]: joint for joint in root.iter("joint")}
    pose_rad = control.get_pose_and_gains()[0]
    sole_corners_m, sole_radius_m = _compute_sole_capsules(full_model)

    for link in read_links():
        body, motor = bodies[link.name], link.motor_index
        if motor is not None and variant.present[motor]:
            joints[g1.get_joint_name(motor)].set("armature", str(variant.rotor_inertia_kg_m2[motor]))
        elif motor is not None:
            joint_quat, body_quat = np.empty(4), np.empty(4)
            mujoco.mju_axisAngle2Quat(joint_quat, link.axis, float(pose_rad[motor]))
            mujoco.mju_mulQuat(body_quat, link.quat_wxyz, joint_quat)
            body.set("quat", _format_vector(body_quat))
        _simplify_colliders(body, sole_corners_m, sole_radius_m)

    upright = mujoco.MjData(full_model)
    mujoco.mj_kinematics(full_model, upright)
    torso = TORSO if compliant_waist else PELVIS
    return RobotModel(
        xml=ElementTree.tostring(root, encoding="unicode"),
        motor_indices=motor_indices,
        link_body_names=tuple(torso if name == TORSO else name for name in LINKS),
        torso_in_pelvis_m=upright.body(torso).xpos - upright.body(PELVIS).xpos,
        leg_shapes=tuple(_read_shape(full_model, link) for link in range(FIRST_FOOT_LINK, LINK_COUNT)),
        sole_corners_m=sole_corners_m,
    )


def _read_shape(model: mujoco.MjModel, link: int) -> Shape:
    geom = model.geom(model.body(LINKS[link]).geomadr[0])
    is_capsule = bool(geom.type[0] == mujoco.mjtGeom.mjGEOM_CAPSULE)
    half_size_m = geom.size[[0, 0, 1]] if is_capsule else geom.size.copy()
    return Shape(link, is_capsule, geom.pos.copy(), np.roll(geom.quat, -1), half_size_m)


def _compute_sole_capsules(model: mujoco.MjModel) -> tuple[np.ndarray, float]:
    """Return the [4, 3] contact points in the foot frame and the radius, in meters, of two capsules along the sole.

    The capsules are as long and as thick as the foot's box in `cap sim`.
    """
    box = _read_shape(model, FIRST_FOOT_LINK)
    radius_m = float(box.half_size_m[2])
    signs = np.array([(-1, -1, -1), (1, -1, -1), (-1, 1, -1), (1, 1, -1)])
    return box.position_m + signs * (box.half_size_m - (radius_m, 0, 0)), radius_m


def _simplify_colliders(body: ElementTree.Element, sole_corners_m: np.ndarray, sole_radius_m: float) -> None:
    """Keep only capsules, which have closed-form contacts with boxes. Only the feet have friction."""
    name = body.attrib["name"]
    for geom in body.findall("geom"):
        geom.set("priority", "1")  # Contacts use the robot's friction, not the ground's.
        if name in FEET:
            for endpoints_m in (sole_corners_m + np.array([0, 0, sole_radius_m])).reshape(2, 6):
                attributes = {key: geom.attrib[key] for key in ("contype", "conaffinity", "priority")}
                attributes.update(type="capsule", size=str(sole_radius_m), fromto=_format_vector(endpoints_m))
                ElementTree.SubElement(body, "geom", attributes)
        if name == PELVIS or name in LINKS[FIRST_LEG_LINK:]:
            geom.set("condim", "1")
        else:
            body.remove(geom)


def _format_vector(values: np.ndarray) -> str:
    return " ".join(map(str, values))
