"""Settings of the task. The defaults are those of the `default` preset."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any, Mapping, Tuple

from cap_core.utils.public_keys import public_field
from cap_core.utils.settings import setting
from cap_sim.scene.randomization import CameraRanges, RobotRanges
from cap_sim.terrains import TERRAINS
from cap_training.envs.mdp.rewards import REWARD_TERMS
from cap_training.envs.weight_table import WeightTable, add_weight_fields

_UNIT_INTERVAL = (0.0, 1.0)


@add_weight_fields(
    {name: setting(term.default_weight, term.description, term.weight_bounds) for name, term in REWARD_TERMS.items()}
)
class RewardWeights(WeightTable):
    """Weight of each reward term, per second: the paper's Table A3 in its order, then the additional terms."""


@dataclass(frozen=True)
class RewardParameters:
    """Targets and thresholds of the reward terms."""

    base_height_m: float = setting(0.74, "Target height of the pelvis above the ground.", (0.5, 0.8))
    yaw_speed_coupling: float = setting(
        0.5, "Fraction of the yaw tracking reward that is scaled by speed tracking.", _UNIT_INTERVAL, "yaw_needs_speed"
    )
    neutral_air_time_s: float = setting(0.35, "Swing duration below which feet_air_time is negative.", (0.0, 20.0))
    max_air_time_s: float = setting(
        0.5, "Swing duration at which feet_air_time saturates.", (0.0, 20.0), "longest_air_time_s"
    )
    termination_penalty: float = setting(
        15.0, "Subtracted once for a fall, a stall or leaving the course.", (0.0, 100.0), "failure_cost"
    )


@add_weight_fields(
    {name: setting(spec.default_weight, spec.description, _UNIT_INTERVAL) for name, spec in TERRAINS.items()}
)
class TerrainWeights(WeightTable):
    """Relative number of environments on each terrain."""


@dataclass(frozen=True)
class CurriculumConfig:
    """The terrain curriculum, with ten levels, and the depth-noise curriculum of Eq. 7, with eleven."""

    terrains: TerrainWeights = field(default_factory=TerrainWeights)
    variant_count: int = setting(128, "Number of courses for each terrain and level.", (1, 4096), "variants")
    max_difficulty: float = setting(
        1.04, "Difficulty at the end of the last level. The paper uses 1.", (0.0, 1.5), "hardest"
    )
    initial_height_scale: float = setting(
        0.15,
        "Scale of obstacle heights at difficulty 0. It rises to 1 at difficulty 0.4.",
        (0.01, 1.0),
        "first_height_scale",
    )
    angled_probability: float = setting(
        0.2, "Probability that a course's obstacles are at an angle to the path.", _UNIT_INTERVAL, "angled"
    )
    clutter_probability: float = setting(
        0.2, "Probability that a course has a wall and crates beside the path.", _UNIT_INTERVAL, "cluttered"
    )
    max_angle_deg: float = setting(26.0, "Maximum yaw of angled obstacles.", (0.0, 60.0))
    corridor_probability: float = setting(
        0.0, "Probability that a course has walls on both sides.", _UNIT_INTERVAL, "corridors"
    )
    dead_end_probability: float = setting(
        0.0, "Probability that a course is blocked just past the goal.", _UNIT_INTERVAL, "dead_ends"
    )
    profile_weights: Tuple[float, float, float] = setting(
        (0.45, 0.38, 0.17), "Weights of the nominal, degraded and severe noise profiles.", _UNIT_INTERVAL, "profiles"
    )
    noise_thresholds: Tuple[float, float] = setting(
        (0.3, 0.6), "Success rates at which the noise level decreases and increases.", _UNIT_INTERVAL
    )


@dataclass(frozen=True)
class CommandConfig:
    """The distribution of velocity commands."""

    course_speed_m_s: Tuple[float, float] = setting((0.6, 1.0), "Range of the forward speed on courses.", (0.2, 3.0))
    course_slow_probability: float = setting(
        0.12, "Probability that a speed on a course is halved.", _UNIT_INTERVAL, "course_slow"
    )
    course_stops: bool = setting(True, "Give stop commands on courses too.")
    course_stop_period_s: float = setting(60.0, "Mean time between stop commands on a course.", (1.0, 1e4))
    flat_vx_m_s: Tuple[float, float] = setting((-0.4, 1.0), "Range of the forward speed on flat ground.", (-3.0, 3.0))
    flat_vy_m_s: float = setting(0.35, "Maximum lateral speed on flat ground.", (0.0, 3.0))
    flat_single_axis_probability: float = setting(
        0.5, "Probability that a command on flat ground is purely backward or lateral.", _UNIT_INTERVAL, "flat_one_way"
    )
    flat_turn_probability: float = setting(
        0.45, "Probability that a command on flat ground is a continuous turn.", _UNIT_INTERVAL, "flat_turns"
    )


