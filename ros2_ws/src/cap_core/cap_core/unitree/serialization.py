"""Unitree's `unitree_hg` LowCmd_ and LowState_ as NumPy views, with their CDR encoding and CRC.

The SDK's message classes cost hundreds of microseconds per message. Here a message is one buffer in the C layout, which
the CRC covers. CDR differs from that layout only in that it does not pad before a struct: the first motor's `mode`
comes two bytes earlier, and all later fields come four bytes earlier.
"""

from __future__ import annotations

import zlib

import numpy as np

from cap_core.robot.g1 import NUM_MOTORS
from cap_core.utils.rotation import project_gravity

NUM_MOTOR_SLOTS = 35
MOTOR_ENABLED = 1
MODE_PITCH_ROLL = 0
"""`mode_pr` that addresses ankles and waist as pitch and roll, not as their two parallel motors."""

_CDR_LITTLE_ENDIAN = b"\x00\x01\x00\x00"
_BIT_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _make_struct(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


_MOTOR_CMD = _make_struct(mode="u1", q="<f4", dq="<f4", tau="<f4", kp="<f4", kd="<f4", reserve="<u4")
_LOW_CMD = _make_struct(
    mode_pr="u1", mode_machine="u1", motors=(_MOTOR_CMD, NUM_MOTOR_SLOTS), reserve=("<u4", 4), crc="<u4"
)
_IMU_STATE = _make_struct(
    quaternion=("<f4", 4), gyroscope=("<f4", 3), accelerometer=("<f4", 3), rpy=("<f4", 3), temperature="<i2"
)
_MOTOR_STATE = _make_struct(
    mode="u1",
    q="<f4",
    dq="<f4",
    ddq="<f4",
    tau_est="<f4",
    temperature=("<i2", 2),
    vol="<f4",
    sensor=("<u4", 2),
    motorstate="<u4",
    reserve=("<u4", 4),
)
_LOW_STATE = _make_struct(
    version=("<u4", 2),
    mode_pr="u1",
    mode_machine="u1",
    tick="<u4",
    imu_state=_IMU_STATE,
    motors=(_MOTOR_STATE, NUM_MOTOR_SLOTS),
    wireless_remote=("u1", 40),
    reserve=("<u4", 4),
    crc="<u4",
)


class DecodeError(ValueError):
    """A payload has the wrong length, header or CRC for its message type."""


def compute_crc32(words: np.ndarray) -> int:
    """Return Unitree's checksum of uint32 [N]: polynomial 0x04C11DB7, seed 0xFFFFFFFF, unreflected, no final XOR.

    zlib computes the reflected form of the same polynomial, so the input and output bits are reversed.
    """
    reflected = zlib.crc32(words.byteswap().tobytes().translate(_BIT_REVERSED)) ^ 0xFFFFFFFF
    return int.from_bytes(reflected.to_bytes(4, "little").translate(_BIT_REVERSED), "big")


def _make_field_mask(layout: np.dtype) -> bytes:
    """Return 0xFF for each byte that belongs to a field, 0 for padding."""
    if layout.subdtype is not None:
        return _make_field_mask(layout.base) * int(np.prod(layout.shape))
    if layout.fields is None:
        return b"\xff" * layout.itemsize
    mask = bytearray(layout.itemsize)
    for field, offset, *_ in layout.fields.values():
        mask[offset : offset + field.itemsize] = _make_field_mask(field)
    return bytes(mask)


class _Message:
    """A reusable message buffer. Array attributes are writable views into it, and per-motor views are [29].

    `fields` holds every field under the SDK's name, except that the motor array is named `motors`.
    """

    def __init__(self, layout: np.dtype) -> None:
        assert layout.fields is not None
        self._bytes = bytearray(layout.itemsize)
        self._words = np.frombuffer(self._bytes, "<u4")
        self._incoming = bytearray(layout.itemsize)
        self._incoming_words = np.frombuffer(self._incoming, "<u4")
        self._mask = np.frombuffer(_make_field_mask(layout), "<u4")
        self._motors_offset = layout.fields["motors"][1]
        self._mode_machine_offset = layout.fields["mode_machine"][1]
        self.fields = np.frombuffer(self._bytes, layout).reshape(())
        motors = self.fields["motors"][:NUM_MOTORS]
        self.motor_mode = motors["mode"]
        self.q_rad = motors["q"]
        self.dq_rad_s = motors["dq"]

    @property
    def mode_machine(self) -> int:
        """The robot's variant. A command must echo the state's value."""
        return self._bytes[self._mode_machine_offset]

    @mode_machine.setter
    def mode_machine(self, value: int) -> None:
        self._bytes[self._mode_machine_offset] = value

    def get_snapshot(self) -> bytes:
        """Return a copy of the buffer, which another CAP process can restore without validating it again."""
        return bytes(self._bytes)

    def restore_snapshot(self, snapshot: bytes) -> None:
        """Overwrite the buffer with the result of `get_snapshot`."""
        self._bytes[:] = snapshot

    def encode(self) -> bytes:
        """Fill in the CRC and return the CDR payload."""
        self._words[-1] = compute_crc32(self._words[:-1])
        raw, offset = self._bytes, self._motors_offset
        return b"".join((_CDR_LITTLE_ENDIAN, raw[: offset - 2], raw[offset : offset + 2], raw[offset + 4 :]))

    def decode(self, payload: bytes, check_crc: bool = True) -> None:
        """Overwrite the buffer with a CDR payload. On `DecodeError` the buffer is unchanged."""
        raw, offset, words = self._incoming, self._motors_offset, self._incoming_words
        if len(payload) != len(raw) or payload[:2] != _CDR_LITTLE_ENDIAN[:2]:
            raise DecodeError(
                f"{len(payload)} bytes with header {payload[:2].hex()}; expected {len(raw)} with header 0001"
            )
        raw[: offset - 2] = payload[4 : offset + 2]
        raw[offset] = payload[offset + 2]
        raw[offset + 4 :] = payload[offset + 4 :]
        words &= self._mask  # CDR does not specify the content of padding bytes.
        if check_crc and compute_crc32(words[:-1]) != words[-1]:
            raise DecodeError("CRC mismatch")
        self._bytes[:] = raw


class LowCmd(_Message):
    """The message on `rt/lowcmd`. Motor torque is kp (q_target − q) + kd (dq_target − dq) + tau."""

    def __init__(self) -> None:
        super().__init__(_LOW_CMD)
        motors = self.fields["motors"][:NUM_MOTORS]
        self.tau_nm = motors["tau"]
        self.kp = motors["kp"]
        self.kd = motors["kd"]


class LowState(_Message):
    """The message on `rt/lowstate`. The IMU is in the pelvis, and its vectors are in the pelvis frame."""

    def __init__(self) -> None:
        super().__init__(_LOW_STATE)
        self.tick_ms = self.fields["tick"]
        motors = self.fields["motors"][:NUM_MOTORS]
        self.tau_nm = motors["tau_est"]
        self.casing_c, self.winding_c = motors["temperature"].T
        self.fault_code = motors["motorstate"]
        self.quat_wxyz = self.fields["imu_state"]["quaternion"]
        self.gyro_rad_s = self.fields["imu_state"]["gyroscope"]
        self.acceleration_m_s2 = self.fields["imu_state"]["accelerometer"]
        self.remote = self.fields["wireless_remote"]

    @property
    def gravity(self) -> tuple[float, float, float]:
        """The unit gravity vector in the pelvis frame."""
        return project_gravity(self.quat_wxyz.tolist())
