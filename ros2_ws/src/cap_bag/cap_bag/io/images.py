"""Decoding and re-encoding of the pixels in raw and compressed depth messages."""

from __future__ import annotations

import dataclasses
import struct

import cv2
import numpy as np

from cap_bag.io.rvl import decode_rvl
from cap_bag.io.zstd_transport import ZSTD_FORMAT, compress_image, decompress_image
from cap_core.errors import CapError
from cap_ros import conversion

COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"

_COMPRESSED_DEPTH = "compressedDepth"
_QUANTIZATION_HEADER = struct.Struct("<4xff")
"""The (scale, offset) that precede a `compressedDepth` image. Float depth is stored as scale / depth + offset."""
_EIGHT_BIT_ENCODINGS = ("mono8", "8UC1")


class EightBitImageError(CapError):
    """The image has 8-bit pixels, from which depth cannot be recovered."""

    def __init__(self) -> None:
        super().__init__("Its pixels are 8-bit and hold no metric depth. Record the raw or the compressedDepth topic.")


def decode_pixels(message: conversion.Message) -> np.ndarray:
    """Return the [height, width] pixels of an `Image` or `CompressedImage`: uint16 depth units or float32 meters."""
    if message.__msgtype__ == conversion.IMAGE:
        if message.encoding in _EIGHT_BIT_ENCODINGS:
            raise EightBitImageError
        return conversion.depth_from_message(message)
    if message.format == ZSTD_FORMAT:
        return decode_pixels(decompress_image(message))
    encoded = message.data[_QUANTIZATION_HEADER.size :] if _COMPRESSED_DEPTH in message.format else message.data
    if message.format.endswith(f"{_COMPRESSED_DEPTH} rvl"):
        pixels = decode_rvl(encoded)
    else:
        pixels = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED) if len(encoded) else None
    if pixels is None:
        raise CapError(f"An image in the format '{message.format}' cannot be decoded.")
    if pixels.dtype == np.uint8:
        raise EightBitImageError
    if pixels.ndim != 2 or pixels.dtype != np.uint16:
        raise CapError(f"Images in the format '{message.format}' are not depth images.")
    if not _is_inverse_depth(message):
        return pixels
    scale, offset = _QUANTIZATION_HEADER.unpack_from(message.data)
    depth_m = np.zeros(pixels.shape, np.float32)
    return np.divide(scale, pixels - np.float32(offset), out=depth_m, where=pixels > max(offset, 0))


def replace_pixels(message: conversion.Message, pixels: np.ndarray) -> conversion.Message:
    """Return a copy of `message` with new `pixels`, shaped and typed like `decode_pixels(message)`. RVL becomes PNG."""
    if message.__msgtype__ == conversion.IMAGE:
        return dataclasses.replace(message, is_bigendian=0, step=pixels[0].nbytes, data=pixels.ravel().view(np.uint8))
    if message.format == ZSTD_FORMAT:
        return compress_image(replace_pixels(decompress_image(message), pixels), message)
    if _is_inverse_depth(message):
        scale, offset = _QUANTIZATION_HEADER.unpack_from(message.data)
        inverse = np.divide(scale, pixels, out=np.full(pixels.shape, -offset, np.float32), where=pixels > 0) + offset
        pixels = np.rint(inverse).clip(0, 2**16 - 1).astype(np.uint16)
    header = message.data[: _QUANTIZATION_HEADER.size if _COMPRESSED_DEPTH in message.format else 0]
    data = np.concatenate([header, cv2.imencode(".png", pixels)[1].ravel()])
    return dataclasses.replace(message, format=message.format.replace(" rvl", " png"), data=data)


def _is_inverse_depth(message: conversion.Message) -> bool:
    return message.format.startswith("32FC1") and _COMPRESSED_DEPTH in message.format
