"""Vector types and frame conversions for the environment's kernels.

The world frame is that of the course: x along it, y to the left, z up.
"""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_core.robot.g1 import NUM_LEG_MOTORS

wp.set_module_options({"enable_backward": False})

LegVector = wp.types.vector(NUM_LEG_MOTORS, wp.float32)
"""One value for each leg joint, in motor order: the left leg is 0–5, and the right leg 6–11.

Each leg has hip pitch, hip roll, hip yaw, knee, ankle pitch and ankle roll. Knee flexion is positive.
"""
FootVectors = wp.types.matrix((2, 3), wp.float32)
"""One 3-vector for each foot: left, then right."""


@wp.func
def square(value: float) -> float:
    """Return `value` squared."""
    return value * value


@wp.func
def compute_heading_rad(pose: wp.transform) -> float:
    """Return the yaw of a body's x axis, counterclockwise from the world's x axis."""
    forward = wp.transform_vector(pose, wp.vec3(1.0, 0.0, 0.0))
    return wp.atan2(forward[1], forward[0])


@wp.func
def world_to_body(pose: wp.transform, vector: wp.vec3) -> wp.vec3:
    """Rotate a world-frame `vector` into the frame of the body at `pose`."""
    return wp.quat_rotate_inv(wp.transform_get_rotation(pose), vector)


@wp.func
def project_gravity(pose: wp.transform) -> wp.vec3:
    """Return the downward unit vector in the frame of the body at `pose`."""
    return world_to_body(pose, wp.vec3(0.0, 0.0, -1.0))


@wp.func
def rotate_by_yaw(yaw_rad: float, x: float, y: float) -> wp.vec3:
    """Return the horizontal vector (x, y, 0), rotated counterclockwise by `yaw_rad`."""
    return wp.vec3(x * wp.cos(yaw_rad) - y * wp.sin(yaw_rad), x * wp.sin(yaw_rad) + y * wp.cos(yaw_rad), 0.0)
