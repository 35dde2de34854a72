"""Bags of `zstd_image_transport`, whose versions compress with gzip or with Zstandard."""

import gzip
import struct
from dataclasses import dataclass
from typing import Callable

import numpy as np
import pytest
import zstandard

from cap_bag.io.entries import make_message
from cap_bag.io.images import COMPRESSED_IMAGE, decode_pixels, replace_pixels
from cap_core.errors import CapError
from foreign_bags import RAW_STREAM, SCENE_MM, CameraStream, assert_replays_scene, write_bag

CODECS = [(gzip.compress, gzip.decompress), (zstandard.compress, zstandard.decompress)]
PIXELS = SCENE_MM[0]


def encode_payload(compress, data=PIXELS, shape=PIXELS.shape, encoding="16UC1", is_bigendian=0, step=128):
    header = struct.pack("<IIBII", *shape, is_bigendian, step, len(encoding))
    return header + encoding.encode() + compress(data.tobytes())


def make_zstd_message(payload):
    return make_message(COMPRESSED_IMAGE, header=None, format="zstd", data=np.frombuffer(payload, np.uint8))


@dataclass(frozen=True)
class ZstdStream(CameraStream):
    compress: Callable = gzip.compress

    def generate_messages(self, typestore):
        for topic, time_ns, message in super().generate_messages(typestore):
            if topic != self.topic:
                yield topic, time_ns, message
                continue
            shape = (message.height, message.width)
            payload = encode_payload(self.compress, message.data, shape, message.encoding, step=message.step)
            data = np.frombuffer(payload, np.uint8)
            yield f"{topic}/zstd", time_ns, typestore.types[COMPRESSED_IMAGE](message.header, "zstd", data)


@pytest.mark.parametrize(("compress", "encoding"), [(gzip.compress, "16UC1"), (zstandard.compress, "32FC1")])
def test_replays_depth_and_ignores_color(tmp_path, compress, encoding):
    color = ZstdStream("/d435/color/image_raw", "", image_format="rgb8")
    bag = write_bag(tmp_path / "bag", ZstdStream(image_format=encoding, compress=compress), color)
    assert assert_replays_scene(bag, tmp_path, 1e-6)["depth_topic"] == f"{RAW_STREAM.topic}/zstd"


@pytest.mark.parametrize(("compress", "decompress"), CODECS)
def test_padded_big_endian_image_is_decoded_and_reencoded_with_same_codec(compress, decompress):
    padded = np.pad(PIXELS, ((0, 0), (0, 2))).astype(">u2")
    message = make_zstd_message(encode_payload(compress, padded, is_bigendian=1, step=132))
    np.testing.assert_array_equal(decode_pixels(message), PIXELS)
    payload = replace_pixels(message, PIXELS // 2).data.tobytes()
    assert payload[:22] + decompress(payload[22:]) == encode_payload(bytes, PIXELS // 2)


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_rejects_damaged_and_8_bit_images(compress):
    payload = encode_payload(compress)
    wrong_sizes = [encode_payload(compress, shape=(height, 64)) for height in (0, 47, 49, 2**31)]
    for damaged in (b"", payload[:10], payload[:22], payload[:500], payload[:22] + bytes(99), *wrong_sizes):
        with pytest.raises(CapError, match=r"cannot be decoded \("):
            decode_pixels(make_zstd_message(damaged))
    with pytest.raises(CapError, match="8-bit"):
        decode_pixels(make_zstd_message(encode_payload(compress, shape=(48, 128), encoding="mono8")))
