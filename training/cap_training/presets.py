"""The named configurations of `--preset`, and the task on which every policy is evaluated."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from cap_sim.trial import MAX_LATERAL_OFFSET_M
from cap_training.algorithms.adaptation_config import AdaptConfig
from cap_training.algorithms.config import (
    FaultConfig,
    PpoConfig,
    ScheduleConfig,
    VaeConfig,
    WorldModelConfig,
    WorldModelLossWeights,
)
from cap_training.config import MonitorConfig, TrainConfig
from cap_training.envs.config import (
    CommandConfig,
    CurriculumConfig,
    EpisodeConfig,
    HardwareConfig,
    RewardParameters,
    RewardWeights,
    SensorConfig,
    TaskConfig,
    TerrainWeights,
)
from cap_training.networks.config import MethodConfig

_PAPER_REWARD_WEIGHTS = {
    "velocity_tracking": 2.0,
    "yaw_tracking": 2.0,
    "lateral_velocity": -2.0,
    "vertical_velocity": -1.0,
    "roll_pitch_rate": -0.05,
    "orientation": -2.0,
    "base_height": -12.0,
    "hip_posture": -0.5,
    "feet_air_time": 1.0,
    "feet_lateral_distance": 0.1,
    "feet_ground_parallel": -0.02,
    "feet_stumble": -1.0,
    "feet_edge": -1.0,
    "collision": -15.0,
    "joint_acceleration": -2.5e-7,
    "joint_velocity": -5e-4,
    "torques": -1e-5,
    "action_rate": -0.3,
    "position_limits": -2.0,
    "velocity_limits": -1.0,
    "torque_limits": -1.0,
}
"""Table A3. Every other registered reward term has weight 0 in the `paper` preset and in `EVALUATION_TASK`."""

_PAPER_TERRAIN_WEIGHTS = {"flat": 0.06, "stair": 0.24, "platform": 0.22, "gap": 0.16, "hurdle": 0.24, "mixed": 0.08}
"""Every other registered terrain has weight 0 in the `paper` preset."""

_PAPER_TASK = TaskConfig(
    compliant_waist=False,
    rewards=RewardWeights.from_dict(_PAPER_REWARD_WEIGHTS),
    reward_parameters=RewardParameters(
        base_height_m=0.72, yaw_speed_coupling=0.0, neutral_air_time_s=0.5, max_air_time_s=20.0, termination_penalty=0.0
    ),
    curriculum=CurriculumConfig(
        terrains=TerrainWeights.from_dict(_PAPER_TERRAIN_WEIGHTS),
        max_difficulty=1.0,
        initial_height_scale=1.0,
        angled_probability=0.0,
        clutter_probability=0.0,
    ),
    commands=CommandConfig(
        course_slow_probability=0.0,
        course_stops=False,
        flat_vx_m_s=(0.0, 1.0),
        flat_vy_m_s=0.0,
        flat_single_axis_probability=0.0,
        flat_turn_probability=0.0,
    ),
    episode=EpisodeConfig(max_lateral_offset_m=MAX_LATERAL_OFFSET_M, stall_speed_ratio=0.0, pit_is_fall=False),
    sensors=SensorConfig(frame_jitter_s=0.0, pitch_jitter_rad=0.0),
    hardware=HardwareConfig(
        heavy_hips_probability=0.0,
        weak_ankles_probability=0.0,
        extra_delay_probability=0.0,
        gyro_bias_probability=0.0,
        d435_probability=0.0,
    ),
)


class Recipe(NamedTuple):
    """The settings that distinguish the methods of the paper's comparison."""

    method: MethodConfig
    noise_curriculum: bool = True
    feature_dropout: bool = False

    @classmethod
    def from_config(cls, config: TrainConfig) -> Recipe:
        """Extract the recipe from the settings of a run, regardless of its preset."""
        method = replace(config.method, switch_iterations=MethodConfig.switch_iterations)
        return cls(method, any(config.task.curriculum.profile_weights[1:]), config.faults.feature_dropout > 0)

    def make_config(self) -> TrainConfig:
        """Return the default settings with this recipe applied."""
        curriculum = CurriculumConfig() if self.noise_curriculum else CurriculumConfig(profile_weights=(1.0, 0.0, 0.0))
        return TrainConfig(
            method=self.method,
            task=TaskConfig(curriculum=curriculum),
            faults=FaultConfig() if self.feature_dropout else FaultConfig(feature_dropout=0.0),
        )


