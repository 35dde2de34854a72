"""The bits of a motor's status word, `LowState.fault_code`, from the error table in Unitree's G1 developer manual."""

from __future__ import annotations

import enum


class MotorStatus(enum.IntEnum):
    """Bits of the status word. The manual does not define bits 20 to 29."""

    OVERCURRENT = 0x1
    TRANSIENT_OVERVOLTAGE = 0x2
    SUSTAINED_OVERVOLTAGE = 0x4
    TRANSIENT_UNDERVOLTAGE = 0x8
    CHIP_OVERHEATED = 0x10
    MOSFET_TOO_HOT_OR_COLD = 0x20
    MOSFET_TEMPERATURE_ABNORMAL = 0x40
    CASING_TOO_HOT_OR_COLD = 0x80
    CASING_TEMPERATURE_ABNORMAL = 0x100
    WINDING_OVERHEATED = 0x200
    ROTOR_ENCODER_1_ERROR = 0x400
    ROTOR_ENCODER_2_ERROR = 0x800
    OUTPUT_ENCODER_ERROR = 0x1000
    CALIBRATION_OR_BOOT_DATA_ERROR = 0x2000
    ABNORMAL_RESET = 0x4000
    LOCKED_BY_AUTHENTICATION_ERROR = 0x8000
    CHIP_VERIFICATION_ERROR = 0x1_0000
    CALIBRATION_MODE = 0x2_0000
    COMMUNICATION_CHECKSUM_ERROR = 0x4_0000
    DRIVER_VERSION_TOO_OLD = 0x8_0000
    COMMAND_TIMEOUT = 0x4000_0000
    """Set by the motor, when it receives nothing from the control board."""
    MOTOR_DISCONNECTED = 0x8000_0000
    """Set by the control board, when it receives nothing from the motor."""


_BIT_NAMES = {bit.value: bit.name.lower().replace("_", " ") for bit in MotorStatus}


def describe_motor_status(status: int) -> str:
    """Return `status` in hexadecimal with the name of each set bit, as in "0x201: overcurrent, winding overheated"."""
    names = [_BIT_NAMES.get(1 << index, f"undocumented bit {index}") for index in range(32) if status >> index & 1]
    return f"{status:#x}: {', '.join(names) or 'no bits set'}"
