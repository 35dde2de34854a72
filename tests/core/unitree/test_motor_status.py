import pytest

from cap_core.unitree.motor_status import MotorStatus, describe_motor_status


def test_defines_each_bit_of_unitree_table():
    assert [bit.value for bit in MotorStatus] == [1 << index for index in (*range(20), 30, 31)]


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (0, "0x0: no bits set"),
        (0x4004_0000, "0x40040000: communication checksum error, command timeout"),
        (0x8010_0201, "0x80100201: overcurrent, winding overheated, undocumented bit 20, motor disconnected"),
    ],
)
def test_description_names_each_set_bit(status, expected):
    assert describe_motor_status(status) == expected
