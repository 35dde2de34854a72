import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_core.camera.intrinsics import NETWORK_CAMERA, Intrinsics
from cap_core.camera.preprocessing import DepthResampler, RawDepth, to_millimeters
from cap_core.errors import CapError

D435 = Intrinsics(480, 270, 239.3, 239.3, 240.6, 132.4)


def render_plane(camera):
    """Return the depth of a slanted plane, which varies with both row and column."""
    rows, columns = np.indices((camera.height, camera.width))
    return (1 / (1 + 0.5 * (rows - camera.cy) / camera.fy + 0.2 * (columns - camera.cx) / camera.fx)).astype("f4")


def encode_raw_depth(pixels, encoding, big_endian=False, padding=0):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<")).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=0xAB)
    return RawDepth(*pixels.shape, encoding, big_endian, rows.shape[1], rows.tobytes())


@pytest.mark.parametrize(
    "camera",
    [
        D435,
        NETWORK_CAMERA,
        Intrinsics(848, 480, 421.0, 421.0, 427.3, 238.1),
        Intrinsics(640, 480, 385.0, 380.0, 300.0, 250.0),
        Intrinsics(1280, 720, 636.0, 636.0, 639.5, 359.5),
    ],
)
def test_resampling_is_accurate_to_half_a_source_pixel(camera):
    resampled = DepthResampler(camera, NETWORK_CAMERA)(render_plane(camera))
    np.testing.assert_allclose(resampled, render_plane(NETWORK_CAMERA), atol=1.1 / camera.fy)


@given(st.sampled_from(["16UC1", "mono16", "32FC1"]), st.booleans(), st.integers(0, 9))
def test_result_is_independent_of_encoding_byte_order_and_padding(encoding, big_endian, padding):
    rng = np.random.default_rng(0)
    depth_mm = rng.integers(1, 9000, (270, 480), np.uint16) * (rng.random((270, 480)) > 0.3).astype(np.uint16)
    pixels = depth_mm
    if encoding == "32FC1":
        invalid_values = rng.choice([np.nan, np.inf, -np.inf, 0, -1], depth_mm.shape)
        pixels = np.where(depth_mm > 0, depth_mm / 1000, invalid_values).astype(np.float32)
    resample = DepthResampler(D435, NETWORK_CAMERA)
    resampled = resample(encode_raw_depth(pixels, encoding, big_endian, padding).decode_pixels())
    assert resampled.dtype == np.float32
    np.testing.assert_array_equal(resampled, resample(depth_mm))


def test_does_not_interpolate_holes_or_edges():
    depth_mm = np.random.default_rng(1).choice([0, 500, 2000], (270, 480)).astype(np.uint16)
    assert set(np.unique(DepthResampler(D435, NETWORK_CAMERA)(depth_mm))) == {0, 0.5, 2}


def test_pixels_outside_source_view_are_invalid():
    resample = DepthResampler(Intrinsics(64, 48, 85.4, 85.4, 31.5, 23.5), NETWORK_CAMERA)
    resampled = resample(np.full((48, 64), 1000, np.uint16))
    assert resample.coverage == 0.25
    assert (resampled[12:36, 16:48] == 1).all()
    assert resampled.sum() == 24 * 32


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (RawDepth(2, 2, "rgb8", False, 6, bytes(12)), "Unsupported depth encoding 'rgb8'"),
        (RawDepth(2, 2, "mono8", False, 2, bytes(4)), "16UC1"),
        (RawDepth(2, 2, "16UC1", False, 4, bytes(7)), "Malformed"),
        (RawDepth(2, 2, "32FC1", False, 4, bytes(16)), "Malformed"),
        (RawDepth(0, 0, "16UC1", False, 0, b""), "Malformed"),
        (RawDepth(2, 2, "16UC1", False, 4, bytes(8)), "camera info describes 480×270"),
    ],
)
def test_rejects_invalid_image(raw, message):
    with pytest.raises(CapError, match=message):
        DepthResampler(D435, NETWORK_CAMERA)(raw.decode_pixels())


@pytest.mark.parametrize("fx", [0.0, -1.0, np.nan])
def test_rejects_uncalibrated_intrinsics(fx):
    with pytest.raises(CapError, match="not calibrated"):
        Intrinsics(480, 270, fx, 239.0, 240.0, 135.0)


def test_converts_device_units_without_overflow():
    units = np.array([0, 1234, 40000], np.uint16)
    assert to_millimeters(units, 0.0001).tolist() == [0, 123, 4000]
    assert to_millimeters(units, 0.002).tolist() == [0, 2468, 0]
