"""Samples the properties in which real G1s differ from the paper's robot."""

from __future__ import annotations

import numpy as np

from cap_sim.scene.randomization import Hardware
from cap_training.envs.config import HardwareConfig
from cap_training.physics.robot import MODE_MACHINE

HEAVY_HIPS_MODE_MACHINE = 15
EXTRA_DELAY_S = 0.02
MAX_GYRO_BIAS_RAD_S = 0.05


def sample_hardware(config: HardwareConfig, rng: np.random.Generator) -> Hardware:
    """Sample one robot's hardware. The properties are independent."""
    bias_rad_s = rng.uniform(-MAX_GYRO_BIAS_RAD_S, MAX_GYRO_BIAS_RAD_S, 3)
    x_rad_s, y_rad_s, z_rad_s = (bias_rad_s * (rng.uniform() < config.gyro_bias_probability)).tolist()
    return Hardware(
        mode_machine=HEAVY_HIPS_MODE_MACHINE if rng.uniform() < config.heavy_hips_probability else MODE_MACHINE,
        weak_ankles=rng.uniform() < config.weak_ankles_probability,
        extra_delay_s=EXTRA_DELAY_S * (rng.uniform() < config.extra_delay_probability),
        gyro_bias_rad_s=(x_rad_s, y_rad_s, z_rad_s),
    )
