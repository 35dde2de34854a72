"""Builds a course, which is a short list of oriented boxes along the x axis of a 10 m tile, from a terrain."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Callable, NamedTuple

import numpy as np

from cap_core.utils.rotation import quat_to_axes
from cap_sim.terrains import TERRAINS, TerrainName, TerrainSpec
from cap_sim.terrains.obstacles import STAIR_TREAD_M, compute_stair_rise_m
from cap_sim.terrains.registry import TerrainSegment

GOAL_X_M = 9.5
EVALUATION_DIFFICULTY = (0.8, 1.0)
PIT_DEPTH_M = 1.0
CLUTTER_DISTANCE_M = (0.9, 1.6)
"""Range of the distance from the center line to the near face of a clutter box."""

_START_X_M, _LAST_OBSTACLE_X_M, _END_X_M = -2.0, 8.6, 16.0
_FLOOR_HALF_SIZE_M = (60.0, 60.0, 0.5)
_PIVOT_X_M, _ANGLED_HALF_WIDTH_M = 2.0, 3.0
_CRATE_COUNT = 3
_WALL_SIZE_M, _CRATE_SIZE_M = ((1.5, 0.1, 1.0), (6.0, 0.1, 2.2)), ((0.1, 0.1, 0.2), (0.5, 0.4, 1.2))
"""The minimum and the maximum of (half length, half width, height above the path)."""


class Box(NamedTuple):
    """An oriented box in the world frame: x along the course, y to the left, z up."""

    center_m: tuple[float, float, float]
    half_size_m: tuple[float, float, float]
    quat_wxyz: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)

    def get_top_height_m(self, x_m: float, y_m: float) -> float:
        """Return the height at which a downward ray through (`x_m`, `y_m`) enters the box, or −inf if it misses."""
        (center_x_m, center_y_m, center_z_m), bottom_m, top_m = self.center_m, -math.inf, math.inf
        for (axis_x, axis_y, axis_z), half_size_m in zip(quat_to_axes(self.quat_wxyz), self.half_size_m):
            offset_m = axis_x * (x_m - center_x_m) + axis_y * (y_m - center_y_m)
            if axis_z:
                middle_m, half_span_m = center_z_m - offset_m / axis_z, half_size_m / abs(axis_z)
                bottom_m, top_m = max(bottom_m, middle_m - half_span_m), min(top_m, middle_m + half_span_m)
            elif abs(offset_m) > half_size_m:
                return -math.inf
        return float(top_m) if bottom_m <= top_m else -math.inf


@dataclass(frozen=True)
class Course:
    """One sampled instance of a terrain. The first box is the floor. Only pits are below height 0."""

    terrain: TerrainName
    difficulty: float
    boxes: tuple[Box, ...]
    first_obstacle_x_m: float = _PIVOT_X_M

    def get_height_m(self, x_m: float, y_m: float) -> float:
        """Return the height of the highest surface at (`x_m`, `y_m`)."""
        nearby_boxes = (box for box in self.boxes if abs(box.center_m[0] - x_m) <= sum(box.half_size_m))
        return max((box.get_top_height_m(x_m, y_m) for box in nearby_boxes), default=-np.inf)


class CourseOptions(NamedTuple):
    """The orientation and the surroundings of a course. The defaults are the paper's."""

    angle_rad: float = 0.0
    """Counterclockwise yaw of the obstacles. If it is nonzero, they are 6 m wide."""
    clutter: bool = False
    """Add a wall and crates beside the path."""
    corridor: bool = False
    """Add a wall on each side of the path, as in a stairwell."""
    dead_end: bool = False
    """Block the path just past the goal with a wall, a pillar or a tall box, so that the world model trains on them."""


