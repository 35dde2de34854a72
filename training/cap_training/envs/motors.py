"""Converts actions to joint torques, with the motor model of `cap sim`."""

# mypy: disable-error-code="valid-type"

from typing import Sequence

import numpy as np
import warp as wp

from cap_core.bundle.manifest import ControlSpec
from cap_core.robot import g1
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_sim.scene.g1_model import JOINT_FRICTION_NM
from cap_sim.scene.randomization import RobotParameters
from cap_training.envs.state import EnvState
from cap_training.physics.interface import STEP_S, RobotState
from cap_training.physics.robot import RobotModel
from cap_training.structs import make_struct

wp.set_module_options({"enable_backward": False})

DECIMATION = round(CONTROL_PERIOD_S / STEP_S)
"""Physics steps for each control step."""
_FRICTION_VELOCITY_RAD_S = 0.2
"""Velocity scale of the smooth joint friction, which saves the solver one constraint for each joint."""


@wp.struct
class Motors:
    """Motor parameters, and the torque that the PD law last demanded."""

    action_scale: float
    default_position_rad: wp.array(dtype=float)
    """[joint]."""
    position_limits_rad: wp.array(dtype=wp.vec2)
    """[joint] lower and upper limit."""
    max_torque_nm: wp.array2d(dtype=float)
    """[env, joint]. The limits belong to the environment, as the rotor inertias in the physics do."""
    max_velocity_rad_s: wp.array2d(dtype=float)
    """[env, joint]."""
    kp_kd_offset: wp.array2d(dtype=wp.vec3)
    """[randomization_index, joint] stiffness, damping, and zero offset in radians."""
    delay_steps: wp.array(dtype=int)
    """[randomization_index] action delay in physics steps."""
    demanded_torque_nm: wp.array2d(dtype=float)
    """[env, joint] output of the PD law in the last physics step, before any limit."""


def make_motors(
    model: RobotModel, control: ControlSpec, parameters: Sequence[RobotParameters], max_delay_s: float
) -> Motors:
    """Return the motors of one environment for each entry of `parameters`.

    Delays in [0, max_delay_s] are quantized to whole physics steps, each equally likely.
    """
    indices, variants = model.motor_indices, [robot.hardware.variant for robot in parameters]
    position_rad, kp, kd = control.get_pose_and_gains()
    gains = np.array([(kp * robot.kp_scale, kd * robot.kd_scale, robot.offset_rad) for robot in parameters])
    delay_bounds_s = np.linspace(0, max_delay_s, round(max_delay_s / STEP_S) + 2)[1:-1]
    delay_steps = np.searchsorted(delay_bounds_s, [robot.delay_s for robot in parameters])
    extra_delay_steps = [round(robot.hardware.extra_delay_s / STEP_S) for robot in parameters]
    return make_struct(
        Motors,
        action_scale=control.action_scale,
        default_position_rad=wp.array(position_rad[indices], dtype=float),
        position_limits_rad=wp.array(np.stack([g1.LOWER_RAD, g1.UPPER_RAD], -1)[indices], dtype=wp.vec2),
        max_torque_nm=wp.array(np.array([variant.torque_nm[indices] for variant in variants]), dtype=float),
        max_velocity_rad_s=wp.array(np.array([variant.speed_rad_s[indices] for variant in variants]), dtype=float),
        kp_kd_offset=wp.array(gains.transpose(0, 2, 1)[:, indices], dtype=wp.vec3),
        delay_steps=wp.array(delay_steps + extra_delay_steps, dtype=int),
        demanded_torque_nm=wp.zeros((len(parameters), len(indices))),
    )


@wp.kernel
def compute_torques(state: EnvState, robot: RobotState, motors: Motors, substep: int) -> None:
    """Set the joint torques for physics step `substep` of a control step. Launch over [env, joint].

    The limit of a torque in the direction of motion falls to zero between half and full rated velocity.
    """
    env_index, joint = wp.tid()
    randomization_index = state.randomization_index[env_index]
    action = float(0.0)
    if joint < NUM_LEG_MOTORS:
        remaining_delay = motors.delay_steps[randomization_index] - substep
        action = wp.where(
            remaining_delay > DECIMATION,
            state.second_last_action[env_index][joint],
            state.last_action[env_index][joint],
        )
        action = wp.where(remaining_delay > 0, action, state.action[env_index][joint])
    gains = motors.kp_kd_offset[randomization_index, joint]
    velocity_rad_s = robot.joint_velocity_rad_s[env_index, joint]
    target_rad = motors.default_position_rad[joint] + motors.action_scale * action + gains[2]
    demanded_nm = gains[0] * (target_rad - robot.joint_position_rad[env_index, joint]) - gains[1] * velocity_rad_s
    derating = wp.clamp(
        2.0 - 2.0 * wp.sign(demanded_nm) * velocity_rad_s / motors.max_velocity_rad_s[env_index, joint], 0.0, 1.0
    )
    limit_nm = derating * motors.max_torque_nm[env_index, joint]
    friction_nm = JOINT_FRICTION_NM * wp.tanh(velocity_rad_s / _FRICTION_VELOCITY_RAD_S)
    motors.demanded_torque_nm[env_index, joint] = demanded_nm
    robot.joint_torque_nm[env_index, joint] = wp.clamp(demanded_nm, -limit_nm, limit_nm) - friction_nm
