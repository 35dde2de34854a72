"""Proprioception as the robot reports it (Eq. 1), and the privileged observation of the critic and losses (Eq. 3)."""

# mypy: disable-error-code="valid-type"

from typing import Sequence

import warp as wp

from cap_core.bundle.manifest import ControlSpec
from cap_core.robot import observation
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_sim.scene.randomization import RobotParameters
from cap_training.envs import privileged_obs
from cap_training.envs.config import TaskConfig
from cap_training.envs.kernel_math import compute_heading_rad, project_gravity, rotate_by_yaw, world_to_body
from cap_training.envs.specs import MAX_YAW_RATE_RAD_S
from cap_training.envs.state import EnvState, RandomStream, compute_heading_error_rad, is_on_open_ground, make_rng
from cap_training.physics.interface import RobotState
from cap_training.physics.terrain import TerrainData, get_height_m
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})

# The first index of each slice, since kernels cannot read slices.
_ANGULAR_VELOCITY = observation.ANGULAR_VELOCITY.start
_GRAVITY = observation.GRAVITY.start
_COMMAND = observation.COMMAND.start
_JOINT_ANGLE = observation.JOINT_ANGLE.start
_JOINT_VELOCITY = observation.JOINT_VELOCITY.start
_PREVIOUS_ACTION = observation.PREVIOUS_ACTION.start
_LINEAR_VELOCITY = privileged_obs.VELOCITY.start
_EXTERNAL_FORCE = privileged_obs.EXTERNAL_FORCE.start
_SCAN = privileged_obs.SCAN.start
_SCAN_COLUMNS = privileged_obs.SCAN_SHAPE[1]


@wp.struct
class Observations:
    """The observation settings and the output buffers, which `Env` describes."""

    heading_gain: float
    gyro_noise_rad_s: float
    gravity_noise: float
    joint_noise_rad: float
    joint_noise_rad_s: float
    includes_lateral_offset: wp.bool
    includes_drift: wp.bool
    includes_speed_ratio: wp.bool
    gyro_bias_rad_s: wp.array(dtype=wp.vec3)
    """[randomization_index], in the pelvis frame."""
    proprio: wp.array2d(dtype=float)
    privileged_obs: wp.array2d(dtype=float)
    height_profile: wp.array3d(dtype=float)


def make_observations(config: TaskConfig, control: ControlSpec, parameters: Sequence[RobotParameters]) -> Observations:
    """Return zeroed buffers for one environment for each entry of `parameters`.

    The critic observes the lateral offset, the drift and the speed ratio only if a reward or termination uses them.
    """
    num_envs, sensors = len(parameters), config.sensors
    return make_struct(
        Observations,
        heading_gain=control.heading_gain,
        gyro_noise_rad_s=sensors.gyro_noise_rad_s,
        gravity_noise=sensors.gravity_noise,
        joint_noise_rad=sensors.joint_noise_rad,
        joint_noise_rad_s=sensors.joint_noise_rad_s,
        includes_lateral_offset=config.rewards.center_line != 0,
        includes_drift=config.rewards.drift != 0,
        includes_speed_ratio=config.episode.stall_speed_ratio > 0,
        gyro_bias_rad_s=wp.array([robot.hardware.gyro_bias_rad_s for robot in parameters], dtype=wp.vec3),
        proprio=wp.zeros((num_envs, observation.PROPRIO_SIZE)),
        privileged_obs=wp.zeros((num_envs, privileged_obs.SIZE)),
        height_profile=wp.zeros((num_envs, 2, privileged_obs.PROFILE_ROWS)),
    )


