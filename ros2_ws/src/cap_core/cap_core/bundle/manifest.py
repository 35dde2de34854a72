"""The schema of a bundle's `manifest.json`."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Dict, Tuple

import numpy as np

from cap_core.camera.intrinsics import Intrinsics
from cap_core.errors import CapError
from cap_core.robot import g1
from cap_core.robot.observation import DEPTH_SHAPE
from cap_core.utils.public_keys import get_key, public_field
from cap_core.utils.settings import require_range

FORMAT_VERSION = 1
MAX_KP, MAX_KD = 500.0, 20.0


@dataclass(frozen=True)
class CameraSpec:
    """The camera that the world model was trained with. A positive `pitch_rad` points it down."""

    intrinsics: Intrinsics = public_field("intrinsics")
    near_m: float = public_field("near_m")
    far_m: float = public_field("far_m")
    position_in_pelvis_m: Tuple[float, float, float] = public_field("position_in_pelvis_m")
    pitch_rad: float = public_field("pitch_rad")

    def __post_init__(self) -> None:
        if (self.intrinsics.height, self.intrinsics.width) != DEPTH_SHAPE:
            raise CapError(f"camera.intrinsics must describe an image of {DEPTH_SHAPE[1]}×{DEPTH_SHAPE[0]}.")


@dataclass(frozen=True)
class CommandRanges:
    """The velocity commands covered in training, each as (min, max)."""

    vx_m_s: Tuple[float, float] = public_field("vx_m_s")
    vy_m_s: Tuple[float, float] = public_field("vy_m_s")
    yaw_rate_rad_s: Tuple[float, float] = public_field("yaw_rate_rad_s")

    def __post_init__(self) -> None:
        for field in fields(self):
            low, high = getattr(self, field.name)
            if not low <= 0 <= high:
                raise CapError(f"commands.{get_key(field)} must include 0, so that the robot can stand still.")


@dataclass(frozen=True)
class ControlSpec:
    """PD control of the legs (motors 0–11) and, in the `hold_` fields, of the waist and arms (motors 12–28).

    A leg's target is `default_pose` + `action_scale` × action. Poses are in rad.
    """

    default_pose: Tuple[float, ...] = public_field("default_pose")
    kp: Tuple[float, ...] = public_field("kp")
    kd: Tuple[float, ...] = public_field("kd")
    action_scale: float = public_field("action_scale")
    heading_gain: float = public_field("heading_gain")
    hold_pose: Tuple[float, ...] = public_field("hold_pose")
    hold_kp: Tuple[float, ...] = public_field("hold_kp")
    hold_kd: Tuple[float, ...] = public_field("hold_kd")

    def __post_init__(self) -> None:
        for field in fields(self):
            key, values = get_key(field), getattr(self, field.name)
            length = g1.NUM_MOTORS - g1.NUM_LEG_MOTORS if key.startswith("hold") else g1.NUM_LEG_MOTORS
            if isinstance(values, tuple) and len(values) != length:
                raise CapError(f"control.{key} has {len(values)} values; expected {length}.")
        for joint, angle, kp, kd in zip(g1.JOINTS, *(array.tolist() for array in self.get_pose_and_gains())):
            require_range(f"The pose of {joint.name}", angle, joint.lower_rad, joint.upper_rad)
            require_range(f"kp of {joint.name}", kp, 1.0, MAX_KP)
            require_range(f"kd of {joint.name}", kd, 0.0, MAX_KD)
        require_range("control.action_scale", self.action_scale, 0.01, 1.0)
        require_range("control.heading_gain", self.heading_gain, 0.1, 10.0)

    def get_pose_and_gains(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the pose (rad), kp (N·m/rad) and kd (N·m·s/rad) of all motors, each float32 [29]."""
        return (
            np.array(self.default_pose + self.hold_pose, np.float32),
            np.array(self.kp + self.hold_kp, np.float32),
            np.array(self.kd + self.hold_kd, np.float32),
        )


@dataclass(frozen=True)
class Provenance:
    """The training run and the evaluation scores of the weights. No runtime behavior depends on it."""

    description: str = public_field("description")
    commit: str = public_field("commit")
    configuration: Dict[str, Any] = public_field("configuration")
    samples: int = public_field("samples")
    scores: Dict[str, Any] = public_field("scores")


@dataclass(frozen=True)
class Manifest:
    """The metadata of a policy that is not stored in its graphs. `files` maps each file name to its SHA-256."""

    format_version: int = public_field("format_version")
    files: Dict[str, str] = public_field("files")
    camera: CameraSpec = public_field("camera")
    commands: CommandRanges = public_field("commands")
    mode_machines: Tuple[int, ...] = public_field("mode_machines")
    control: ControlSpec = public_field("control")
    provenance: Provenance = public_field("provenance")

    def __post_init__(self) -> None:
        if not self.mode_machines:
            raise CapError("mode_machines is empty.")
        for mode_machine in self.mode_machines:
            g1.get_variant(mode_machine)
