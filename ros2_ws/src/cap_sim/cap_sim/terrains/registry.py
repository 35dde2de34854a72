"""The registry from which the `--terrain` choices, the curriculum weights and the manual's table derive."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass
from typing import Callable, List, NamedTuple

import numpy as np


class TerrainSegment(NamedTuple):
    """One piece of a course's height profile along the x axis."""

    length_m: float
    height_m: float | None
    """Height of the surface at the segment's start. None leaves a gap, down to the floor."""
    rise_m: float = 0.0
    """Height at the segment's end minus `height_m`. It is nonzero for a ramp."""


ObstacleSampler = Callable[[float, np.random.Generator], List[TerrainSegment]]


@dataclass(frozen=True)
class TerrainSpec:
    """One registered terrain. `register_terrain` documents the fields."""

    name: str
    description: str
    sample_obstacle: ObstacleSampler
    default_weight: float
    needs_vision: bool
    has_pit: bool
    is_in_paper: bool
    lane_count: int
    compute_start_height_m: Callable[[float], float]

    @property
    def is_open_ground(self) -> bool:
        """Whether the course is the floor alone. In training it has no goal, and commands point in all directions."""
        return self.lane_count == 0


TERRAINS: dict[str, TerrainSpec] = {}
"""By name, in order of registration. Checkpoints store indices into this order, so terrains may only be appended."""


def register_terrain(
    name: str,
    *,
    default_weight: float = 0.0,
    needs_vision: bool = False,
    has_pit: bool = False,
    is_in_paper: bool = False,
    lane_count: int = 1,
    compute_start_height_m: Callable[[float], float] = lambda difficulty: 0.0,
) -> Callable[[ObstacleSampler], ObstacleSampler]:
    """Return a decorator that registers a function `(difficulty, rng) -> list[TerrainSegment]` as a terrain.

    The function samples one obstacle and the level ground after it. It is called until the course is full, and the
    course's last segment is then extended past the goal. `difficulty` is 0 to 1 in `cap sim`, and up to 1.5 in
    training. The first line of the function's docstring is the terrain's description in `--help` and in the manual.

    Args:
        name: The public name, as in `--terrain NAME` and `--task.curriculum.terrains.NAME`.
        default_weight: Relative number of training environments on this terrain. With 0 it is trained only on request.
        needs_vision: Whether a blind robot cannot cross it. Full-frame depth failure is then capped.
        has_pit: Whether the floor lies 1 m below the path, which makes a gap a hole.
        is_in_paper: Whether it is one of the paper's four evaluation terrains, from which `mixed` samples.
        lane_count: Number of side-by-side lanes, each with separately sampled obstacles. 0 means open ground.
        compute_start_height_m: Maps the difficulty to the height of the ground before the first obstacle.
    """

    def register(sample_obstacle: ObstacleSampler) -> ObstacleSampler:
        description = (inspect.getdoc(sample_obstacle) or "").partition("\n")[0]
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ValueError(f"The terrain name '{name}' is invalid. Use lowercase letters, digits and underscores.")
        if name in TERRAINS:
            raise ValueError(f"The terrain '{name}' is already registered. Choose another name.")
        TERRAINS[name] = TerrainSpec(
            name=name,
            description=description,
            sample_obstacle=sample_obstacle,
            default_weight=default_weight,
            needs_vision=needs_vision,
            has_pit=has_pit,
            is_in_paper=is_in_paper,
            lane_count=lane_count,
            compute_start_height_m=compute_start_height_m,
        )
        return sample_obstacle

    return register


def list_paper_terrains() -> tuple[str, ...]:
    """Return the names of the paper's evaluation terrains, in registry order."""
    return tuple(name for name, spec in TERRAINS.items() if spec.is_in_paper)
