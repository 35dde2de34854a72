"""Input checks and seeding that trials and test drives have in common. This module does not import MuJoCo."""

from __future__ import annotations

import dataclasses

from cap_core.bundle.storage import Bundle, BundleConfig
from cap_core.utils.settings import require_range
from cap_sim.config import SceneConfig

MAX_TRIALS = 100_000


def prepare_trials(config: BundleConfig, scene: SceneConfig, num_trials: int) -> tuple[Bundle, list[SceneConfig]]:
    """Load and verify the bundle, and return it with one scene per trial. Trial k has the seed `scene.seed` + k."""
    require_range("trials", num_trials, 1, MAX_TRIALS)
    bundle = Bundle.load(config.bundle)
    bundle.verify_graphs(config.provider)
    return bundle, [dataclasses.replace(scene, seed=scene.seed + index) for index in range(num_trials)]
