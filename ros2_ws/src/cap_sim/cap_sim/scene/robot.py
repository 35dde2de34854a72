"""The simulated G1: MuJoCo physics behind the emulated firmware."""

from __future__ import annotations

import mujoco
import numpy as np

from cap_core.robot.kinematics import PELVIS
from cap_core.utils.rotation import quat_to_euler
from cap_sim.config import SceneConfig
from cap_sim.emulator.firmware import Firmware
from cap_sim.scene.builder import PHYSICS_STEP_S, PHYSICS_STEPS_PER_CONTROL_STEP, build_scene
from cap_sim.scene.episode import Episode
from cap_sim.scene.gantry import VirtualGantry
from cap_sim.scene.motors import Motors
from cap_sim.scene.randomization import DISTURBANCE_PERIOD_STEPS

HANGING_PELVIS_HEIGHT_M = 0.87
_DISTURBANCE_PERIOD_PHYSICS_STEPS = DISTURBANCE_PERIOD_STEPS * PHYSICS_STEPS_PER_CONTROL_STEP


class SimulatedG1:
    """A G1 that initially hangs on the gantry, above the start of the course.

    `position_m` [3] and `quat_wxyz` [4] are views of MuJoCo's state: the pose of the pelvis in the world frame.
    """

    def __init__(self, config: SceneConfig, episode: Episode) -> None:
        self.model = build_scene(config, episode)
        self.data = mujoco.MjData(self.model)
        self.firmware = Firmware(config.mode_machine)
        self._pelvis_id = self.model.body(PELVIS).id
        free_joint_id = self.model.body_jntadr[self._pelvis_id]
        pose = self.data.qpos[self.model.jnt_qposadr[free_joint_id] :]
        self.position_m, self.quat_wxyz = pose[:3], pose[3:7]
        self._gyro_rad_s = self.data.qvel[self.model.jnt_dofadr[free_joint_id] :][3:6]
        self._acceleration_m_s2 = self.data.qacc[self.model.jnt_dofadr[free_joint_id] :][:3]
        ground_m = episode.course.get_height_m(*episode.start_xy_m)
        self.position_m[:] = (*episode.start_xy_m, HANGING_PELVIS_HEIGHT_M + ground_m)
        mujoco.mju_axisAngle2Quat(self.quat_wxyz, np.array([0.0, 0.0, 1.0]), episode.start_heading_rad)
        mujoco.mj_forward(self.model, self.data)
        self.gantry = VirtualGantry(self.model, self.data)
        self._motors = Motors(self.model, self.data, episode.robot)
        self._gyro_bias_rad_s = np.array(episode.robot.hardware.gyro_bias_rad_s)
        self._disturbance_n = episode.robot.disturbance_n
        self._rng = np.random.default_rng(episode.noise_seed)
        self._imu = self.firmware.state.fields["imu_state"]
        self._step_count = 0

    @property
    def time_s(self) -> float:
        """Simulated time."""
        return self._step_count * PHYSICS_STEP_S

    def on_command(self, payload: bytes) -> None:
        """Handle a serialized `rt/lowcmd` message."""
        if self.firmware.on_command(payload):
            self._motors.on_command(self.firmware.command)

    def step(self) -> None:
        """Advance by one physics step, and update the firmware's sensor values."""
        phase = self._step_count % _DISTURBANCE_PERIOD_PHYSICS_STEPS
        if phase in (0, PHYSICS_STEPS_PER_CONTROL_STEP):
            force_n = self._rng.uniform(-1, 1, 3) * self._disturbance_n if phase == 0 else 0
            self.data.xfrc_applied[self._pelvis_id, :3] = force_n
        if self.firmware.overrides_commands:
            self._motors.on_command(self.firmware.command)
        self._motors.update_actuators()
        mujoco.mj_step(self.model, self.data)
        self._step_count += 1
        self._motors.read_state(self.firmware.state)
        self._imu["quaternion"] = self.quat_wxyz
        self._imu["gyroscope"] = self._gyro_rad_s + self._gyro_bias_rad_s
        self._imu["rpy"] = quat_to_euler(self.quat_wxyz.tolist())
        specific_force = self._acceleration_m_s2 - self.model.opt.gravity
        self._imu["accelerometer"] = specific_force @ self.data.xmat[self._pelvis_id].reshape(3, 3)
