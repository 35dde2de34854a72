"""The G1's link table and forward kinematics."""

from __future__ import annotations

import csv
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cap_core.utils.rotation import quat_to_matrix

PELVIS, TORSO = "pelvis", "torso_link"
FEET = ("left_ankle_roll_link", "right_ankle_roll_link")


@dataclass(frozen=True)
class Link:
    """One row of `g1_links.csv`. `pos_m` and `quat_wxyz` are in the parent's frame, the rest in the link's frame.

    `inertia_kg_m2` holds the principal moments. `bbox_min_m` and `bbox_max_m` bound the link's outer shell.
    """

    motor_index: int | None
    name: str
    parent: str
    pos_m: np.ndarray
    quat_wxyz: np.ndarray
    axis: np.ndarray
    mass_kg: np.ndarray
    com_m: np.ndarray
    inertia_quat_wxyz: np.ndarray
    inertia_kg_m2: np.ndarray
    bbox_min_m: np.ndarray
    bbox_max_m: np.ndarray


class Pose(NamedTuple):
    """A frame's origin [3], and its rotation matrix [3, 3], whose columns are its axes."""

    position_m: np.ndarray
    rotation: np.ndarray


@functools.lru_cache(maxsize=None)
def read_links() -> tuple[Link, ...]:
    """Return all links, each after its parent, starting with the pelvis."""
    with Path(__file__).with_name("g1_links.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return tuple(
        Link(
            int(motor_index) if (motor_index := row.pop("motor_index")) else None,
            row.pop("link"),
            row.pop("parent"),
            **{column: np.array(text.split(), float) for column, text in row.items()},
        )
        for row in rows
    )


def compute_link_poses(quat_wxyz: np.ndarray, q_rad: np.ndarray) -> dict[str, Pose]:
    """Compute the forward kinematics.

    Args:
        quat_wxyz: The pelvis' orientation in the world frame, [4].
        q_rad: The joint angles in motor order, [29].

    Returns:
        Each link's pose by name, in a frame with the world's axes and the pelvis at its origin.
    """
    poses = {PELVIS: Pose(np.zeros(3), quat_to_matrix(quat_wxyz))}
    for link in read_links()[1:]:
        position_m, rotation = poses[link.parent]
        index = link.motor_index
        joint_rotation = np.eye(3) if index is None else cv2.Rodrigues(link.axis * q_rad[index])[0]
        link_rotation = rotation @ quat_to_matrix(link.quat_wxyz) @ joint_rotation
        poses[link.name] = Pose(position_m + rotation @ link.pos_m, link_rotation)
    return poses
