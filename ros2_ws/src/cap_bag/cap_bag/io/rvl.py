"""Decoder for RVL (run-length, variable-length), the faster of the two `compressedDepth` formats.

RVL alternates runs of invalid pixels with runs of zigzag-coded deltas. Each integer is a sequence of nibbles. The top
bit of a nibble is a continuation flag, and the other three are data bits, least significant nibble first.
"""

from __future__ import annotations

import struct

import numpy as np

from cap_core.camera.intrinsics import MAX_SIDE_PX

_SIZE_HEADER = struct.Struct("<II")


def decode_rvl(data: np.ndarray) -> np.ndarray | None:
    """Decode uint8 `data` (width, height, payload) to a uint16 [height, width] image, or None if it is malformed."""
    try:
        width, height = _SIZE_HEADER.unpack_from(data.data)
        if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE_PX:
            return None
        integers = _decode_varints(data[_SIZE_HEADER.size :])
        is_delta, run_lengths, offset, remaining_pixels = np.ones(len(integers), bool), [], 0, width * height
        while remaining_pixels > 0:
            invalid_count, valid_count = integers[offset : offset + 2].tolist()
            is_delta[offset : offset + 2] = False
            run_lengths += [invalid_count, valid_count]
            offset += 2 + valid_count
            remaining_pixels -= invalid_count + valid_count
        if remaining_pixels:
            return None
        zigzag = integers[:offset][is_delta[:offset]]
        pixels = np.zeros(width * height, np.uint16)
        pixels[np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    except (ValueError, IndexError, struct.error):
        return None
    return pixels.reshape(height, width)


def _decode_varints(payload: np.ndarray) -> np.ndarray:
    """Decode a uint8 [4 × word_count] payload to its int64 integers."""
    octets = payload.reshape(-1, 4)[:, ::-1].ravel()  # Little-endian words, filled from the most significant nibble.
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    positions = np.flatnonzero(nibbles < 8)
    integers, unfinished_indices = nibbles[positions].astype(np.int64), np.arange(len(positions))
    for _ in range(10):  # Move from the last nibble of each integer back to its first.
        has_previous = (positions > 0) & (nibbles[positions - 1] >= 8)
        positions, unfinished_indices = positions[has_previous] - 1, unfinished_indices[has_previous]
        integers[unfinished_indices] = integers[unfinished_indices] << 3 | nibbles[positions] & 7
    return integers