def make_course(
    terrain: TerrainName,
    difficulty: float,
    rng: np.random.Generator,
    height_scale: float = 1.0,
    options: CourseOptions = CourseOptions(),
) -> Course:
    """Sample a course whose obstacles start at about x = 2 m.

    `height_scale` multiplies all heights. The curriculum's first levels use it to go below the paper's sizes.
    """
    spec = TERRAINS[terrain]
    return _build_course(spec, difficulty, lambda: _sample_lane(spec, difficulty, rng), rng, height_scale, options)


def make_stair_to_plane_course(difficulty: float, rng: np.random.Generator) -> Course:
    """Sample the course of the paper's B.5: four steps up, and then level ground to the goal."""
    tread_m, rise_m = rng.uniform(*STAIR_TREAD_M), compute_stair_rise_m(difficulty)
    segments = [_sample_approach(0, rng), *(TerrainSegment(tread_m, step * rise_m) for step in range(1, 5))]
    return _build_course(TERRAINS["stair"], difficulty, lambda: _extend_to_end(segments), rng, 1.0, CourseOptions())


def _build_course(
    spec: TerrainSpec,
    difficulty: float,
    sample_lane: Callable[[], list[TerrainSegment]],
    rng: np.random.Generator,
    height_scale: float,
    options: CourseOptions,
) -> Course:
    floor_m = -PIT_DEPTH_M if spec.has_pit else 0.0
    boxes = [Box((0.0, 0.0, floor_m - _FLOOR_HALF_SIZE_M[2]), _FLOOR_HALF_SIZE_M)]
    half_width_m = _ANGLED_HALF_WIDTH_M if options.angle_rad else 1.5 - 0.6 * difficulty
    first_obstacle_x_m = _PIVOT_X_M
    for lane_index in range(spec.lane_count):
        lane_half_width_m = half_width_m / spec.lane_count
        x_m, y_m = _START_X_M, (2 * lane_index + 1 - spec.lane_count) * lane_half_width_m
        segments = sample_lane()
        first_obstacle_x_m = _PIVOT_X_M + (x_m + segments[0].length_m - _PIVOT_X_M) / math.cos(options.angle_rad)
        for length_m, height_m, rise_m in segments:
            if height_m is not None and max(height_m, height_m + rise_m) > floor_m:
                segment = TerrainSegment(length_m, height_m * height_scale, rise_m * height_scale)
                boxes.append(_rotate_box(_make_box(segment, x_m, y_m, lane_half_width_m, floor_m), options.angle_rad))
            x_m += length_m
    course = Course(spec.name, difficulty, tuple(boxes), first_obstacle_x_m)
    samplers = (
        (options.clutter, _sample_clutter),
        (options.corridor, _sample_corridor),
        (options.dead_end, _sample_dead_end),
    )
    scenery = [box for is_enabled, sample_boxes in samplers if is_enabled for box in sample_boxes(course, rng)]
    return replace(course, boxes=(*boxes, *scenery))


