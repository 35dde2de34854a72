"""Reads the settings and tensors of earlier checkpoints. A migrated run continues with all later features disabled.

Formats 3 and 4 added settings whose defaults match the earlier behavior, and format 4 added the replay buffer's height
profile. Registering a reward term or a terrain needs no new format. All names here are public keys and stored names.
"""

from __future__ import annotations

from typing import Any, Mapping

import msgspec
from torch import Tensor
from torch.nn import functional

from cap_core.utils.public_keys import from_document, make_public_type
from cap_training.config import TrainConfig
from cap_training.envs.config import fill_missing_weights

_FORMAT_1_SETTINGS = {
    "task": {
        "reward_shape": {"neutral_air_time_s": 0.5, "failure_cost": 0.0},
        "curriculum": {"angled": 0.0, "cluttered": 0.0},
        "commands": {"course_slow": 0.0, "flat_one_way": 0.0, "flat_turns": 0.0},
        "hardware": dict.fromkeys(("heavy_hips", "weak_ankles", "delayed", "biased_gyro", "d435"), 0.0),
    },
    "ppo": {"policy_weight": 1.0},
    "world_model": {"offset_weight": 0.0},
}
"""The settings that format 2 added, with the values that reproduce format 1."""
_ADDED_TENSOR_PREFIXES = {
    2: (
        *("model.heads.offset.", "optimizer.world_model.heads.offset."),
        *(f"ranks.env.worlds.{name}" for name in ("turn_rad_s", "drift_m", "older_action", "foot_m")),
    ),
    4: ("ranks.replay.profile",),  # Only supervised features read it, and format 4 introduced them.
}
"""By the format version that added them."""
_TERMINATION_COUNTS = "ranks.env.endings"


def load_config(settings: Mapping[str, Any]) -> TrainConfig:
    """Parse stored `settings` of any format. Reward terms and terrains that they lack get weight 0.

    Raises `msgspec.ValidationError` if they are invalid.
    """
    msgspec.convert(settings, make_public_type(TrainConfig))  # The migration below relies on a valid structure.
    if "task" in settings:
        if "hardware" not in settings["task"]:  # Format 1. A bundle stores its settings without a format version.
            settings = _merge_documents(settings, _FORMAT_1_SETTINGS)
        settings = {**settings, "task": fill_missing_weights(settings["task"])}
    return from_document(TrainConfig, settings)


def migrate_tensors(
    saved_tensors: Mapping[str, Tensor], initial_tensors: Mapping[str, Tensor], format_version: int
) -> dict[str, Tensor]:
    """Return one rank's `saved_tensors` in the current format.

    Tensors that were added after `format_version` are taken from `initial_tensors`, those of a new trainer. The
    termination counts, [terrain, reason], get a row of zeros for each terrain that was registered later.
    """
    added_prefixes = tuple(
        prefix
        for version, prefixes in _ADDED_TENSOR_PREFIXES.items()
        if version > format_version
        for prefix in prefixes
    )
    tensors = {name: tensor for name, tensor in initial_tensors.items() if name.startswith(added_prefixes)}
    tensors.update(saved_tensors)
    counts = tensors.get(_TERMINATION_COUNTS)
    if counts is not None and counts.ndim == 2:
        missing_row_count = max(0, len(initial_tensors[_TERMINATION_COUNTS]) - len(counts))
        tensors[_TERMINATION_COUNTS] = functional.pad(counts, (0, 0, 0, missing_row_count))
    return tensors


def _merge_documents(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `base` with `overrides` applied recursively."""
    merged = {
        key: _merge_documents(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in overrides.items()
    }
    return {**base, **merged}
