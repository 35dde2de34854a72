"""The Unitree G1's motors, variants and camera mount, from Unitree's published robot descriptions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cap_core.errors import CapError

NUM_MOTORS = 29
NUM_LEG_MOTORS = 12
NUM_TRUNK_MOTORS = 15
"""The legs and the waist. The arms have the remaining motor indices."""


class Joint(NamedTuple):
    """The limits of one joint, for the 14.3/22.5 hip gearing. `Variant` has the limits for other gearings."""

    name: str
    lower_rad: float
    upper_rad: float
    torque_nm: float
    speed_rad_s: float
    rotor_inertia_kg_m2: float


_LEG = (
    Joint("hip_pitch", -2.5307, 2.8798, 88, 32, 0.0102),
    Joint("hip_roll", -0.5236, 2.9671, 139, 20, 0.0251),
    Joint("hip_yaw", -2.7576, 2.7576, 88, 32, 0.0102),
    Joint("knee", -0.087267, 2.8798, 139, 20, 0.0251),
    Joint("ankle_pitch", -0.87267, 0.5236, 50, 37, 0.0072),
    Joint("ankle_roll", -0.2618, 0.2618, 50, 37, 0.0072),
)
_WAIST = (
    Joint("waist_yaw", -2.618, 2.618, 88, 32, 0.0102),
    Joint("waist_roll", -0.52, 0.52, 50, 37, 0.0072),
    Joint("waist_pitch", -0.52, 0.52, 50, 37, 0.0072),
)
_ARM = (
    Joint("shoulder_pitch", -3.0892, 2.6704, 25, 37, 0.0036),
    Joint("shoulder_roll", -1.5882, 2.2515, 25, 37, 0.0036),
    Joint("shoulder_yaw", -2.618, 2.618, 25, 37, 0.0036),
    Joint("elbow", -1.0472, 2.0944, 25, 37, 0.0036),
    Joint("wrist_roll", -1.97222, 1.97222, 25, 37, 0.0036),
    Joint("wrist_pitch", -1.61443, 1.61443, 5, 22, 0.0036),
    Joint("wrist_yaw", -1.61443, 1.61443, 5, 22, 0.0036),
)


def _make_limb_pair(limb: tuple[Joint, ...]) -> tuple[Joint, ...]:
    """Return the left and right joints, given the left limb. Only joints about x and z have a mirrored range."""
    mirrored = [joint if joint.name.endswith(("pitch", "knee", "elbow")) else _mirror_range(joint) for joint in limb]
    return tuple(
        joint._replace(name=f"{side}_{joint.name}")
        for side, joints in (("left", limb), ("right", mirrored))
        for joint in joints
    )


def _mirror_range(joint: Joint) -> Joint:
    return joint._replace(lower_rad=-joint.upper_rad, upper_rad=-joint.lower_rad)


JOINTS = (*_make_limb_pair(_LEG), *_WAIST, *_make_limb_pair(_ARM))
"""In motor order. Variants with fewer joints use the same indices and leave some unused."""

LOWER_RAD = np.array([joint.lower_rad for joint in JOINTS], np.float32)
UPPER_RAD = np.array([joint.upper_rad for joint in JOINTS], np.float32)

CAMERA_IN_PELVIS_M = (0.05366, 0.01753, 0.47387)
"""The D435i's depth origin with the waist at zero."""
CAMERA_PITCH_RAD = 0.8308
"""The angle of the optical axis below the pelvis' x axis."""


@dataclass(frozen=True)
class Variant:
    """The hardware that a `mode_machine` value identifies. Arrays are [29]; `present` masks the existing motors."""

    mode_machine: int
    present: np.ndarray
    torque_nm: np.ndarray
    speed_rad_s: np.ndarray
    rotor_inertia_kg_m2: np.ndarray


_MISSING_MOTORS = {
    **dict.fromkeys((1, 4, 10), (13, 14, 20, 21, 27, 28)),
    **dict.fromkeys((2, 5, 11, 13, 15), ()),
    **dict.fromkeys((3, 6, 12, 14, 16), (13, 14)),
}
_HIP_PITCH_INDICES, _HIP_ROLL_INDICES = (0, 6), (1, 7)


def get_joint_name(motor_index: int) -> str:
    """Return the name of a motor's joint in Unitree's robot descriptions and in the simulation."""
    return f"{JOINTS[motor_index].name}_joint"


def get_variant(mode_machine: int) -> Variant:
    """Return the variant for `mode_machine`. Raises `CapError` if it is not a G1 with legs."""
    if mode_machine not in _MISSING_MOTORS:
        raise CapError(
            f"mode_machine {mode_machine} is not a legged G1 variant. Choose from: {sorted(_MISSING_MOTORS)}."
        )
    motors = list(JOINTS)
    if mode_machine in (1, 2, 3):  # The oldest variants also use the lighter motor for hip roll.
        for index in _HIP_ROLL_INDICES:
            motors[index] = JOINTS[_HIP_PITCH_INDICES[0]]
    if mode_machine in (10, 11, 12, 15, 16):  # The newest variants also use the heavier motor for hip pitch.
        for index in _HIP_PITCH_INDICES:
            motors[index] = JOINTS[_HIP_ROLL_INDICES[0]]
    return Variant(
        mode_machine,
        present=~np.isin(np.arange(NUM_MOTORS), _MISSING_MOTORS[mode_machine]),
        torque_nm=np.array([motor.torque_nm for motor in motors], np.float32),
        speed_rad_s=np.array([motor.speed_rad_s for motor in motors], np.float32),
        rotor_inertia_kg_m2=np.array([motor.rotor_inertia_kg_m2 for motor in motors]),
    )
