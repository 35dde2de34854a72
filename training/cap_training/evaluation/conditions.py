"""The evaluation conditions of the paper. Flags and JSON results call a condition a "cell"."""

from __future__ import annotations

from typing import Literal, NamedTuple

from cap_core.errors import CapError
from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS, CorruptionRange
from cap_sim.terrains import PAPER_TERRAINS, TerrainName

ConditionName = Literal["clean", "noisy", "full_failure"]
PAPER_TRIAL_COUNT = 4096
"""Trials per condition and seed in Appendix B.1."""
EVALUATION_SEEDS = (0, 1, 2)
VALIDATION_SEEDS = (2000, 2001, 2002)
_TERRAINS_WITH_MIXED: tuple[TerrainName, ...] = (*PAPER_TERRAINS, "mixed")


class EvaluationCondition(NamedTuple):
    """A range of depth corruption, and the terrains among which the trials are split equally."""

    title: str
    corruption: CorruptionRange
    terrains: tuple[TerrainName, ...] = PAPER_TERRAINS


CONDITIONS: dict[ConditionName, EvaluationCondition] = {
    "clean": EvaluationCondition("Clean", DEPTH_CONDITIONS["clean"]),
    "noisy": EvaluationCondition("Noisy", DEPTH_CONDITIONS["noisy"]),
    "full_failure": EvaluationCondition("Full failure", DEPTH_CONDITIONS["cover"], ("stair",)),
}
"""The conditions of Appendix B.1."""

SWEEP_CONDITIONS = {
    "nominal": CONDITIONS["clean"]._replace(title="Nominal"),
    **{
        f"degraded_{level}": EvaluationCondition(f"Deg-{level}", CorruptionRange("degraded", level, level))
        for level in (0, 1, 3, 5, 7, 9)
    },
    "severe": CONDITIONS["full_failure"]._replace(title="Severe"),
}
"""The stages of Fig. 3. The paper's text names the first and the last, Deg-3 and Deg-9; the other levels are chosen."""

MATCHED_CONDITIONS = {
    "nominal": SWEEP_CONDITIONS["nominal"]._replace(terrains=_TERRAINS_WITH_MIXED),
    "low": EvaluationCondition("Low corruption", CorruptionRange("degraded", 0, 3), _TERRAINS_WITH_MIXED),
    "high": EvaluationCondition("High corruption", DEPTH_CONDITIONS["noisy"], _TERRAINS_WITH_MIXED),
    "full_cover": CONDITIONS["full_failure"]._replace(title="Full cover"),
}
"""The conditions of Table A7."""

VALIDATION_CONDITIONS = {
    name: SWEEP_CONDITIONS[name]._replace(terrains=_TERRAINS_WITH_MIXED)
    for name in ("nominal", "degraded_3", "degraded_9")
}
"""The conditions on which Appendix B.3 selects the threshold of a Binary-switch policy."""


def require_equal_split(flag: str, trial_count: int) -> None:
    """Raise `CapError`, naming `flag`, unless `trial_count` divides equally among the paper's terrains."""
    if trial_count % len(PAPER_TERRAINS):
        raise CapError(
            f"{flag} is {trial_count}; make it a multiple of {len(PAPER_TERRAINS)}, the number of evaluated terrains."
        )
