"""The G1's motor drivers: Unitree's PD law, a transport delay, and speed-dependent torque limits."""

from __future__ import annotations

from collections import deque

import mujoco
import numpy as np

from cap_core.unitree.serialization import MOTOR_ENABLED, LowCmd, LowState
from cap_sim.scene.builder import get_actuator_name
from cap_sim.scene.randomization import RobotParameters


def compute_torque_range_nm(dq_rad_s: np.ndarray, torque_nm: np.ndarray, speed_rad_s: np.ndarray) -> np.ndarray:
    """Return the [motors, 2] lower and upper torque limits.

    The driving torque falls linearly to zero between half and full rated speed. The braking torque is constant.

    Args:
        dq_rad_s: [motors] joint velocities.
        torque_nm: [motors] rated torques.
        speed_rad_s: [motors] rated speeds.
    """
    direction = np.array([-1.0, 1.0])
    derating = 2 - 2 * direction * (dq_rad_s / speed_rad_s)[:, None]
    return direction * torque_nm[:, None] * np.minimum(np.maximum(derating, 1e-6), 1)


class Motors:
    """Drives the scene's actuators. They apply no torque until the first command."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, parameters: RobotParameters) -> None:
        variant = parameters.hardware.variant
        self._model, self._data, self._parameters = model, data, parameters
        self._motor_indices = np.flatnonzero(variant.present)
        # The scene adds its actuators last, in motor order.
        self._actuators = slice(model.actuator(get_actuator_name(0)).id, model.nu)
        joints = model.actuator_trnid[self._actuators, 0]
        self._qpos_indices, self._qvel_indices = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._torque_nm = variant.torque_nm[self._motor_indices]
        self._speed_rad_s = variant.speed_rad_s[self._motor_indices]
        self._delayed_commands: deque[tuple[float, np.ndarray]] = deque()

    def on_command(self, command: LowCmd) -> None:
        """Queue `command` to take effect after the delay. A motor whose mode is not 1 applies no torque."""
        kp, kd = command.kp * self._parameters.kp_scale, command.kd * self._parameters.kd_scale
        feedforward_nm = kp * (command.q_rad + self._parameters.offset_rad) + kd * command.dq_rad_s + command.tau_nm
        terms = np.array([feedforward_nm, -kp, -kd]) * (command.motor_mode == MOTOR_ENABLED)
        delay_s = self._parameters.delay_s + self._parameters.hardware.extra_delay_s
        self._delayed_commands.append((self._data.time + delay_s, terms[:, self._motor_indices]))

    def update_actuators(self) -> None:
        """Apply the commands that are due and the torque limits, before a physics step."""
        while self._delayed_commands and self._delayed_commands[0][0] <= self._data.time:
            terms = self._delayed_commands.popleft()[1]
            self._data.ctrl[self._actuators] = terms[0]
            self._model.actuator_biasprm[self._actuators, 1:3] = terms[1:].T
        self._model.actuator_forcerange[self._actuators] = compute_torque_range_nm(
            self._data.qvel[self._qvel_indices], self._torque_nm, self._speed_rad_s
        )

    def read_state(self, state: LowState) -> None:
        """Write joint positions, velocities and torques into `state`. Unused motor slots stay zero."""
        state.q_rad[self._motor_indices] = self._data.qpos[self._qpos_indices]
        state.dq_rad_s[self._motor_indices] = self._data.qvel[self._qvel_indices]
        state.tau_nm[self._motor_indices] = self._data.actuator_force[self._actuators]
