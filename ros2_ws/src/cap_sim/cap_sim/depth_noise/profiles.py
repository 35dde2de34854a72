"""Severities of depth corruption: the paper's Table A5, and the evaluation conditions of B.1."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from cap_core.utils.settings import require_range
from cap_sim.config import DepthCondition
from cap_sim.terrains import TERRAINS, TerrainName

Profile = Literal["nominal", "degraded", "severe"]
MAX_LEVEL = 10
RENDER_RANGE_M = 6.0
"""Depth is rendered past the far clip, because a sensor's noise is added before the clip.

The margin is six standard deviations of Table A5's largest bias plus noise, so this limit never affects an image.
"""
MAX_VISION_FAILURE_RATIO = 0.05
"""The paper caps full-frame failure on terrain that cannot be crossed blind (A.4)."""


class Severity(NamedTuple):
    """One column of Table A5 at one level."""

    bias_std_m: float
    noise_std_m: float
    invalid_probability: float
    patch_size_px: float
    patch_probability: float
    edge_probability: float
    edge_ratio: float
    edge_frames: float
    failure_ratio: float


class CorruptionRange(NamedTuple):
    """A profile, and the inclusive range from which each trial samples its level."""

    profile: Profile
    min_level: int
    max_level: int


_TABLE_A5 = {
    "nominal": (
        Severity(0.005, 0.01, 0.01, 10, 0.05, 0.01, 0.05, 5, 0.0),
        Severity(0.025, 0.05, 0.02, 15, 0.10, 0.05, 0.15, 15, 0.0),
    ),
    "degraded": (
        Severity(0.05, 0.05, 0.1, 20, 0.15, 0.05, 0.15, 15, 0.05),
        Severity(0.40, 0.40, 0.6, 30, 0.30, 0.30, 0.60, 40, 0.40),
    ),
    "severe": (
        Severity(0.05, 0.05, 0.1, 20, 0.15, 0.15, 0.25, 20, 0.2),
        Severity(0.40, 0.40, 0.6, 30, 0.30, 0.40, 0.75, 50, 1.0),
    ),
}
DEPTH_CONDITIONS: dict[DepthCondition, CorruptionRange] = {
    "clean": CorruptionRange("nominal", 0, 3),
    "noisy": CorruptionRange("degraded", 7, 9),
    "cover": CorruptionRange("severe", 9, 9),
}


def interpolate_severity(profile: Profile, level: float) -> Severity:
    """Interpolate a profile between its levels 0 and 10."""
    require_range("The corruption level", level, 0, MAX_LEVEL)
    return Severity(*(low + (high - low) * level / MAX_LEVEL for low, high in zip(*_TABLE_A5[profile])))


def cap_failure_ratio(severity: Severity, terrain: TerrainName) -> Severity:
    """Limit `severity.failure_ratio` if `terrain` needs vision."""
    if TERRAINS[terrain].needs_vision:
        return severity._replace(failure_ratio=min(severity.failure_ratio, MAX_VISION_FAILURE_RATIO))
    return severity


def sample_severity(condition: DepthCondition, terrain: TerrainName, rng: np.random.Generator) -> Severity:
    """Sample one trial's severity. `cover` is never capped, because it measures the effect of blindness."""
    profile, min_level, max_level = DEPTH_CONDITIONS[condition]
    severity = interpolate_severity(profile, int(rng.integers(min_level, max_level + 1)))
    return severity if condition == "cover" else cap_failure_ratio(severity, terrain)
