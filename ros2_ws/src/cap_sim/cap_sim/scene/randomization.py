"""Domain randomization of the robot and the camera, as in the paper's Tables A4 and A6."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Tuple

import numpy as np

from cap_core.camera.intrinsics import NETWORK_CAMERA, Intrinsics
from cap_core.robot import g1
from cap_core.utils.settings import setting

DISTURBANCE_PERIOD_STEPS = 8
"""The disturbance is a force on the pelvis for one control step in this many."""
WEAK_ANKLE_NM_RAD_S = (35.0, 30.0)
"""Unitree's robot descriptions disagree: some give these limits for the ankles and the waist's roll and pitch."""
_PARALLEL_JOINT_INDICES = [4, 5, 10, 11, 13, 14]


@dataclass(frozen=True)
class Hardware:
    """Differences between real G1s that Table A4 omits. The defaults are the robot of the paper's protocol."""

    mode_machine: int = 5
    weak_ankles: bool = False
    extra_delay_s: float = 0.0
    gyro_bias_rad_s: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @property
    def variant(self) -> g1.Variant:
        """The G1 variant, with this robot's torque and speed limits."""
        variant = g1.get_variant(self.mode_machine)
        if self.weak_ankles:
            variant.torque_nm[_PARALLEL_JOINT_INDICES], variant.speed_rad_s[_PARALLEL_JOINT_INDICES] = (
                WEAK_ANKLE_NM_RAD_S
            )
        return variant


@dataclass(frozen=True)
class RobotParameters:
    """One sample of `RobotRanges`. `com_shift_m` is [3], in the torso frame. The other arrays are [NUM_MOTORS]."""

    payload_kg: float
    com_shift_m: np.ndarray
    friction: float
    kp_scale: np.ndarray
    kd_scale: np.ndarray
    offset_rad: np.ndarray
    delay_s: float
    disturbance_n: float
    hardware: Hardware = Hardware()


@dataclass(frozen=True)
class CameraParameters:
    """One sample of `CameraRanges`: the [3] mount errors in the torso frame, and the true intrinsics.

    The published camera info still holds the nominal intrinsics.
    """

    shift_m: np.ndarray
    roll_pitch_yaw_rad: np.ndarray
    intrinsics: Intrinsics


@dataclass(frozen=True)
class RobotRanges:
    """Table A4. A single number is the bound on either side of the nominal value."""

    payload_kg: float = setting(5.0, "Mass added to the torso.", (0, 7))
    com_shift_m: float = setting(0.05, "Shift of the torso's center of mass, per axis.", (0, 0.2))
    friction: Tuple[float, float] = setting((0.0, 1.25), "Friction, averaged with 1 as in PhysX.", (0, 3))
    gain_error: float = setting(0.1, "Relative error of each kp and kd.", (0, 0.5))
    offset_rad: float = setting(0.01, "Error of each motor's zero position.", (0, 0.2))
    delay_s: float = setting(0.015, "Maximum action delay.", (0, 0.02))
    disturbance_n: float = setting(50.0, "Force on the pelvis, per axis, for one control step in eight.", (0, 500))

    def sample(self, rng: np.random.Generator, scale: float = 1.0) -> RobotParameters:
        """Sample one robot. `scale` multiplies each deviation, so 0 gives the nominal robot."""
        return RobotParameters(
            payload_kg=scale * rng.uniform(-self.payload_kg, self.payload_kg),
            com_shift_m=scale * rng.uniform(-self.com_shift_m, self.com_shift_m, 3),
            friction=1 + scale * (rng.uniform(*self.friction) - 1) / 2,
            kp_scale=1 + scale * rng.uniform(-self.gain_error, self.gain_error, g1.NUM_MOTORS),
            kd_scale=1 + scale * rng.uniform(-self.gain_error, self.gain_error, g1.NUM_MOTORS),
            offset_rad=scale * rng.uniform(-self.offset_rad, self.offset_rad, g1.NUM_MOTORS),
            delay_s=scale * rng.uniform(0, self.delay_s),
            disturbance_n=scale * self.disturbance_n,
        )


@dataclass(frozen=True)
class CameraRanges:
    """Table A6. The bounds of angles and shifts apply in both directions."""

    shift_m: float = setting(0.02, "Error of the camera's position, per axis.", (0, 0.1))
    roll_pitch_yaw_deg: Tuple[float, float, float] = setting((1.0, 2.0, 1.0), "Mount angle errors.", (0, 20))
    fx_error: Tuple[float, float] = setting((-0.1, 0.15), "Relative error of fx.", (-0.5, 0.5))
    fy_error: Tuple[float, float] = setting((-0.15, 0.1), "Relative error of fy.", (-0.5, 0.5))
    center_error: float = setting(0.05, "Relative error of the principal point.", (0, 0.5))

    def sample(
        self, rng: np.random.Generator, nominal: Intrinsics = NETWORK_CAMERA, scale: float = 1.0
    ) -> CameraParameters:
        """Sample one camera. `scale` multiplies each deviation, so 0 gives the nominal camera."""
        return CameraParameters(
            shift_m=scale * rng.uniform(-self.shift_m, self.shift_m, 3),
            roll_pitch_yaw_rad=scale * rng.uniform(-1, 1, 3) * self.roll_pitch_yaw_deg * math.radians(1),
            intrinsics=replace(
                nominal,
                fx=nominal.fx * (1 + scale * rng.uniform(*self.fx_error)),
                fy=nominal.fy * (1 + scale * rng.uniform(*self.fy_error)),
                cx=nominal.cx * (1 + scale * rng.uniform(-self.center_error, self.center_error)),
                cy=nominal.cy * (1 + scale * rng.uniform(-self.center_error, self.center_error)),
            ),
        )
