"""The simulated depth camera: MuJoCo's ray casting through the whole scene, the robot's own limbs included."""

from __future__ import annotations

import mujoco
import numpy as np

from cap_core.robot import g1
from cap_core.robot.kinematics import PELVIS, TORSO
from cap_sim.depth_noise.profiles import RENDER_RANGE_M
from cap_sim.scene.builder import HIDDEN_GEOM_GROUP
from cap_sim.scene.randomization import CameraParameters

FRAME_PERIOD_S = 1 / 30


class DepthCamera:
    """A camera fixed to the torso, which casts one ray for each pixel of the network's input.

    The corruption is defined on those pixels, so a higher resolution would only add cost.
    """

    def __init__(self, model: mujoco.MjModel, parameters: CameraParameters) -> None:
        self._model = model
        self._torso_id = model.body(TORSO).id
        zero_pose = mujoco.MjData(model)
        mujoco.mj_kinematics(model, zero_pose)
        torso_in_pelvis_m = zero_pose.body(TORSO).xpos - zero_pose.body(PELVIS).xpos
        self._position_in_torso_m = g1.CAMERA_IN_PELVIS_M + parameters.shift_m - torso_in_pelvis_m

        quat, rotation = np.empty(4), np.empty(9)
        mujoco.mju_euler2Quat(quat, np.add(parameters.roll_pitch_yaw_rad, (0, g1.CAMERA_PITCH_RAD, 0)), "XYZ")
        mujoco.mju_quat2Mat(rotation, quat)
        rays = parameters.intrinsics.compute_rays()
        self._rays_in_torso = rays @ rotation.reshape(3, 3).T
        self._range_m = RENDER_RANGE_M * np.linalg.norm(rays, axis=-1).max()
        self._visible_groups = (np.arange(mujoco.mjNGROUP) != HIDDEN_GEOM_GROUP).astype(np.uint8)

    def render(self, data: mujoco.MjData) -> np.ndarray:
        """Return the [48, 64] uncorrupted depth along the optical axis, in meters, up to `RENDER_RANGE_M`."""
        rotation = data.xmat[self._torso_id].reshape(3, 3)
        rays = self._rays_in_torso @ rotation.T
        depth_m = np.empty(rays.shape[:2])
        mujoco.mj_multiRay(
            self._model,
            data,
            pnt=data.xpos[self._torso_id] + rotation @ self._position_in_torso_m,
            vec=rays.ravel(),
            geomgroup=self._visible_groups,
            flg_static=True,
            bodyexclude=self._torso_id,  # The camera sits inside the head's shell.
            geomid=np.empty(depth_m.size, np.int32),
            dist=depth_m.ravel(),
            normal=None,
            nray=depth_m.size,
            cutoff=self._range_m,
        )
        return np.where(depth_m < 0, RENDER_RANGE_M, np.minimum(depth_m, RENDER_RANGE_M)).astype(np.float32)
