"""The reward terms: those of the paper's Table A3 in its order, then those that the `default` preset adds.

A term is a pure Warp function of `RewardInputs`. To add one, register it at the end of this file: its flag, its help
text and its TensorBoard tag follow from that. The settings import this module, so it must not import torch or MuJoCo.
"""

# mypy: disable-error-code="valid-type, index"

import warp as wp

from cap_core.robot.g1 import JOINTS, NUM_LEG_MOTORS
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_training.envs.kernel_math import LegVector, compute_heading_rad, rotate_by_yaw, square, world_to_body
from cap_training.envs.mdp.reward_inputs import CONTACT_THRESHOLD_N, RewardInputs
from cap_training.envs.mdp.reward_registry import RewardRegistry
from cap_training.physics.terrain import get_path_height_m

wp.set_module_options({"enable_backward": False})

REWARD_TERMS = RewardRegistry()
"""Penalties with `is_ramped=False` shape the first gait without preventing it, so they start at full weight."""

_IS_HIP_ROLL_OR_YAW = wp.constant(
    LegVector(*(float(joint.name.endswith(("hip_roll", "hip_yaw"))) for joint in JOINTS[:NUM_LEG_MOTORS]))
)
_MIN_FOOT_SPACING_M, _MAX_FOOT_SPACING_M = 0.18, 0.24
_MIN_EDGE_HEIGHT_M = 0.04
_MAX_SINGLE_STANCE_S, _MAX_SWING_S, _TARGET_CLEARANCE_M = 0.35, 0.6, 0.1
_DOUBLE_SUPPORT_S, _MIN_STANCE_S = 0.07, 0.25
_SCRAPE_LOOKAHEAD_S, _SCRAPE_MARGIN_M = 0.1, 0.04
_MAX_TOUCHDOWN_SPEED_M_S, _TOUCHDOWN_BRAKING_S = 0.3, 0.125
"""A foot may descend at this speed at ground level, and faster by its height divided by this time."""
_MAX_FOOT_FORCE_N = 700.0


@wp.func
def _compute_limit_violation(value: float, low: float, high: float) -> float:
    return wp.max(low - value, 0.0) + wp.max(value - high, 0.0)


@REWARD_TERMS.register("velocity_tracking", weight=2.0)
@wp.func
def compute_velocity_tracking(inputs: RewardInputs) -> float:
    """Speed along the command, as a fraction of the commanded speed. Excess speed is subtracted at half weight."""
    return inputs.speed_tracking


@REWARD_TERMS.register("yaw_tracking", weight=1.5)
@wp.func
def compute_yaw_tracking(inputs: RewardInputs) -> float:
    """Exponential of minus the absolute heading error, partly scaled by speed tracking."""
    scale = wp.lerp(1.0, inputs.speed_tracking + inputs.stillness, inputs.settings.yaw_speed_coupling)
    return wp.exp(-wp.abs(inputs.heading_error_rad)) * scale


@REWARD_TERMS.register("lateral_velocity", weight=-2.0, is_ramped=False)
@wp.func
def compute_lateral_velocity(inputs: RewardInputs) -> float:
    """Squared horizontal speed across the commanded direction."""
    return inputs.lateral_speed_squared


@REWARD_TERMS.register("vertical_velocity", weight=-0.5)
@wp.func
def compute_vertical_velocity(inputs: RewardInputs) -> float:
    """Squared vertical speed of the pelvis."""
    return square(inputs.linear_velocity_m_s[2])


@REWARD_TERMS.register("roll_pitch_rate", weight=-0.05)
@wp.func
def compute_roll_pitch_rate(inputs: RewardInputs) -> float:
    """Sum of the squared roll and pitch rates of the pelvis."""
    return square(inputs.angular_velocity_rad_s[0]) + square(inputs.angular_velocity_rad_s[1])


@REWARD_TERMS.register("orientation", weight=-2.0)
@wp.func
def compute_orientation(inputs: RewardInputs) -> float:
    """Squared sine of the pelvis tilt."""
    return square(inputs.projected_gravity[0]) + square(inputs.projected_gravity[1])


@REWARD_TERMS.register("base_height", weight=-8.0)
@wp.func
def compute_base_height(inputs: RewardInputs) -> float:
    """Squared error of the pelvis height above the mean ground from 0.3 m behind to 0.3 m ahead."""
    pelvis_m = wp.transform_get_translation(inputs.root_pose)
    spacing_m = rotate_by_yaw(compute_heading_rad(inputs.root_pose), 0.15, 0.0)
    ground_m = float(0.0)
    for sample in range(-2, 3):
        ground_m += 0.2 * get_path_height_m(inputs.terrain, inputs.env_index, pelvis_m + float(sample) * spacing_m)
    return square(pelvis_m[2] - ground_m - inputs.settings.base_height_m)


