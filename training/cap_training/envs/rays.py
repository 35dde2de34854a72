"""Renders depth by closed-form ray casting against boxes and capsules.

The camera frame has x along the optical axis, y to the left and z up.
"""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_core.robot.observation import DEPTH_SHAPE
from cap_training.physics.terrain import NO_HIT, intersect_box
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})

_LAST_ROW, _LAST_COLUMN = float(DEPTH_SHAPE[0] - 1), float(DEPTH_SHAPE[1] - 1)


@wp.struct
class Primitive:
    """A box, or a capsule along its z axis, relative to one camera."""

    rotation_from_camera: wp.mat33
    camera_position_m: wp.vec3
    """In the primitive's frame."""
    half_size_m: wp.vec3
    """For a capsule: radius, radius and half length."""
    is_capsule: wp.bool
    pixel_bounds: wp.vec4
    """First column, last column, first row and last row in which the primitive can appear."""


@wp.struct
class Views:
    """The visible primitives and the depth image of each camera. The first axis of every array is the camera."""

    range_m: float
    intrinsics: wp.array(dtype=wp.vec4)
    """fx, fy, cx, cy, in pixels."""
    floor_plane: wp.array(dtype=wp.vec4)
    """The downward unit vector in the camera frame, and the camera's height above the floor in meters."""
    primitive_count: wp.array(dtype=int)
    primitives: wp.array2d(dtype=Primitive)
    depth_m: wp.array3d(dtype=float)


def make_views(camera_count: int, max_primitives: int, range_m: float) -> Views:
    """Return zeroed buffers for `camera_count` cameras that render up to `range_m`."""
    return make_struct(
        Views,
        range_m=range_m,
        intrinsics=wp.zeros(camera_count, dtype=wp.vec4),
        floor_plane=wp.zeros(camera_count, dtype=wp.vec4),
        primitive_count=wp.zeros(camera_count, dtype=int),
        primitives=wp.zeros((camera_count, max_primitives), dtype=Primitive),
        depth_m=wp.zeros((camera_count, *DEPTH_SHAPE)),
    )


@wp.func
def clear_view(views: Views, view: int, camera_pose: wp.transform, intrinsics: wp.vec4, floor_height_m: float) -> None:
    """Reset a view so that it contains only the floor. `camera_pose` is in the world frame."""
    down = wp.quat_rotate_inv(wp.transform_get_rotation(camera_pose), wp.vec3(0.0, 0.0, -1.0))
    views.intrinsics[view] = intrinsics
    views.floor_plane[view] = wp.vec4(down[0], down[1], down[2], camera_pose[2] - floor_height_m)
    views.primitive_count[view] = 0


@wp.func
def add_primitive(
    views: Views, view: int, camera_pose: wp.transform, pose: wp.transform, half_size_m: wp.vec3, is_capsule: bool
) -> None:
    """Add a primitive to a view, unless its bounding box is outside the frustum. Poses are in the world frame."""
    intrinsics = views.intrinsics[view]
    pose_in_camera = wp.transform_inverse(camera_pose) * pose
    bounds_m = half_size_m + wp.vec3(0.0, 0.0, wp.where(is_capsule, half_size_m[0], 0.0))
    low, high = wp.vec3(NO_HIT), wp.vec3(-NO_HIT)  # Bounds of the depth, the column and the row.
    for corner in range(8):
        signs = wp.vec3(float(corner & 1), float((corner >> 1) & 1), float(corner >> 2)) * 2.0 - wp.vec3(1.0)
        point_m = wp.transform_point(pose_in_camera, wp.cw_mul(signs, bounds_m))
        projection = wp.vec3(
            point_m[0],
            intrinsics[2] - intrinsics[0] * point_m[1] / point_m[0],
            intrinsics[3] - intrinsics[1] * point_m[2] / point_m[0],
        )
        low, high = wp.min(low, projection), wp.max(high, projection)
    if high[0] <= 0.0 or low[0] >= views.range_m:
        return
    primitive = Primitive()
    primitive.pixel_bounds = wp.vec4(0.0, _LAST_COLUMN, 0.0, _LAST_ROW)
    if low[0] > 0.01:  # The projection of a corner behind the camera is invalid.
        if high[1] < 0.0 or low[1] > _LAST_COLUMN or high[2] < 0.0 or low[2] > _LAST_ROW:
            return
        primitive.pixel_bounds = wp.vec4(low[1], high[1], low[2], high[2])
    camera_in_primitive = wp.transform_inverse(pose_in_camera)
    primitive.rotation_from_camera = wp.quat_to_matrix(wp.transform_get_rotation(camera_in_primitive))
    primitive.camera_position_m = wp.transform_get_translation(camera_in_primitive)
    primitive.half_size_m = half_size_m
    primitive.is_capsule = is_capsule
    views.primitives[view, views.primitive_count[view]] = primitive
    views.primitive_count[view] = views.primitive_count[view] + 1


@wp.func
def _intersect_sphere(origin: wp.vec3, direction: wp.vec3, radius: float) -> float:
    """Return the multiple of `direction` at which a ray enters a sphere at the frame's origin, or `NO_HIT`."""
    length_sq, projection = wp.length_sq(direction), wp.dot(origin, direction)
    discriminant = radius * radius * length_sq - wp.length_sq(wp.cross(origin, direction))
    return wp.where(
        discriminant > 0.0 and projection < 0.0, (-projection - wp.sqrt(wp.max(discriminant, 0.0))) / length_sq, NO_HIT
    )


@wp.func
def _intersect_capsule(origin: wp.vec3, direction: wp.vec3, half_size: wp.vec3) -> float:
    """As `_intersect_sphere`, for a capsule along z. Projected onto the xy plane, its cylinder is a sphere too."""
    radius = half_size[0]
    hit = _intersect_sphere(wp.vec3(origin[0], origin[1], 0.0), wp.vec3(direction[0], direction[1], 0.0), radius)
    if hit < NO_HIT and wp.abs(origin[2] + hit * direction[2]) <= half_size[2]:
        return hit
    cap = wp.vec3(0.0, 0.0, half_size[2])
    return wp.min(
        _intersect_sphere(origin - cap, direction, radius), _intersect_sphere(origin + cap, direction, radius)
    )


@wp.kernel
def cast_rays(views: Views) -> None:
    """Set `views.depth_m` to the distance along the optical axis, up to `views.range_m`. Launch over its shape."""
    view, row, column = wp.tid()
    intrinsics = views.intrinsics[view]
    floor_plane = views.floor_plane[view]
    x, y = float(column), float(row)
    ray = wp.vec3(1.0, (intrinsics[2] - x) / intrinsics[0], (intrinsics[3] - y) / intrinsics[1])
    descent = wp.dot(ray, wp.vec3(floor_plane[0], floor_plane[1], floor_plane[2]))
    depth_m = wp.min(floor_plane[3] / wp.max(descent, 1.0e-6), views.range_m)
    for index in range(views.primitive_count[view]):
        bounds = views.primitives[view, index].pixel_bounds
        if bounds[0] <= x and x <= bounds[1] and bounds[2] <= y and y <= bounds[3]:
            primitive = views.primitives[view, index]
            origin_m, half_size_m = primitive.camera_position_m, primitive.half_size_m
            if primitive.is_capsule:
                depth_m = wp.min(
                    depth_m, _intersect_capsule(origin_m, primitive.rotation_from_camera * ray, half_size_m)
                )
            else:
                depth_m = wp.min(depth_m, intersect_box(origin_m, primitive.rotation_from_camera * ray, half_size_m))
    views.depth_m[view, row, column] = depth_m
