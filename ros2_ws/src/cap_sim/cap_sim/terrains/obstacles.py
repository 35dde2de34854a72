"""Every terrain. To add one, append a function with `@register_terrain` to the end of this file.

Checkpoints store terrain indices, so never reorder or remove an entry. The first four terrains have the paper's sizes
(B.1). The spacings and the other terrains are our choice. In each docstring, "A to B" spans difficulty 0 to 1, and
"A–B" is sampled uniformly.
"""

from __future__ import annotations

import math

import numpy as np

from cap_sim.terrains.registry import TERRAINS, TerrainSegment, list_paper_terrains, register_terrain

STAIR_TREAD_M = (0.28, 0.36)
LONG_FLIGHT_STEP_COUNT = 15
MAX_SLOPE_RAD = math.radians(18)
MAX_ROUGHNESS_M = 0.08


def compute_stair_rise_m(difficulty: float) -> float:
    """Return the height of one step."""
    return 0.05 + 0.18 * difficulty


def _sample_long_flight(difficulty: float, rng: np.random.Generator, steps: range) -> list[TerrainSegment]:
    """Sample one flight whose treads are `steps` rises high. The last tread reaches past the goal."""
    tread_m = rng.uniform(0.25, 0.40)
    *treads, landing = (TerrainSegment(tread_m, step * compute_stair_rise_m(difficulty)) for step in steps)
    return [*treads, landing._replace(length_m=5.0)]


@register_terrain("stair", default_weight=0.2, is_in_paper=True)
def sample_stair(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Flights of 3–6 steps up and down, with a rise of 0.05 to 0.23 m and treads of 0.28–0.36 m."""
    rise_m, tread_m, step_count = compute_stair_rise_m(difficulty), rng.uniform(*STAIR_TREAD_M), int(rng.integers(3, 7))
    flight = [TerrainSegment(tread_m, step * rise_m) for step in range(1, step_count)]
    landing = TerrainSegment(rng.uniform(1.0, 1.5), step_count * rise_m)
    return [*flight, landing, *flight[::-1], TerrainSegment(rng.uniform(1.0, 1.5), 0)]


@register_terrain("platform", default_weight=0.15, needs_vision=True, is_in_paper=True)
def sample_platform(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Platforms 0.10 to 0.45 m high, 1.1–1.8 m long and 1.3–1.9 m apart."""
    return [TerrainSegment(rng.uniform(1.1, 1.8), 0.10 + 0.35 * difficulty), TerrainSegment(rng.uniform(1.3, 1.9), 0)]


@register_terrain("gap", default_weight=0.15, needs_vision=True, has_pit=True, is_in_paper=True)
def sample_gap(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Gaps 0.10 to 0.85 m wide and 1.2–2.0 m apart."""
    return [TerrainSegment(0.10 + 0.75 * difficulty, None), TerrainSegment(rng.uniform(1.2, 2.0), 0)]


@register_terrain("hurdle", default_weight=0.2, needs_vision=True, is_in_paper=True)
def sample_hurdle(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Hurdles 0.05 to 0.45 m high, 0.10–0.25 m thick and 1.5–2.2 m apart."""
    return [TerrainSegment(rng.uniform(0.10, 0.25), 0.05 + 0.40 * difficulty), TerrainSegment(rng.uniform(1.5, 2.2), 0)]


@register_terrain("mixed", default_weight=0.04, needs_vision=True, has_pit=True)
def sample_mixed(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Stairs, platforms, gaps and hurdles in random order."""
    return TERRAINS[str(rng.choice(list_paper_terrains()))].sample_obstacle(difficulty, rng)


@register_terrain("flat", default_weight=0.14, lane_count=0)
def sample_flat(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Open ground with nothing in view."""
    return []


@register_terrain("ascent", default_weight=0.03)
def sample_ascent(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """One flight of 15 steps up, with a rise of 0.05 to 0.23 m and treads of 0.25–0.40 m."""
    return _sample_long_flight(difficulty, rng, range(1, LONG_FLIGHT_STEP_COUNT + 1))


@register_terrain(
    "descent",
    default_weight=0.03,
    compute_start_height_m=lambda difficulty: LONG_FLIGHT_STEP_COUNT * compute_stair_rise_m(difficulty),
)
def sample_descent(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """One flight of 15 steps down, with a rise of 0.05 to 0.23 m and treads of 0.25–0.40 m."""
    return _sample_long_flight(difficulty, rng, range(LONG_FLIGHT_STEP_COUNT - 1, -1, -1))


@register_terrain("slope", default_weight=0.03)
def sample_slope(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Ramps up and down, at 1° to 18° and 1.2–2.2 m long."""
    length_m = rng.uniform(1.2, 2.2)
    height_m = length_m * math.tan(MAX_SLOPE_RAD * max(difficulty, 0.05))
    crest, trough = TerrainSegment(rng.uniform(0.5, 1.2), height_m), TerrainSegment(rng.uniform(0.5, 1.2), 0)
    return [TerrainSegment(length_m, 0, height_m), crest, TerrainSegment(length_m, height_m, -height_m), trough]


@register_terrain("rough", default_weight=0.03, lane_count=2)
def sample_rough(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Tiles 0.4–0.7 m long, with a maximum height of 0 to 0.08 m, in one lane for each foot."""
    return [TerrainSegment(rng.uniform(0.4, 0.7), rng.uniform(0, MAX_ROUGHNESS_M * difficulty))]
