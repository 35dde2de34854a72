"""The built-in MuJoCo model of the G1, generated from the link table without meshes."""

from __future__ import annotations

from typing import Iterable, Sequence
from xml.etree import ElementTree

import numpy as np

from cap_core.robot import g1
from cap_core.robot.kinematics import FEET, PELVIS, TORSO, Link, read_links

JOINT_FRICTION_NM = 0.2

_SOLE_INSET_M = 0.012
"""The shell's outline is rounded, so the flat part of the sole is smaller than its bounding box."""
_SOLE_THICKNESS_M = 0.025
_SHOULDER_TOP_M = 0.31
_HEAD_RADIUS_M = 0.07
_LIGHT_RGBA, _DARK_RGBA = "0.78 0.79 0.82 1", "0.17 0.18 0.2 1"


def build_g1_xml(variant: g1.Variant) -> str:
    """Return the robot alone as MJCF. A joint that `variant` lacks is fixed at zero, and its link keeps its mass."""
    root = ElementTree.Element("mujoco", model="g1")
    ElementTree.SubElement(root, "compiler", angle="radian")
    bodies = {"": ElementTree.SubElement(root, "worldbody")}
    links = read_links()
    for link in links:
        body = bodies[link.name] = _add_element(
            bodies[link.parent], "body", name=link.name, pos=link.pos_m, quat=link.quat_wxyz
        )
        inertia = {"quat": link.inertia_quat_wxyz, "diaginertia": link.inertia_kg_m2}
        _add_element(body, "inertial", pos=link.com_m, mass=link.mass_kg, **inertia)
        if link.motor_index is None:
            _add_element(body, "freejoint")
        elif variant.present[link.motor_index]:
            joint, joint_name = g1.JOINTS[link.motor_index], g1.get_joint_name(link.motor_index)
            _add_element(body, "joint", name=joint_name, axis=link.axis, range=(joint.lower_rad, joint.upper_rad))
        for geom in _make_geoms(link, links):
            _add_element(body, "geom", **_get_collision_masks(link), **geom)
    return ElementTree.tostring(root, encoding="unicode")


def _add_element(parent: ElementTree.Element, tag: str, **attributes: str | Iterable[float]) -> ElementTree.Element:
    text = {key: value if isinstance(value, str) else " ".join(map(str, value)) for key, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, text)


def _get_collision_masks(link: Link) -> dict[str, str]:
    """All links collide with the course (mask 1). From the thigh down, the legs also collide with each other (2)."""
    is_lower_leg = link.name.endswith(("hip_yaw_link", "knee_link", "ankle_roll_link"))
    is_left = link.name.startswith("left")
    return {
        "contype": "2" if is_lower_leg and is_left else "0",
        "conaffinity": "3" if is_lower_leg and not is_left else "1",
    }


def _make_geoms(link: Link, links: Sequence[Link]) -> list[dict[str, str | Iterable[float]]]:
    """Return the attributes of primitive geoms that fill the link's bounding box, in the link's frame."""
    low, high = link.bbox_min_m, link.bbox_max_m
    if link.name in FEET:
        inset = np.array([_SOLE_INSET_M, _SOLE_INSET_M, 0])
        return [_make_box(low + inset, np.append((high - inset)[:2], low[2] + _SOLE_THICKNESS_M), _DARK_RGBA)]
    if link.name == TORSO:
        head = {"type": "sphere", "size": [_HEAD_RADIUS_M], "pos": (0, 0, high[2] - _HEAD_RADIUS_M), "rgba": _DARK_RGBA}
        neck = _make_capsule(
            np.array([0, 0, _SHOULDER_TOP_M]), np.array([0, 0, high[2] - _HEAD_RADIUS_M]), 0.03, _DARK_RGBA
        )
        return [_make_box(low, np.append(high[:2], _SHOULDER_TOP_M), _LIGHT_RGBA), head, neck]  # type: ignore[list-item]
    half_size = (high - low) / 2
    if link.name.endswith("hip_yaw_link"):  # The thigh runs diagonally through its box, to the knee.
        knee = next(child for child in links if child.parent == link.name)
        return [_make_capsule(np.zeros(3), knee.pos_m, half_size.min(), _LIGHT_RGBA)]
    radius = np.sort(half_size)[:2].mean()
    half_axis = np.eye(3)[half_size.argmax()] * max(half_size.max() - radius, 1e-3)
    color = _DARK_RGBA if link.name == PELVIS or "pitch" in link.name else _LIGHT_RGBA
    return [_make_capsule(low + half_size - half_axis, low + half_size + half_axis, radius, color)]


def _make_box(low: np.ndarray, high: np.ndarray, rgba: str) -> dict[str, str | Iterable[float]]:
    return {"type": "box", "pos": (low + high) / 2, "size": (high - low) / 2, "rgba": rgba}


def _make_capsule(start: np.ndarray, end: np.ndarray, radius: float, rgba: str) -> dict[str, str | Iterable[float]]:
    return {"type": "capsule", "fromto": (*start, *end), "size": [radius], "rgba": rgba}
