import dataclasses

import numpy as np
import pytest
from unitree_sdk2py.idl.default import unitree_hg_msg_dds__LowCmd_, unitree_hg_msg_dds__LowState_
from unitree_sdk2py.utils.crc import CRC

from cap_core.unitree.serialization import DecodeError, LowCmd, LowState, compute_crc32

MESSAGE_TYPES = [(LowCmd, unitree_hg_msg_dds__LowCmd_), (LowState, unitree_hg_msg_dds__LowState_)]


def randomize_fields(record, sdk_message, rng):
    """Set every field to the same random value in the NumPy record and in the SDK's message."""
    for field in dataclasses.fields(sdk_message):
        value = getattr(sdk_message, field.name)
        if field.name in ("motor_cmd", "motor_state"):
            for index, motor in enumerate(value):
                randomize_fields(record["motors"][index : index + 1].reshape(()), motor, rng)
        elif dataclasses.is_dataclass(value):
            randomize_fields(record[field.name], value, rng)
        else:
            view = record[field.name]
            if view.dtype.kind == "f":
                view[...] = rng.normal(0, 50, view.shape)
            else:
                view[...] = rng.integers(np.iinfo(view.dtype).min, np.iinfo(view.dtype).max, view.shape)
            setattr(sdk_message, field.name, view.tolist())


@pytest.mark.parametrize(("message_type", "make_sdk_message"), MESSAGE_TYPES)
def test_encoding_and_crc_match_sdk(message_type, make_sdk_message):
    rng, message, decoded = np.random.default_rng(0), message_type(), message_type()
    for _ in range(100):
        sdk_message = make_sdk_message()
        randomize_fields(message.fields, sdk_message, rng)
        sdk_message.crc = CRC().Crc(sdk_message)
        assert message.encode() == sdk_message.serialize()
        assert message.fields["crc"] == sdk_message.crc
        decoded.decode(sdk_message.serialize())
        assert decoded.get_snapshot() == message.get_snapshot()


def test_crc_of_zero_word_matches_crc32_mpeg2():
    assert compute_crc32(np.zeros(1, "<u4")) == 0xC704DD7B


@pytest.mark.parametrize("corrupt", [lambda b: b[:-4], lambda b: b"\0\0" + b[2:], lambda b: b[:80] + b"\1" + b[81:]])
def test_corrupt_payload_raises_and_leaves_buffer_unchanged(corrupt):
    state = LowState()
    state.q_rad[:] = 0.5
    with pytest.raises(DecodeError):
        state.decode(corrupt(LowState().encode()))
    assert (state.q_rad == 0.5).all()


def test_crc_ignores_padding_bytes():
    sent, received = LowCmd(), LowCmd()
    sent.kp[1] = 40
    payload = bytearray(sent.encode())
    payload[33:36] = b"\xaa\xbb\xcc"  # After the second motor's mode.
    received.decode(bytes(payload))
    assert received.get_snapshot() == sent.get_snapshot()
