"""A soft weld on the torso, which models the gantry and the operator who steadies the robot."""

from __future__ import annotations

import mujoco

from cap_core.robot.kinematics import FEET, TORSO
from cap_sim.scene.builder import GANTRY_NAME, PHYSICS_STEP_S

LOWERING_SPEED_M_S = 0.15


class VirtualGantry:
    """Holds the torso at the pose in which it was attached."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model, self._data = model, data
        self._weld_id = model.equality(GANTRY_NAME).id
        self._mocap_id = model.body(GANTRY_NAME).mocapid[0]
        self._foot_body_ids = {model.body(name).id for name in FEET}
        self.attach()

    def attach(self) -> None:
        """Hold the torso at its current pose."""
        torso = self._data.body(TORSO)
        self._data.mocap_pos[self._mocap_id], self._data.mocap_quat[self._mocap_id] = torso.xpos, torso.xquat
        self._data.eq_active[self._weld_id] = True

    def lower(self) -> bool:
        """Lower the robot for one physics step. Once both feet touch the ground, stop and return True."""
        contact_body_ids = self._model.geom_bodyid[self._data.contact.geom]
        if self._foot_body_ids <= set(contact_body_ids[(contact_body_ids == 0).any(axis=1)].ravel()):
            return True
        self._data.mocap_pos[self._mocap_id, 2] -= LOWERING_SPEED_M_S * PHYSICS_STEP_S
        return False

    def release(self) -> None:
        """Deactivate the weld."""
        self._data.eq_active[self._weld_id] = False
