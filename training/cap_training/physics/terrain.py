"""Courses as arrays of oriented boxes, from which collisions, ground heights and depth are all computed."""

# Warp reads these annotations at run time, in a form that mypy rejects.
# mypy: disable-error-code="valid-type"

from typing import Sequence

import numpy as np
import warp as wp

from cap_core.utils.rotation import rotate_vectors
from cap_sim.terrains.courses import Course
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})

NO_HIT = 1.0e6
"""The distance of a ray that hits nothing."""
_RAY_START_HEIGHT_M = 8.0
"""Above every box."""


@wp.struct
class TerrainData:
    """All courses, and the course of each environment. A course's floor is a horizontal plane, not one of its boxes."""

    course_index: wp.array(dtype=int)
    """[env]."""
    floor_height_m: wp.array(dtype=float)
    """[course]."""
    box_count: wp.array(dtype=int)
    """[course]."""
    box_pose: wp.array2d(dtype=wp.transform)
    """[course, box], in the world frame."""
    box_half_size_m: wp.array2d(dtype=wp.vec3)
    """[course, box]."""
    box_footprint_m: wp.array2d(dtype=wp.vec4)
    """[course, box] center (x, y) and half sizes of the box's axis-aligned bounding rectangle."""


def make_terrain_data(courses: Sequence[Course], num_envs: int) -> TerrainData:
    """Copy `courses` to the device. Environment k starts on course k, or on the last one if there are fewer."""
    box_counts = np.array([len(course.boxes) - 1 for course in courses])
    boxes = np.zeros((len(courses), box_counts.max(initial=1), 10), np.float32)
    for row, course in zip(boxes, courses):
        for entry, box in zip(row, course.boxes[1:]):
            entry[:] = (*box.center_m, *box.quat_wxyz[1:], box.quat_wxyz[0], *box.half_size_m)
    center_m, half_size_m = boxes[..., :3], boxes[..., 7:]
    half_extent_m = np.abs(rotate_vectors(boxes[..., None, 3:7], half_size_m[..., None] * np.eye(3))).sum(-2)
    floors = [course.boxes[0] for course in courses]

    return make_struct(
        TerrainData,
        course_index=wp.array(np.minimum(np.arange(num_envs), len(courses) - 1), dtype=int),
        floor_height_m=wp.array([floor.center_m[2] + floor.half_size_m[2] for floor in floors], dtype=float),
        box_count=wp.array(box_counts, dtype=int),
        box_pose=wp.array(boxes[..., :7], dtype=wp.transform),
        box_half_size_m=wp.array(half_size_m, dtype=wp.vec3),
        box_footprint_m=wp.array(np.concatenate([center_m[..., :2], half_extent_m[..., :2]], -1), dtype=wp.vec4),
    )


@wp.func
def intersect_box(origin: wp.vec3, direction: wp.vec3, half_size: wp.vec3) -> float:
    """Return the multiple of `direction` at which a ray from outside enters a box, or `NO_HIT`. All in its frame."""
    near = float(0.0)
    far = float(NO_HIT)
    for axis in range(3):
        inverse = 1.0 / wp.where(wp.abs(direction[axis]) < 1.0e-9, 1.0e-9, direction[axis])
        slab_center, slab_half_width = -origin[axis] * inverse, half_size[axis] * wp.abs(inverse)
        near = wp.max(near, slab_center - slab_half_width)
        far = wp.min(far, slab_center + slab_half_width)
    return wp.where(near > 0.0 and near <= far, near, NO_HIT)


@wp.func
def _compute_footprint_distance_m(footprint_m: wp.vec4, point_m: wp.vec3) -> float:
    """Return the larger of a point's x and y distances outside a footprint. It is negative inside."""
    return wp.max(
        wp.abs(point_m[0] - footprint_m[0]) - footprint_m[2], wp.abs(point_m[1] - footprint_m[1]) - footprint_m[3]
    )


@wp.func
def get_height_m(terrain: TerrainData, env_index: int, point_m: wp.vec3) -> float:
    """Return the height of the highest surface at the x and y of the world-frame `point_m`."""
    course = terrain.course_index[env_index]
    height_m = terrain.floor_height_m[course]
    for box in range(terrain.box_count[course]):
        if _compute_footprint_distance_m(terrain.box_footprint_m[course, box], point_m) <= 0.0:
            world_to_box = wp.transform_inverse(terrain.box_pose[course, box])
            origin_m = wp.transform_point(world_to_box, wp.vec3(point_m[0], point_m[1], _RAY_START_HEIGHT_M))
            down = wp.transform_vector(world_to_box, wp.vec3(0.0, 0.0, -1.0))
            distance_m = intersect_box(origin_m, down, terrain.box_half_size_m[course, box])
            height_m = wp.max(height_m, _RAY_START_HEIGHT_M - distance_m)
    return height_m


@wp.func
def get_path_height_m(terrain: TerrainData, env_index: int, point_m: wp.vec3) -> float:
    """As `get_height_m`, with pits counted as ground at height 0."""
    return wp.max(get_height_m(terrain, env_index, point_m), 0.0)