RECIPES = {
    "default": Recipe(MethodConfig(), feature_dropout=True),
    "blind": Recipe(MethodConfig(perception="none")),
    "hiking": Recipe(MethodConfig(perception="frames", history="raw", critic_scan=False)),
    "pie": Recipe(MethodConfig(perception="estimator", mixture=False)),
    "binary-switch": Recipe(MethodConfig(switch="calibrated", critic_scan=False), noise_curriculum=False),
    "binary-switch-matched": Recipe(MethodConfig(switch="searched")),
    "no-moe": Recipe(MethodConfig(mixture=False), feature_dropout=True),
    "no-noise-curriculum": Recipe(MethodConfig(), noise_curriculum=False, feature_dropout=True),
    "no-vae": Recipe(MethodConfig(history="none"), feature_dropout=True),
    "no-feature-dropout": Recipe(MethodConfig()),
    "no-critic-height-map": Recipe(MethodConfig(critic_scan=False), feature_dropout=True),
}

PRESETS = {
    **{name: recipe.make_config() for name, recipe in RECIPES.items()},
    "paper": TrainConfig(
        samples=20_000 * 24 * 16_384.0,
        task=_PAPER_TASK,
        ppo=PpoConfig(
            steps=24,
            epochs=5,
            minibatches=4,
            critic_fraction=1.0,
            max_learning_rate=1e-2,
            learning_rate_growth=1.5,
            target_kl=0.01,
            entropy_weight=0.01,
            initial_std=1.0,
        ),
        vae=VaeConfig(proprio_weight=1.0, velocity_weight=0.0),
        world_model=WorldModelConfig(
            updates=10,
            batch_size=16,
            sequence_length=48,
            stored_state=False,
            learning_rate=1e-4,
            weights=WorldModelLossWeights(depth=1.0, scan=0.0, velocity=0.0),
            offset_weight=0.0,
        ),
        faults=FaultConfig(dropped_frames=0.0, late_latents=0.0),
        schedule=ScheduleConfig(warmup_iterations=0, ramp_fraction=0.0, anneal_fraction=0.0, world_model_decay=0.0),
    ),
    "adapt": TrainConfig(
        samples=None,
        minutes=60.0,
        num_envs=384,
        task=TaskConfig(curriculum=CurriculumConfig(variant_count=64, profile_weights=(0.2, 0.62, 0.18))),
        world_model=WorldModelConfig(
            updates=15, batch_size=48, sequence_length=8, learning_rate=2e-4, max_gradient_norm=5.0, replay_ticks=384
        ),
        schedule=ScheduleConfig(warmup_iterations=10, world_model_decay=0.97),
        adapt=AdaptConfig(enabled=True),
        monitor=MonitorConfig(evaluation_minutes=30.0),
    ),
    "debug": TrainConfig(
        samples=8000.0,
        num_envs=32,
        task=TaskConfig(curriculum=CurriculumConfig(variant_count=2)),
        ppo=PpoConfig(minibatches=2),
        world_model=WorldModelConfig(updates=2, batch_size=8, sequence_length=4, num_replay_envs=16, replay_ticks=16),
        schedule=ScheduleConfig(warmup_iterations=2),
        monitor=MonitorConfig(log_iterations=2, evaluation_trials=4),
    ),
}

EVALUATION_TASK = replace(
    _PAPER_TASK,
    compliant_waist=True,
    commands=replace(_PAPER_TASK.commands, course_speed_m_s=(0.8, 0.8)),
    episode=replace(_PAPER_TASK.episode, push_m_s=0.0),
)
"""The task of Appendix B.1, with the rewards of Table A3. It is independent of the settings of any run."""
