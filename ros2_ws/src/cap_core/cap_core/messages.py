"""The messages between the controller and the world model, and the controller's record of each step."""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

NO_SESSION = -1
"""The session of the requests that the world model generates itself while no controller sends any."""


class ControllerState(enum.IntEnum):
    """How the stack drives the motors. The values and the member names are published."""

    SILENT = 0
    DAMPING = 1
    STANDING_UP = 2
    WALKING = 3

    @property
    def label(self) -> str:
        """The name in logs and diagnostics, such as "standing up"."""
        return self.name.lower().replace("_", " ")


class FrameUse(enum.IntEnum):
    """The world model's depth input in one tick. The values and the member names are published."""

    FRAME = 0
    DROPPED = 1
    """No frame was close enough to the tick, so the prior replaced the posterior."""
    OUTAGE = 2
    """No new frame arrived for `OUTAGE_TICKS`, so the input was an all-zero image."""


class DepthStatus(enum.IntEnum):
    """Whether one tick's image shows the ground ahead, or why not. The values and the member names are published."""

    CLEAR = 0
    COVERED = 1
    GARBLED = 2
    """The image has valid pixels, but the world model does not recognize them as ground."""
    FROZEN = 3
    MISSING = 4


class SafetyCondition(enum.IntEnum):
    """A cause of a warning or of a forced stand. The values and the member names are published."""

    NONE = 0
    BLIND = 1
    REQUEST = 2
    REMOTE = 3
    BATTERY = 4
    TEMPERATURE = 5
    MOTOR_FAULT = 6
    TORQUE = 7
    JOINT_RANGE = 8
    JOINT_SPEED = 9
    STATE = 10
    RIVAL = 11
    """A foreign publisher writes `rt/lowcmd` or `rt/lowstate`."""


@dataclass(frozen=True)
class StepRequest:
    """A request for the next recurrent state. It holds all inputs of the world model except the image."""

    session: int
    """A random ID of the controller process."""
    tick: int
    stamp_s: float
    """The measurement time of `proprio`, one tick before the response is due."""
    reset: bool
    deter: np.ndarray
    """The previous recurrent state, [512]."""
    proprio: np.ndarray
    """[45], as in `cap_core.robot.observation`."""
    actions: np.ndarray
    """The actions since `stamp_s`, [5, 12], oldest first."""


@dataclass(frozen=True)
class Latent:
    """The response to the `StepRequest` with the same session, tick and stamp."""

    session: int
    tick: int
    stamp_s: float
    bundle_tag: int
    frame_use: FrameUse
    deter: np.ndarray
    """The next recurrent state, [512]."""
    image_id: str = ""
    """Identifies the input image, so that a replay selects the same one."""


@dataclass(frozen=True)
class DepthHealth:
    """Health metrics of the depth frame that produced one latent."""

    session: int
    tick: int
    stamp_s: float
    status: DepthStatus
    health: float
    """The fraction of the ground within range that the image shows, in [0, 1]."""
    floor_m: np.ndarray
    """The result of `cap_core.camera.mount.fit_floor`, [3] in the camera frame. Zero if it was not measured."""


@dataclass(frozen=True)
class ControlRecord:
    """The inputs and outputs of one control step. `action` and `gate` are zero unless the policy runs."""

    stamp_s: float
    step: int
    state: ControllerState
    latent_tick: int
    deter_valid: bool
    stop_reason: SafetyCondition
    """The condition that forced a walking robot to stand."""
    stop_condition_active: bool
    """Whether any condition that forces a stand is present in this step."""
    proprio: np.ndarray
    """[45], as in `cap_core.robot.observation`."""
    action: np.ndarray
    """The policy's output, [12]."""
    gate: np.ndarray
    """The weights of the policy's experts, [4]."""
    target_rad: np.ndarray
    """The joint position targets, [29]."""
    deter: np.ndarray
    """The recurrent state, [512]."""