@REWARD_TERMS.register("hip_posture", weight=-0.7, is_ramped=False)
@wp.func
def compute_hip_posture(inputs: RewardInputs) -> float:
    """Sum of the squared hip roll and yaw deviations from the default pose."""
    deviation_rad = inputs.joint_position_rad - inputs.default_joint_position_rad
    total = float(0.0)
    for joint in range(NUM_LEG_MOTORS):
        total += _IS_HIP_ROLL_OR_YAW[joint] * square(deviation_rad[joint])
    return total


@REWARD_TERMS.register("feet_air_time", weight=15.0)
@wp.func
def compute_feet_air_time(inputs: RewardInputs) -> float:
    """At each touchdown, the duration of the swing minus the neutral air time."""
    total = float(0.0)
    for foot in range(2):
        # A single step without contact is a bounce, not a swing.
        if inputs.contact_time_s[foot] > 0.0 and inputs.last_air_time_s[foot] > 1.5 * CONTROL_PERIOD_S:
            swing_s = wp.min(inputs.last_air_time_s[foot] + CONTROL_PERIOD_S, inputs.settings.max_air_time_s)
            total += swing_s - inputs.settings.neutral_air_time_s
    return total


@REWARD_TERMS.register("feet_lateral_distance", weight=2.0)
@wp.func
def compute_feet_lateral_distance(inputs: RewardInputs) -> float:
    """Minus the distance by which the lateral spacing of the feet is outside 0.18–0.24 m."""
    offset_m = world_to_body(inputs.root_pose, inputs.foot_position_m[0] - inputs.foot_position_m[1])
    return -_compute_limit_violation(wp.abs(offset_m[1]), _MIN_FOOT_SPACING_M, _MAX_FOOT_SPACING_M)


@REWARD_TERMS.register("feet_ground_parallel", weight=-0.02)
@wp.func
def compute_feet_ground_parallel(inputs: RewardInputs) -> float:
    """Variance of the ground clearance over the corners of each sole."""
    total = float(0.0)
    for foot in range(2):
        total += wp.length_sq(inputs.corner_clearance_m[foot] - wp.vec4(inputs.foot_clearance_m[foot])) / 4.0
    return total


@REWARD_TERMS.register("feet_stumble", weight=-1.0)
@wp.func
def compute_feet_stumble(inputs: RewardInputs) -> float:
    """Number of feet whose horizontal contact force exceeds three times the vertical force."""
    count = float(0.0)
    for foot in range(2):
        force_n = inputs.foot_force_n[foot]
        if square(force_n[0]) + square(force_n[1]) > 9.0 * square(force_n[2]) + square(CONTACT_THRESHOLD_N):
            count += 1.0
    return count


@REWARD_TERMS.register("feet_edge", weight=-1.0)
@wp.func
def compute_feet_edge(inputs: RewardInputs) -> float:
    """Number of feet in contact whose sole spans an edge."""
    count = float(0.0)
    for foot in range(2):
        ground_m = inputs.corner_ground_height_m[foot]
        if inputs.contact_time_s[foot] > 0.0 and wp.max(ground_m) - wp.min(ground_m) > _MIN_EDGE_HEIGHT_M:
            count += 1.0
    return count


@REWARD_TERMS.register("collision", weight=-5.0)
@wp.func
def compute_collision(inputs: RewardInputs) -> float:
    """Number of thighs and shins in contact."""
    count = float(0.0)
    for link in range(4):
        count += wp.where(wp.length(inputs.leg_contact_force_n[link]) > CONTACT_THRESHOLD_N, 1.0, 0.0)
    return count


@REWARD_TERMS.register("joint_acceleration", weight=-2.5e-7)
@wp.func
def compute_joint_acceleration(inputs: RewardInputs) -> float:
    """Sum of the squared joint accelerations."""
    return wp.length_sq((inputs.joint_velocity_rad_s - inputs.last_joint_velocity_rad_s) / CONTROL_PERIOD_S)


@REWARD_TERMS.register("joint_velocity", weight=-5e-4)
@wp.func
def compute_joint_velocity(inputs: RewardInputs) -> float:
    """Sum of the squared joint velocities."""
    return wp.length_sq(inputs.joint_velocity_rad_s)


@REWARD_TERMS.register("torques", weight=-1e-5)
@wp.func
def compute_torques(inputs: RewardInputs) -> float:
    """Sum of the squared joint torques."""
    total = float(0.0)
    for joint in range(NUM_LEG_MOTORS):
        total += square(inputs.joint_torque_nm[joint])
    return total


