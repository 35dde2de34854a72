"""Arranges the courses in Isaac Gym's single scene, and builds one triangle mesh of them.

Courses are stacked in layers. Side by side they would span a kilometer, where float32 has a resolution of 0.1 mm.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from cap_core.utils.rotation import rotate_vectors
from cap_sim.terrains.courses import GOAL_X_M
from cap_training.physics.terrain import TerrainData

_MIN_FLOOR_BOUNDS_M = ((-4.0, -4.0), (GOAL_X_M + 2.0, 4.0))
"""Lower and upper (x, y) corner that every floor covers. A floor also extends under all boxes."""
_FLOOR_THICKNESS_M = 0.5
_CLEARANCE_M = 2.0
"""Distance between the boxes of two courses. A robot can neither step across it nor reach up through it."""
_OPEN_SPACING_M, _OPEN_HEIGHT_M = 4.0, 10.0
"""Spacing of the courses that have no boxes, and the free height above them."""

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32)
_FACES = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
"""Counterclockwise when seen from outside, since PhysX collides only with front faces."""
_TRIANGLES = _FACES[:, (0, 1, 2, 0, 2, 3)].reshape(-1, 3)


class GroundMesh(NamedTuple):
    """A mesh of closed boxes, above an infinite plane at height 0 that is the floor of the courses without boxes."""

    origin_m: np.ndarray
    """[copy, course, 3] origin of each course in the scene frame. Environment k uses copy k modulo the copy count."""
    vertices_m: np.ndarray
    """[vertex, 3], in the scene frame."""
    triangles: np.ndarray
    """[triangle, 3] vertex indices."""


def make_ground_mesh(terrain: TerrainData) -> GroundMesh:
    """Arrange at least half as many courses as there are environments, with copies of the courses if necessary.

    Overlapping robots do not collide, but the broad phase of PhysX still lists every pair of them.
    """
    is_open = terrain.box_count.numpy() == 0
    copy_count = max(len(terrain.course_index) // len(is_open), 1)
    (stacked_courses,) = np.nonzero(~is_open)

    course, corners_m = _compute_box_corners(terrain)
    min_floor_m = np.array([(*_MIN_FLOOR_BOUNDS_M[0], -_FLOOR_THICKNESS_M), (*_MIN_FLOOR_BOUNDS_M[1], 0)])
    points_m = np.concatenate([corners_m.reshape(-1, 3), min_floor_m])
    low_m, high_m = points_m.min(0), points_m.max(0)
    slab_m = np.where(_CORNERS > 0, (*high_m[:2], 0), (*low_m[:2], -_FLOOR_THICKNESS_M))
    course = np.append(course, stacked_courses)
    corners_m = np.concatenate([corners_m, np.tile(slab_m, (len(stacked_courses), 1, 1))])

    cell_m = np.ceil(high_m - low_m + _CLEARANCE_M)
    lowest_floor_m = np.array([0, 0, math.ceil(_OPEN_HEIGHT_M - low_m[2])])
    origin_m = np.zeros((copy_count, len(is_open), 3), np.float32)
    origin_m[:, is_open] = make_square_grid_m(copy_count * is_open.sum(), _OPEN_SPACING_M).reshape(copy_count, -1, 3)
    cells_m = _stack_cells_m(copy_count * len(stacked_courses), cell_m)
    origin_m[:, stacked_courses] = lowest_floor_m + cells_m.reshape(copy_count, -1, 3)

    vertices_m = (origin_m[:, course, None] + corners_m).reshape(-1, 3).astype(np.float32)
    triangles = (np.arange(0, len(vertices_m), 8)[:, None, None] + _TRIANGLES).reshape(-1, 3).astype(np.uint32)
    origin_m[..., 2] -= terrain.floor_height_m.numpy()
    return GroundMesh(origin_m, vertices_m, triangles)


def make_square_grid_m(count: int, spacing_m: float) -> np.ndarray:
    """Return [count, 3] points on a square grid at height 0, centered on the origin."""
    side = max(math.ceil(math.sqrt(count)), 1)
    row, column = np.divmod(np.arange(count), side)
    return spacing_m * np.stack([row - side // 2, column - side // 2, np.zeros(count)], -1)


def _compute_box_corners(terrain: TerrainData) -> tuple[np.ndarray, np.ndarray]:
    """Return the [box] course indices and the [box, 8, 3] corners, with heights relative to the course's floor."""
    course, box = np.nonzero(np.arange(terrain.box_pose.shape[1]) < terrain.box_count.numpy()[:, None])
    pose, half_size_m = terrain.box_pose.numpy()[course, box, None], terrain.box_half_size_m.numpy()[course, box, None]
    corners_m = pose[..., :3] + rotate_vectors(pose[..., 3:], _CORNERS * half_size_m)
    corners_m[..., 2] -= terrain.floor_height_m.numpy()[course, None]
    return course, corners_m


def _stack_cells_m(count: int, cell_m: np.ndarray) -> np.ndarray:
    """Return [count, 3] positions of cells of size `cell_m`, which fill the upper half of a cube around the origin."""
    half_side_m = (max(count, 1) * cell_m.prod() / 4) ** (1 / 3)
    rows, columns = np.ceil(2 * half_side_m / cell_m[:2]).astype(int)
    layer, index_in_layer = np.divmod(np.arange(count), rows * columns)
    row, column = np.divmod(index_in_layer, columns)
    return cell_m * np.stack([row - rows // 2, column - columns // 2, layer], -1)
