"""Codec for the messages of `zstd_image_transport`.

The payload is a header with the fields of the `Image`, its encoding name, and its compressed data. Despite the name,
Jazzy's plugin compresses with gzip. Later versions use Zstandard, under the same `format`.
"""

from __future__ import annotations

import dataclasses
import gzip
import struct
import zlib

import numpy as np
import zstandard

from cap_bag.io.entries import make_message
from cap_core.errors import CapError
from cap_ros import conversion

ZSTD_FORMAT = "zstd"
MAX_IMAGE_BYTES = 2**28
"""Limits the memory that a damaged header can request."""

_HEADER = struct.Struct("<IIBII")
"""Height, width, is_bigendian, step, and the length of the encoding name."""
_DETECT_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def decompress_image(message: conversion.Message) -> conversion.Message:
    """Return the `Image` in the `CompressedImage` `message`. Raises `CapError` if its payload is damaged."""
    try:
        height, width, is_bigendian, step, name_length = _HEADER.unpack_from(message.data)
        encoding = bytes(message.data[_HEADER.size : _HEADER.size + name_length]).decode("ascii")
        size = height * step
        if not 0 < size <= MAX_IMAGE_BYTES:
            raise ValueError(f"height {height} × step {step} is not between 1 and {MAX_IMAGE_BYTES} bytes")
        compressed = _get_compressed_data(message)
        if compressed.startswith(zstandard.FRAME_HEADER):
            data = zstandard.ZstdDecompressor().stream_reader(compressed).read(size + 1)
        else:
            data = zlib.decompressobj(_DETECT_GZIP_OR_ZLIB).decompress(compressed, size + 1)
        if len(data) != size:
            raise ValueError(f"its data does not have the {size} bytes that its header declares")
    except (struct.error, ValueError, zlib.error, zstandard.ZstdError) as error:
        raise CapError(
            f"An image in the format '{ZSTD_FORMAT}' cannot be decoded ({error}). Copy the bag again."
        ) from None
    layout = {"height": height, "width": width, "encoding": encoding, "is_bigendian": is_bigendian, "step": step}
    return make_message(conversion.IMAGE, header=message.header, data=np.frombuffer(data, np.uint8), **layout)


def compress_image(image: conversion.Message, original: conversion.Message) -> conversion.Message:
    """Return a copy of the `CompressedImage` `original` that holds `image`, compressed with the same algorithm."""
    is_zstandard = _get_compressed_data(original).startswith(zstandard.FRAME_HEADER)
    data, encoding = image.data.tobytes(), image.encoding.encode()
    compressed = zstandard.compress(data) if is_zstandard else gzip.compress(data, compresslevel=3, mtime=0)
    header = _HEADER.pack(image.height, image.width, image.is_bigendian, image.step, len(encoding))
    return dataclasses.replace(original, data=np.frombuffer(header + encoding + compressed, np.uint8))


def _get_compressed_data(message: conversion.Message) -> bytes:
    name_length = _HEADER.unpack_from(message.data)[-1]
    return bytes(message.data[_HEADER.size + name_length :])
