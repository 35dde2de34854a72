"""Artifacts of a RealSense D435 that the paper's corruption lacks. Their sizes are estimates, not measurements."""

# Warp reads these annotations at run time, in a form that mypy rejects.
# mypy: disable-error-code="valid-type"

import warp as wp

from cap_core.camera.intrinsics import FAR_M

wp.set_module_options({"enable_backward": False})

MAX_BAND_WIDTH_PX = 6
EDGE_M, HOLE_PROBABILITY = 0.08, 0.6
GLARE_PROBABILITY, GLARE_DURATION_S, GLARE_RADII_PX = 0.5, 1.0, (5.0, 16.0)

_MIN_GLARE_RADIUS_PX, _MAX_GLARE_RADIUS_PX = GLARE_RADII_PX
_SEED_SALT = 435
"""Decorrelates these random streams from those of `corrupt_kernel`, which receives the same seed."""


@wp.func
def _is_edge(first_m: float, second_m: float) -> bool:
    """Compare two neighboring pixels after clipping them.

    Past the far clip, the rows of a level floor differ by more than `EDGE_M`. Holes there would reveal its true depth.
    """
    return wp.abs(wp.min(first_m, FAR_M) - wp.min(second_m, FAR_M)) > EDGE_M


@wp.kernel
def d435_kernel(
    depth_m: wp.array3d(dtype=float),
    is_enabled: wp.array(dtype=wp.bool),
    seeds: wp.array(dtype=int),
    times_s: wp.array(dtype=float),
) -> None:
    """Invalidate a band on the left, pixels along edges, and an ellipse of glare, in place.

    An invalid pixel is negated, so that its neighbors can still read its depth. `corrupt_kernel` then sets it to 0.
    Launch one thread for each (camera, row).

    Args:
        depth_m: [camera, row, column] unclipped depth.
        is_enabled: [camera] whether the camera has the artifacts.
        seeds: [camera] seed of each episode.
        times_s: [camera] time since the episode's start.
    """
    camera, row = wp.tid()
    if not is_enabled[camera]:
        return
    height, width = depth_m.shape[1], depth_m.shape[2]
    seed, time_s = seeds[camera] ^ _SEED_SALT, times_s[camera]
    episode_rng = wp.rand_init(seed, 0)
    glare_rng = wp.rand_init(seed, 3 * int(wp.floor(time_s / GLARE_DURATION_S)) + 1)
    row_rng = wp.rand_init(seed, 3 * (int(wp.round(time_s * 1000.0)) * height + row) + 2)
    band_px = wp.randi(episode_rng, 1, MAX_BAND_WIDTH_PX + 1)
    has_glare = wp.randf(glare_rng) < GLARE_PROBABILITY
    center = wp.vec2(wp.randf(glare_rng) * float(width), wp.randf(glare_rng) * float(height))
    radii = wp.vec2(
        wp.randf(glare_rng, _MIN_GLARE_RADIUS_PX, _MAX_GLARE_RADIUS_PX),
        wp.randf(glare_rng, _MIN_GLARE_RADIUS_PX, _MAX_GLARE_RADIUS_PX),
    )

    for column in range(width):
        value_m = depth_m[camera, row, column]
        right_m = depth_m[camera, row, wp.min(column + 1, width - 1)]
        below_m = wp.abs(depth_m[camera, wp.min(row + 1, height - 1), column])
        on_edge = _is_edge(value_m, right_m) or _is_edge(value_m, below_m)
        is_hole = wp.randf(row_rng) < HOLE_PROBABILITY
        in_glare = wp.length_sq(wp.cw_div(wp.vec2(float(column), float(row)) - center, radii)) < 1.0
        if column < band_px or (on_edge and is_hole) or (has_glare and in_glare):
            depth_m[camera, row, column] = -value_m
