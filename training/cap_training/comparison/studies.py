"""The conditions, methods and published values of each comparison in the paper."""

from __future__ import annotations

from typing import Any, Literal, Mapping, NamedTuple

import msgspec

from cap_core.utils.public_keys import from_document
from cap_sim.terrains import PAPER_TERRAINS, TERRAINS
from cap_training.config import TrainConfig
from cap_training.evaluation.conditions import CONDITIONS, MATCHED_CONDITIONS, SWEEP_CONDITIONS, EvaluationCondition
from cap_training.presets import RECIPES, Recipe

StudyName = Literal["table1", "a7", "a8", "sweep", "recovery"]
PLOTTED_STUDIES = ("sweep", "recovery")
OTHER_METHOD = "other"
METHOD_TITLES = {
    "default": "CAP",
    "blind": "Blind",
    "hiking": "Hiking",
    "pie": "PIE",
    "binary-switch": "Binary-switch",
    "binary-switch-matched": "Binary-switch (matched)",
    "no-moe": "No MoE",
    "no-noise-curriculum": "No noise curriculum",
    "no-vae": "No VAE",
    "no-feature-dropout": "No feature dropout",
    "no-critic-height-map": "No height map in the critic",
    OTHER_METHOD: "Other",
}
SWEEP_TERRAIN_GROUPS = {
    "Platforms, gaps and hurdles": tuple(name for name in PAPER_TERRAINS if TERRAINS[name].needs_vision),
    "Stairs": ("stair",),
}
"""The terrains that each panel of Fig. 3 pools, by the panel's title."""


class Study(NamedTuple):
    """One table or figure of the paper."""

    title: str
    conditions: Mapping[Any, EvaluationCondition]
    """Empty for the recovery study, which has its own course."""
    paper_values: Mapping[str, tuple[float, ...]]
    """By method, in the paper's row order: the mean success in percent per condition, or the extra steps of B.5."""


_CLEAN_AND_NOISY = {name: CONDITIONS[name] for name in ("clean", "noisy")}
STUDIES: dict[StudyName, Study] = {
    "table1": Study(
        "Table 1",
        _CLEAN_AND_NOISY,
        {
            "hiking": (91.3, 47.6),
            "pie": (97.9, 88.4),
            "binary-switch": (93.6, 20.1),
            "no-noise-curriculum": (99.6, 89.2),
            "no-vae": (97.1, 94.3),
            "no-moe": (96.1, 91.2),
            "default": (99.6, 97.9),
        },
    ),
    "a7": Study(
        "Table A7",
        MATCHED_CONDITIONS,
        {"binary-switch-matched": (97.96, 91.90, 86.27, 84.96), "default": (99.40, 98.68, 97.59, 93.78)},
    ),
    "a8": Study(
        "Table A8",
        _CLEAN_AND_NOISY,
        {"no-critic-height-map": (97.7, 94.8), "no-feature-dropout": (99.4, 97.5), "default": (99.6, 97.9)},
    ),
    "sweep": Study(
        "Fig. 3", SWEEP_CONDITIONS, dict.fromkeys(("blind", "hiking", "pie", "binary-switch", "default"), ())
    ),
    "recovery": Study("B.5", {}, {"no-feature-dropout": (2,), "default": (1,)}),
}


def identify_method(settings: Mapping[str, Any]) -> str:
    """Return the key of `RECIPES` that matches a run's stored `settings` (public keys), or else `OTHER_METHOD`."""
    try:
        recipe = Recipe.from_config(from_document(TrainConfig, settings))
    except msgspec.ValidationError:
        return OTHER_METHOD
    return next((name for name in RECIPES if RECIPES[name] == recipe), OTHER_METHOD)