@REWARD_TERMS.register("action_rate", weight=-0.04)
@wp.func
def compute_action_rate(inputs: RewardInputs) -> float:
    """Squared norm of the change of the action."""
    return wp.length_sq(inputs.action - inputs.last_action)


@REWARD_TERMS.register("position_limits", weight=-2.0)
@wp.func
def compute_position_limits(inputs: RewardInputs) -> float:
    """Sum of the joint angles' distances outside the central 90 percent of their ranges."""
    total = float(0.0)
    for joint in range(NUM_LEG_MOTORS):
        low_rad, high_rad = inputs.min_joint_position_rad[joint], inputs.max_joint_position_rad[joint]
        margin_rad = 0.05 * (high_rad - low_rad)
        total += _compute_limit_violation(inputs.joint_position_rad[joint], low_rad + margin_rad, high_rad - margin_rad)
    return total


@REWARD_TERMS.register("velocity_limits", weight=-1.0)
@wp.func
def compute_velocity_limits(inputs: RewardInputs) -> float:
    """Sum of the joint speeds above 90 percent of the rated speed, at most 1 rad/s for each joint."""
    total = float(0.0)
    for joint in range(NUM_LEG_MOTORS):
        excess_rad_s = wp.abs(inputs.joint_velocity_rad_s[joint]) - 0.9 * inputs.max_joint_velocity_rad_s[joint]
        total += wp.clamp(excess_rad_s, 0.0, 1.0)
    return total


@REWARD_TERMS.register("torque_limits", weight=-0.5)
@wp.func
def compute_torque_limits(inputs: RewardInputs) -> float:
    """Sum of the demanded torques above 95 percent of the limit, as fractions of the limit."""
    total = float(0.0)
    for joint in range(NUM_LEG_MOTORS):
        total += wp.max(wp.abs(inputs.demanded_torque_nm[joint]) / inputs.max_torque_nm[joint] - 0.95, 0.0)
    return total


@REWARD_TERMS.register("gait", weight=1.2)
@wp.func
def compute_gait(inputs: RewardInputs) -> float:
    """Single-stance duration and swing clearance, scaled by command tracking."""
    if not inputs.is_standing and inputs.airborne_foot_count == 1 and wp.max(inputs.air_time_s) < _MAX_SWING_S:
        single_stance_s = wp.min(wp.min(inputs.air_time_s + inputs.contact_time_s), _MAX_SINGLE_STANCE_S)
        clearance_m = wp.where(inputs.air_time_s[0] > 0.0, inputs.foot_clearance_m[0], inputs.foot_clearance_m[1])
        return inputs.gait_scale * (3.0 * single_stance_s + 0.5 * wp.clamp(clearance_m / _TARGET_CLEARANCE_M, 0.0, 1.0))
    return 0.0


@REWARD_TERMS.register("flight", weight=-1.5, is_ramped=False)
@wp.func
def compute_flight(inputs: RewardInputs) -> float:
    """1 while both feet are in the air."""
    return wp.where(inputs.airborne_foot_count == 2, 1.0, 0.0)


@REWARD_TERMS.register("standing", weight=3.0)
@wp.func
def compute_standing(inputs: RewardInputs) -> float:
    """Under a stop command, exp(−10 × squared horizontal speed)."""
    return inputs.stillness


@REWARD_TERMS.register("standing_steps", weight=-0.6)
@wp.func
def compute_standing_steps(inputs: RewardInputs) -> float:
    """Number of feet in the air while the robot is commanded to stand."""
    return wp.where(inputs.is_standing, float(inputs.airborne_foot_count), 0.0)


@REWARD_TERMS.register("center_line", weight=-2.5, is_ramped=False)
@wp.func
def compute_center_line(inputs: RewardInputs) -> float:
    """Squared distance from a course's center line."""
    return wp.where(inputs.is_on_course, square(wp.transform_get_translation(inputs.root_pose)[1]), 0.0)


@REWARD_TERMS.register("yaw_rate", weight=0.5)
@wp.func
def compute_yaw_rate(inputs: RewardInputs) -> float:
    """Match with the commanded yaw rate, scaled by speed tracking."""
    return inputs.yaw_rate_tracking


@REWARD_TERMS.register("drift", weight=-3.0)
@wp.func
def compute_drift(inputs: RewardInputs) -> float:
    """Position error against the command, in meters, accumulated over the last seconds."""
    return wp.abs(inputs.drift_m[0]) + wp.abs(inputs.drift_m[1])


@REWARD_TERMS.register("double_support", weight=1.0)
@wp.func
def compute_double_support(inputs: RewardInputs) -> float:
    """Command tracking, while both feet are in contact just after a touchdown."""
    contact_time_s = inputs.contact_time_s
    is_after_touchdown = wp.min(contact_time_s) < _DOUBLE_SUPPORT_S and wp.max(contact_time_s) > _MIN_STANCE_S
    if not inputs.is_standing and inputs.airborne_foot_count == 0 and is_after_touchdown:
        return inputs.gait_scale
    return 0.0


