import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cap_bag.corruption.corruptor import Corruptor
from cap_bag.corruption.options import CorruptionOptions
from cap_core.camera.intrinsics import NETWORK_CAMERA, Intrinsics
from cap_core.camera.preprocessing import DepthResampler
from cap_sim.depth_noise.corruption import corrupt_depth
from cap_sim.depth_noise.profiles import interpolate_severity
from foreign_bags import WIDE_CAMERA, render_scene_mm

WALL_MM = np.full((WIDE_CAMERA.height, WIDE_CAMERA.width), 1500, np.uint16)


def make_corruptor(profile, level, **options):
    return Corruptor(CorruptionOptions(**options).make_corruption(profile, level), NETWORK_CAMERA)


def corrupt_wall(channel, level=10, seed=0, profile="severe"):
    """Return 20 s of `WALL_MM` corrupted by one channel, as uint16 [40, height, width]."""
    corruptor = make_corruptor(profile, level, channels=(channel,), seed=seed)
    return np.stack([corruptor(time_s, WALL_MM, WIDE_CAMERA) for time_s in np.arange(0, 20, 0.5)])


@settings(max_examples=25)
@given(st.integers(0, 2**31 - 1), st.floats(0, 10), st.floats(0, 600), st.integers(70, 300), st.floats(0.45, 0.66))
def test_matches_training_kernel_at_any_resolution(seed, level, time_s, half_size, focal_ratio):
    focal_px = 2 * focal_ratio * half_size
    intrinsics = Intrinsics(2 * half_size, 2 * half_size, focal_px, focal_px, half_size + 0.3, half_size - 2.1)
    pixels, resample = render_scene_mm(intrinsics, 0), DepthResampler(intrinsics, NETWORK_CAMERA)
    (expected_m,) = corrupt_depth(resample(pixels)[None], [interpolate_severity("degraded", level)], [seed], [time_s])
    corrupted = make_corruptor("degraded", level, seed=seed)(time_s, pixels, intrinsics)
    np.testing.assert_allclose(resample(corrupted), expected_m, atol=5.1e-4)


def test_adds_noise_before_far_clip():
    corruptor = make_corruptor("degraded", 2, channels=("gaussian",))
    near_mm, border_mm, far_mm = (
        corruptor(1.0, np.full_like(WALL_MM, depth_mm), WIDE_CAMERA) for depth_mm in (1500, 2600, 4000)
    )
    np.testing.assert_allclose(border_mm, np.minimum(near_mm + 1100, 2500), atol=1)
    assert (far_mm == 2500).all()


@pytest.mark.parametrize("background_mm", [0, 100, 4000])
def test_pixel_is_independent_of_other_pixels_in_cell(background_mm):
    """A cell whose sampled pixel is invalid or clipped must not leave its other pixels clean."""
    corruptor = make_corruptor("degraded", 8, seed=1)
    is_wall = np.random.default_rng(0).random(WALL_MM.shape) < 0.5
    scene_mm = np.where(is_wall, WALL_MM, background_mm).astype(np.uint16)
    np.testing.assert_array_equal(
        corruptor(0.0, scene_mm, WIDE_CAMERA)[is_wall], corruptor(0.0, WALL_MM, WIDE_CAMERA)[is_wall]
    )


def test_single_channels_apply_to_whole_image():
    noisy = corrupt_wall("gaussian", level=0, profile="degraded")
    assert noisy.all()
    assert noisy.std() == pytest.approx(50, rel=0.05)
    speckled = corrupt_wall("salt_pepper")
    assert set(np.unique(speckled)) == {0, 1500, 2500}
    assert (speckled != 1500)[:, :, :20].mean() == pytest.approx(0.6, abs=0.02)  # Outside the trained field of view.
    assert 0.02 < (corrupt_wall("patch") != 1500).mean() < 0.3
    edge_masks = np.concatenate([corrupt_wall("edge", seed=seed) != 1500 for seed in range(3)])
    assert edge_masks.any()
    assert all(mask.all(axis=0).any() or mask.all(axis=1).any() or not mask.any() for mask in edge_masks)
    has_failed = [len(np.unique(image)) == 1 and image[0, 0] != 1500 for image in corrupt_wall("failure", level=5)]
    assert np.mean(has_failed) == pytest.approx(0.6, abs=0.03)
