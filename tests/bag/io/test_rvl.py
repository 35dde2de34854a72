import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cap_bag.io.rvl import decode_rvl
from foreign_bags import WIDE_CAMERA, encode_rvl, render_scene_mm


@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 65535) | st.just(0)))
def test_round_trip(pixels):
    np.testing.assert_array_equal(decode_rvl(np.frombuffer(encode_rvl(pixels), np.uint8)), pixels)


def test_decodes_known_example():
    # Run lengths 1 (invalid) and 2 (valid). The delta +9 zigzags to 18 = 0b010_010, nibbles a and 2; -1 zigzags to 1.
    data = bytes([3, 0, 0, 0, 1, 0, 0, 0]) + (0x12A21000).to_bytes(4, "little")
    assert decode_rvl(np.frombuffer(data, np.uint8)).tolist() == [[0, 9, 8]]


def test_truncated_data_gives_none():
    assert decode_rvl(np.frombuffer(encode_rvl(render_scene_mm(WIDE_CAMERA, 0))[:400], np.uint8)) is None