@wp.func
def _compute_clearance_deficit_m(inputs: RewardInputs, point_m: wp.vec3, velocity_m_s: wp.vec3) -> float:
    """Return how far a point of a sole is from clearing, by the margin, the ground that it is about to pass over."""
    ground_m = float(0.0)
    for sample in range(4):
        future_m = point_m + velocity_m_s * (_SCRAPE_LOOKAHEAD_S * float(sample) / 3.0)
        ground_m = wp.max(ground_m, get_path_height_m(inputs.terrain, inputs.env_index, future_m))
    return wp.clamp(ground_m + _SCRAPE_MARGIN_M - point_m[2], 0.0, 0.2)


@REWARD_TERMS.register("feet_scrape", weight=-4.0)
@wp.func
def compute_feet_scrape(inputs: RewardInputs) -> float:
    """Horizontal speed of each foot, times its lack of clearance over the ground ahead."""
    values = wp.vec2()
    for foot in range(2):
        velocity_m_s = inputs.foot_velocity_m_s[foot]
        deficit_m = wp.max(0.0, _compute_clearance_deficit_m(inputs, inputs.heel_position_m[foot], velocity_m_s))
        deficit_m = wp.max(deficit_m, _compute_clearance_deficit_m(inputs, inputs.toe_position_m[foot], velocity_m_s))
        values[foot] = deficit_m * wp.min(wp.length(wp.vec2(velocity_m_s[0], velocity_m_s[1])), 2.5)
    return values[0] + values[1]


@REWARD_TERMS.register("feet_too_high", weight=-10.0)
@wp.func
def compute_feet_too_high(inputs: RewardInputs) -> float:
    """Foot clearance above 10 cm, on level ground."""
    total = float(0.0)
    for foot in range(2):
        total += wp.max(inputs.foot_clearance_m[foot] - _TARGET_CLEARANCE_M, 0.0)
    return wp.where(inputs.is_ground_level, 1.0, 0.0) * total


@REWARD_TERMS.register("feet_touchdown", weight=-3.5, is_added_after_clip=True)
@wp.func
def compute_feet_touchdown(inputs: RewardInputs) -> float:
    """Squared excess descent speed of a foot near the ground, doubled on level ground.

    A hard touchdown is so brief that the clip at zero would hide it.
    """
    total = float(0.0)
    for foot in range(2):
        heel_m, toe_m = inputs.heel_position_m[foot], inputs.toe_position_m[foot]
        height_m = wp.clamp(heel_m[2] - get_path_height_m(inputs.terrain, inputs.env_index, heel_m), 0.0, 1.0)
        height_m = wp.clamp(toe_m[2] - get_path_height_m(inputs.terrain, inputs.env_index, toe_m), 0.0, height_m)
        excess_m_s = -inputs.foot_velocity_m_s[foot, 2] - _MAX_TOUCHDOWN_SPEED_M_S - height_m / _TOUCHDOWN_BRAKING_S
        total += square(wp.clamp(excess_m_s, 0.0, 2.0)) * wp.where(inputs.is_ground_level, 2.0, 1.0)
    return total


@REWARD_TERMS.register("feet_impact", weight=-0.5)
@wp.func
def compute_feet_impact(inputs: RewardInputs) -> float:
    """Vertical force on each foot above 700 N, as a multiple of 700 N."""
    total = float(0.0)
    for foot in range(2):
        total += wp.clamp(inputs.foot_force_n[foot, 2] / _MAX_FOOT_FORCE_N - 1.0, 0.0, 3.0)
    return total


@REWARD_TERMS.register("feet_tilt", weight=-0.5)
@wp.func
def compute_feet_tilt(inputs: RewardInputs) -> float:
    """Squared sine of each sole's roll, plus 0.3 times that of its pitch."""
    total = float(0.0)
    for foot in range(2):
        gravity = inputs.foot_projected_gravity[foot]
        total += square(gravity[1]) + 0.3 * square(gravity[0])
    return total


@REWARD_TERMS.register("standing_pose", weight=-0.5)
@wp.func
def compute_standing_pose(inputs: RewardInputs) -> float:
    """Sum of the squared joint deviations from the default pose, while the robot is commanded to stand."""
    deviation_rad = inputs.joint_position_rad - inputs.default_joint_position_rad
    scale = wp.where(inputs.is_standing, 1.0, 0.0)
    total = float(0.0)
    for joint in range(NUM_LEG_MOTORS):
        total += scale * square(deviation_rad[joint])
    return total
