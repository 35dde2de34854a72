"""Converts the robot to URDF, the format that Isaac Gym's public G1 tasks load."""

from __future__ import annotations

import math
from typing import Iterable
from xml.etree import ElementTree

import mujoco
import numpy as np

from cap_core.utils.rotation import quat_to_euler, quat_to_matrix

UNLIMITED = 1000.0
"""A torque or velocity limit that is never reached. The environment's motor model applies the real limits."""
PELVIS_BODY = 1
"""In a compiled `RobotModel.xml`, body 0 is the world body, and body 2 + k is the child of joint k."""


def build_robot_urdf(model: mujoco.MjModel, torso: str, com_shift_m: np.ndarray) -> str:
    """Return the URDF of a compiled `RobotModel.xml`. Capsules become cylinders, which the importer must convert back.

    Args:
        model: The compiled model.
        torso: Name of the body whose center of mass is shifted.
        com_shift_m: [3] shift, in that body's frame.
    """
    root = ElementTree.Element("robot", name="g1")
    for body in map(model.body, range(PELVIS_BODY, model.nbody)):
        link = ElementTree.SubElement(root, "link", name=body.name)
        _add_inertial(link, model, body.id, com_shift_m * (body.name == torso))
        for geom in np.flatnonzero(model.geom_bodyid == body.id).tolist():
            _add_collider(link, model, geom)
        if body.id != PELVIS_BODY:
            _add_joint(root, model, body.id)
    return ElementTree.tostring(root, encoding="unicode")


def _add_inertial(link: ElementTree.Element, model: mujoco.MjModel, body: int, com_shift_m: np.ndarray) -> None:
    """Write the inertia in the link frame, so that the result does not depend on the importer rotating it."""
    rotation = quat_to_matrix(model.body_iquat[body])
    inertia_kg_m2 = (rotation * model.body_inertia[body]) @ rotation.T
    entries = {f"i{'xyz'[row]}{'xyz'[col]}": [inertia_kg_m2[row, col]] for row, col in zip(*np.triu_indices(3))}
    inertial = ElementTree.SubElement(link, "inertial")
    _add_element(inertial, "origin", xyz=model.body_ipos[body] + com_shift_m, rpy=(0, 0, 0))
    _add_element(inertial, "mass", value=[model.body_mass[body]])
    _add_element(inertial, "inertia", **entries)


def _add_collider(link: ElementTree.Element, model: mujoco.MjModel, geom: int) -> None:
    x, y, z = quat_to_matrix(model.geom_quat[geom])[:, 2]
    radius_m, half_length_m, _ = model.geom_size[geom]
    collision = ElementTree.SubElement(link, "collision", name=f"capsule_{geom}")
    _add_element(
        collision, "origin", xyz=model.geom_pos[geom], rpy=(0, math.atan2(math.hypot(x, y), z), math.atan2(y, x))
    )
    _add_element(
        ElementTree.SubElement(collision, "geometry"), "cylinder", radius=[radius_m], length=[2 * half_length_m]
    )


def _add_joint(root: ElementTree.Element, model: mujoco.MjModel, body: int) -> None:
    hinge = model.joint(model.body_jntadr[body])
    joint = ElementTree.SubElement(root, "joint", name=hinge.name, type="revolute")
    ElementTree.SubElement(joint, "parent", link=model.body(model.body_parentid[body]).name)
    ElementTree.SubElement(joint, "child", link=model.body(body).name)
    _add_element(joint, "origin", xyz=model.body_pos[body], rpy=quat_to_euler(model.body_quat[body]))
    _add_element(joint, "axis", xyz=hinge.axis)
    _add_element(joint, "limit", lower=hinge.range[:1], upper=hinge.range[1:], effort=[UNLIMITED], velocity=[UNLIMITED])


def _add_element(parent: ElementTree.Element, tag: str, **attributes: Iterable[float]) -> None:
    ElementTree.SubElement(parent, tag, {key: " ".join(f"{x:.9g}" for x in row) for key, row in attributes.items()})