@wp.kernel
def compute_observations(state: EnvState, robot: RobotState, obs: Observations) -> None:
    """Set `obs.proprio`, and all of `obs.privileged_obs` except the height scan."""
    env_index = wp.tid()
    rng = make_rng(state, env_index, RandomStream.SENSORS)
    pose = robot.root_pose[env_index]
    proprio = obs.proprio[env_index]
    privileged = obs.privileged_obs[env_index]
    gravity, velocity_m_s = project_gravity(pose), world_to_body(pose, robot.linear_velocity_m_s[env_index])
    gyro_rad_s = robot.angular_velocity_rad_s[env_index] + obs.gyro_bias_rad_s[state.randomization_index[env_index]]
    for axis in range(3):
        proprio[_ANGULAR_VELOCITY + axis] = gyro_rad_s[axis] + obs.gyro_noise_rad_s * wp.randf(rng, -1.0, 1.0)
        proprio[_GRAVITY + axis] = gravity[axis] + obs.gravity_noise * wp.randf(rng, -1.0, 1.0)
        privileged[_LINEAR_VELOCITY + axis] = velocity_m_s[axis]
        privileged[_EXTERNAL_FORCE + axis] = robot.external_force_n[env_index, axis] / privileged_obs.FORCE_UNIT_N
    yaw_rate_rad_s = obs.heading_gain * compute_heading_error_rad(state, env_index, pose)
    proprio[_COMMAND] = state.command_m_s[env_index][0]
    proprio[_COMMAND + 1] = state.command_m_s[env_index][1]
    proprio[_COMMAND + 2] = wp.clamp(yaw_rate_rad_s, -MAX_YAW_RATE_RAD_S, MAX_YAW_RATE_RAD_S)
    for joint in range(NUM_LEG_MOTORS):
        position_rad = robot.joint_position_rad[env_index, joint]
        proprio[_JOINT_ANGLE + joint] = position_rad + obs.joint_noise_rad * wp.randf(rng, -1.0, 1.0)
        velocity_rad_s = robot.joint_velocity_rad_s[env_index, joint]
        proprio[_JOINT_VELOCITY + joint] = velocity_rad_s + obs.joint_noise_rad_s * wp.randf(rng, -1.0, 1.0)
        proprio[_PREVIOUS_ACTION + joint] = state.last_action[env_index][joint]
    if obs.includes_lateral_offset and not is_on_open_ground(state, env_index):
        privileged[privileged_obs.LATERAL_OFFSET] = 2.0 * pose[1]
    if obs.includes_drift and is_on_open_ground(state, env_index):
        privileged[privileged_obs.LATERAL_OFFSET] = 3.0 * state.drift_m[env_index][1]
    if obs.includes_speed_ratio:
        privileged[privileged_obs.SPEED_RATIO] = 2.0 * state.speed_ratio[env_index] - 1.5


@wp.kernel
def compute_height_scan(robot: RobotState, terrain: TerrainData, obs: Observations) -> None:
    """Set the height scan, whose grid rotates with the robot's heading. Launch over [env, SCAN_SIZE]."""
    env_index, point = wp.tid()
    pelvis_m = wp.transform_get_translation(robot.root_pose[env_index])
    forward_m = privileged_obs.SCAN_BEHIND_M + privileged_obs.SCAN_SPACING_M * float(point // _SCAN_COLUMNS)
    left_m = privileged_obs.SCAN_SPACING_M * float(point % _SCAN_COLUMNS - _SCAN_COLUMNS // 2)
    offset_m = rotate_by_yaw(compute_heading_rad(robot.root_pose[env_index]), forward_m, left_m)
    ground_m = get_height_m(terrain, env_index, pelvis_m + offset_m)
    relative_height_m = wp.clamp(ground_m - pelvis_m[2] + privileged_obs.SCAN_ZERO_M, -0.6, 0.8)
    obs.privileged_obs[env_index, _SCAN + point] = relative_height_m / privileged_obs.SCAN_UNIT_M


@wp.kernel
def compute_height_profile(robot: RobotState, terrain: TerrainData, obs: Observations) -> None:
    """Set the height profile along the right (lane 0) and the left foot. Launch over [env, 2, PROFILE_ROWS]."""
    env_index, lane, row = wp.tid()
    pelvis_m = wp.transform_get_translation(robot.root_pose[env_index])
    heading_rad = compute_heading_rad(robot.root_pose[env_index])
    left_m = privileged_obs.PROFILE_LANE_M * float(2 * lane - 1)
    sum_m = float(0.0)
    for sample in range(privileged_obs.PROFILE_SUBSAMPLES):
        row_offset = (float(sample) + 0.5) / float(privileged_obs.PROFILE_SUBSAMPLES) - 0.5
        forward_m = privileged_obs.PROFILE_BEHIND_M + privileged_obs.SCAN_SPACING_M * (float(row) + row_offset)
        ground_m = get_height_m(terrain, env_index, pelvis_m + rotate_by_yaw(heading_rad, forward_m, left_m))
        sum_m += wp.clamp(ground_m - pelvis_m[2] + privileged_obs.SCAN_ZERO_M, -0.6, 0.8)
    divisor_m = float(privileged_obs.PROFILE_SUBSAMPLES) * privileged_obs.PROFILE_UNIT_M
    obs.height_profile[env_index, lane, row] = sum_m / divisor_m