def _sample_lane(spec: TerrainSpec, difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    segments = [_sample_approach(spec.compute_start_height_m(difficulty), rng)]
    while _compute_end_x_m(segments) < _LAST_OBSTACLE_X_M:
        obstacle = spec.sample_obstacle(difficulty, rng)
        if not obstacle or not all(segment.length_m > 0 for segment in obstacle):
            raise ValueError(
                f"The terrain '{spec.name}' returned {obstacle} at difficulty {difficulty}. "
                "Return at least one segment, each with length_m > 0."
            )
        segments += obstacle
    return _extend_to_end(segments)


def _sample_approach(height_m: float, rng: np.random.Generator) -> TerrainSegment:
    """Sample the level ground before the first obstacle."""
    return TerrainSegment(rng.uniform(1.8, 2.4) - _START_X_M, height_m)


def _compute_end_x_m(segments: list[TerrainSegment]) -> float:
    return _START_X_M + sum(segment.length_m for segment in segments)


def _extend_to_end(segments: list[TerrainSegment]) -> list[TerrainSegment]:
    """Lengthen the last segment, so that the lane ends at `_END_X_M`."""
    last = segments[-1]
    return [*segments[:-1], last._replace(length_m=last.length_m + _END_X_M - _compute_end_x_m(segments))]


def _make_box(segment: TerrainSegment, x_m: float, y_m: float, half_width_m: float, floor_m: float) -> Box:
    """Return the box of a segment that starts at `x_m`.

    The box extends 0.5 m into the floor, so that the contact normals of a thin step point only upward.
    """
    length_m, rise_m = segment.length_m, segment.rise_m
    middle_m, pitch_rad = (segment.height_m or 0.0) + rise_m / 2, -math.atan2(rise_m, length_m)
    half_height_m = (middle_m - floor_m + 0.5) / 2
    return Box(
        (x_m + length_m / 2 - half_height_m * math.sin(pitch_rad), y_m, middle_m - half_height_m * math.cos(pitch_rad)),
        (math.hypot(length_m, rise_m) / 2, half_width_m, half_height_m),
        (math.cos(pitch_rad / 2), 0.0, math.sin(pitch_rad / 2), 0.0),
    )


def _rotate_box(box: Box, angle_rad: float) -> Box:
    """Rotate a box about z, and translate it along its edges back onto the center line.

    Distances perpendicular to the edges are preserved.
    """
    if not angle_rad:
        return box
    (x_m, y_m, z_m), (w, _, y, _) = box.center_m, box.quat_wxyz
    cos, sin = math.cos(angle_rad / 2), math.sin(angle_rad / 2)
    x_m = _PIVOT_X_M + (x_m - _PIVOT_X_M) / math.cos(angle_rad) - y_m * math.sin(angle_rad)
    return Box((x_m, y_m * math.cos(angle_rad), z_m), box.half_size_m, (cos * w, -sin * y, cos * y, sin * w))


def _sample_clutter(course: Course, rng: np.random.Generator) -> tuple[Box, ...]:
    boxes = []
    for size_range_m in (_WALL_SIZE_M, *[_CRATE_SIZE_M] * _CRATE_COUNT):
        half_length_m, half_width_m, height_m = rng.uniform(*size_range_m).tolist()
        x_m, y_m = rng.uniform(2, 9), rng.choice((-1, 1)) * (rng.uniform(*CLUTTER_DISTANCE_M) + half_width_m)
        half_height_m = (max(course.get_height_m(x_m, 0), 0) + height_m + PIT_DEPTH_M) / 2
        boxes.append(Box((x_m, float(y_m), half_height_m - PIT_DEPTH_M), (half_length_m, half_width_m, half_height_m)))
    return tuple(boxes)


def _sample_corridor(course: Course, rng: np.random.Generator) -> tuple[Box, ...]:
    start_x_m, end_x_m = rng.uniform(1.2, 5.0), rng.uniform(6.0, 12.0)
    x_m, half_size_m = (start_x_m + end_x_m) / 2, ((end_x_m - start_x_m) / 2, 0.1, 4.0)
    return tuple(Box((x_m, side * (rng.uniform(0.55, 1.0) + 0.1), 3.0), half_size_m) for side in (-1, 1))


def _sample_dead_end(course: Course, rng: np.random.Generator) -> tuple[Box, ...]:
    x_m, half_width_m = GOAL_X_M + rng.uniform(0.45, 1.0), float(rng.choice((0.25, 0.8, 4.0, 4.0)))
    yaw_rad = rng.uniform(-0.5, 0.5)
    half_height_m = (max(course.get_height_m(x_m, 0), 0) + rng.uniform(0.7, 2.5) + PIT_DEPTH_M) / 2
    center_m = (x_m + 0.3, rng.uniform(-0.3, 0.3), half_height_m - PIT_DEPTH_M)
    quat_wxyz = (math.cos(yaw_rad / 2), 0.0, 0.0, math.sin(yaw_rad / 2))
    return (Box(center_m, (0.2, half_width_m, half_height_m), quat_wxyz),)