@dataclass(frozen=True)
class EpisodeConfig:
    """Initial states, pushes, and terminations that come earlier than those of the paper's protocol (B.1)."""

    joint_scale: Tuple[float, float] = setting(
        (0.8, 1.2), "Range of the initial leg angles, as a multiple of the default pose.", (0.0, 2.0)
    )
    joint_offset_rad: float = setting(0.1, "Maximum offset added to each initial leg angle.", (0.0, 0.5))
    push_m_s: float = setting(0.75, "Maximum velocity change of a push, per horizontal axis.", (0.0, 3.0))
    push_period_s: float = setting(16.0, "Time between pushes.", (0.1, 1e3))
    max_lateral_offset_m: float = setting(
        0.85, "Terminate at this distance from a course's center line.", (0.2, 10.0), "max_sideways_m"
    )
    stall_speed_ratio: float = setting(
        0.15, "Terminate below this fraction of the commanded speed; 0 disables it.", _UNIT_INTERVAL, "stall_share"
    )
    pit_is_fall: bool = setting(True, "Terminate as soon as a foot is in a pit.")


@dataclass(frozen=True)
class SensorConfig:
    """Sensor errors other than the depth corruption. Each noise is uniform within plus or minus its value."""

    gyro_noise_rad_s: float = setting(0.2, "Noise on the angular velocity of the pelvis.", (0.0, 2.0))
    gravity_noise: float = setting(0.05, "Noise on the unit gravity vector.", (0.0, 1.0))
    joint_noise_rad: float = setting(0.01, "Noise on joint angles.", (0.0, 0.5))
    joint_noise_rad_s: float = setting(1.0, "Noise on joint velocities.", (0.0, 10.0))
    legs_in_image: bool = setting(True, "Render the robot's legs in the depth image.")
    frame_jitter_s: float = setting(0.025, "Maximum offset between a frame's capture time and its tick.", (0.0, 0.05))
    pitch_jitter_rad: float = setting(0.015, "Standard deviation of the camera's pitch between frames.", (0.0, 0.2))


@dataclass(frozen=True)
class HardwareConfig:
    """Probability that a robot has each property of a real G1 that the paper's Table A4 omits."""

    heavy_hips_probability: float = setting(
        0.35, "Hips geared 22.5/22.5 instead of 14.3/22.5.", _UNIT_INTERVAL, "heavy_hips"
    )
    weak_ankles_probability: float = setting(0.5, "Ankles and waist limited to 35 N·m.", _UNIT_INTERVAL, "weak_ankles")
    extra_delay_probability: float = setting(0.25, "An additional action delay of 20 ms.", _UNIT_INTERVAL, "delayed")
    gyro_bias_probability: float = setting(
        1.0, "A gyro bias of up to 0.05 rad/s on each axis.", _UNIT_INTERVAL, "biased_gyro"
    )
    d435_probability: float = setting(
        0.3, "D435 artifacts: holes along edges, an invalid left band and glare.", _UNIT_INTERVAL, "d435"
    )


@dataclass(frozen=True)
class TaskConfig:
    """The robot, its courses and its rewards."""

    compliant_waist: bool = setting(
        True, "Hold the waist's roll and pitch by PD control, as the deployed controller does.", key="flexing_waist"
    )
    rewards: RewardWeights = field(default_factory=RewardWeights)
    reward_parameters: RewardParameters = public_field("reward_shape", default_factory=RewardParameters)
    curriculum: CurriculumConfig = field(default_factory=CurriculumConfig)
    commands: CommandConfig = field(default_factory=CommandConfig)
    episode: EpisodeConfig = field(default_factory=EpisodeConfig)
    sensors: SensorConfig = field(default_factory=SensorConfig)
    robot: RobotRanges = field(default_factory=RobotRanges)
    camera: CameraRanges = field(default_factory=CameraRanges)
    hardware: HardwareConfig = field(default_factory=HardwareConfig)


def fill_missing_weights(task_document: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a stored `TaskConfig` document, with weight 0 for each reward term and terrain that it lacks.

    A saved run therefore never acquires a term or a terrain that was registered after it started. A malformed group
    is left for the document's parser to report.
    """
    document = copy.deepcopy(dict(task_document))
    curriculum = document.get("curriculum")
    terrain_weights = curriculum.get("terrains") if isinstance(curriculum, dict) else None
    for weights, names in ((document.get("rewards"), REWARD_TERMS), (terrain_weights, TERRAINS)):
        if isinstance(weights, dict):
            weights.update({name: 0.0 for name in names if name not in weights})
    return document
