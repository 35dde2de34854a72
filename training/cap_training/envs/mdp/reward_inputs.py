"""The values that a reward term can read."""

# mypy: disable-error-code="valid-type"

import warp as wp

from cap_training.envs.kernel_math import FootVectors, LegVector
from cap_training.physics.terrain import TerrainData

CONTACT_THRESHOLD_N = 1.0
"""A link is in contact if its force exceeds this. For a foot, only the vertical force counts."""

SoleCorners = wp.types.matrix((2, 4), wp.float32)
"""One value for each foot and each corner of its sole."""
LegLinkVectors = wp.types.matrix((4, 3), wp.float32)
"""One 3-vector for each of the left thigh, right thigh, left shin and right shin."""


@wp.struct
class RewardSettings:
    """The fields of `RewardParameters` that terms read."""

    base_height_m: float
    yaw_speed_coupling: float
    neutral_air_time_s: float
    max_air_time_s: float


@wp.struct
class RewardInputs:
    """One environment at the end of a control step. Vectors are in the world frame, unless noted otherwise.

    Per-foot values are indexed 0 for the left foot and 1 for the right.
    """

    settings: RewardSettings
    terrain: TerrainData
    env_index: int
    """With `terrain`, the arguments of `get_height_m` and `get_path_height_m`."""
    is_on_course: wp.bool
    """False on open ground, which has no center line."""
    is_ground_level: wp.bool
    """Whether the ground is level to 1 cm, from 0.5 m behind the pelvis to 0.9 m ahead."""

    # Command tracking
    command_m_s: wp.vec2
    """Along and across the target heading. It is zero for a stop command, under which the robot may still turn."""
    is_standing: wp.bool
    """Whether the robot has no reason to step: a stop command, no turn, and a small heading error."""
    heading_error_rad: float
    speed_tracking: float
    """In [0, 1]: 1 at the commanded speed, and 0 under a stop command."""
    stillness: float
    """In [0, 1]: 1 at rest under a stop command, and 0 under any other command."""
    yaw_rate_tracking: float
    """In [0, 1]: the match with the commanded yaw rate, times `speed_tracking + stillness`."""
    gait_scale: float
    """In [0, 1]: `yaw_rate_tracking` under a stop command, and otherwise `speed_tracking`."""
    lateral_speed_squared: float
    """Squared horizontal speed across the commanded direction, in m²/s². Under a stop command, all of it counts."""
    drift_m: wp.vec2
    """Leaky integral of the velocity error, along and across the target heading."""

    # Pelvis
    root_pose: wp.transform
    linear_velocity_m_s: wp.vec3
    angular_velocity_rad_s: wp.vec3
    """In the pelvis frame."""
    projected_gravity: wp.vec3
    """The downward unit vector, in the pelvis frame."""

    # Leg joints
    joint_position_rad: LegVector
    default_joint_position_rad: LegVector
    min_joint_position_rad: LegVector
    max_joint_position_rad: LegVector
    joint_velocity_rad_s: LegVector
    last_joint_velocity_rad_s: LegVector
    max_joint_velocity_rad_s: LegVector
    joint_torque_nm: LegVector
    """Applied in the last physics step, after the limits and friction."""
    demanded_torque_nm: LegVector
    """Output of the PD law in the last physics step, before any limit."""
    max_torque_nm: LegVector
    action: LegVector
    last_action: LegVector
    leg_contact_force_n: LegLinkVectors

    # Feet
    foot_position_m: FootVectors
    heel_position_m: FootVectors
    toe_position_m: FootVectors
    foot_velocity_m_s: FootVectors
    """Mean over the control step. It is zero in the first step of an episode."""
    foot_projected_gravity: FootVectors
    """The downward unit vector, in each foot's frame."""
    foot_force_n: FootVectors
    corner_ground_height_m: SoleCorners
    """Height of the ground under each corner of the sole. It is negative in a pit."""
    corner_clearance_m: SoleCorners
    """Height of each corner above the ground, with pits counted as ground at height 0."""
    foot_clearance_m: wp.vec2
    """Mean of `corner_clearance_m` over each sole."""
    air_time_s: wp.vec2
    """Including this step; 0 for a foot in contact."""
    last_air_time_s: wp.vec2
    """Before this step."""
    contact_time_s: wp.vec2
    """Including this step; 0 for a foot in the air."""
    airborne_foot_count: int
