import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_sim.depth_noise.corruption import corrupt_depth, sample_corruption
from cap_sim.depth_noise.profiles import RENDER_RANGE_M, Severity, interpolate_severity, sample_severity

ZERO_SEVERITY = Severity(*[0.0] * 9)
WALL_M = 1.25


def corrupt_wall(count, seeds=None, times_s=None, **channels):
    """Return `count` corrupted images of a wall. By default each is the first frame of a different episode."""
    seeds = range(count) if seeds is None else seeds
    times_s = np.zeros(count) if times_s is None else times_s
    return corrupt_depth(
        np.full((count, 48, 64), WALL_M, "f4"), [ZERO_SEVERITY._replace(**channels)] * count, list(seeds), list(times_s)
    )


def corrupt_episode(seed, **channels):
    return corrupt_wall(200, [seed] * 200, np.arange(200) / 10, **channels)


def test_profiles_interpolate_table_a5():
    assert interpolate_severity("nominal", 0) == (0.005, 0.01, 0.01, 10, 0.05, 0.01, 0.05, 5, 0)
    assert interpolate_severity("nominal", 10) == pytest.approx((0.025, 0.05, 0.02, 15, 0.1, 0.05, 0.15, 15, 0))
    assert interpolate_severity("degraded", 8) == pytest.approx((0.33, 0.33, 0.5, 28, 0.27, 0.25, 0.51, 35, 0.33))
    assert interpolate_severity("severe", 9) == pytest.approx((0.365, 0.365, 0.55, 29, 0.285, 0.375, 0.7, 47, 0.92))


@pytest.mark.parametrize(
    ("condition", "terrain", "noise_std_m", "failure_ratios"),
    [
        ("clean", "gap", {0.01, 0.014, 0.018, 0.022}, {0}),
        ("noisy", "stair", {0.295, 0.33, 0.365}, {0.295, 0.33, 0.365}),
        ("noisy", "gap", {0.295, 0.33, 0.365}, {0.05}),
        ("cover", "gap", {0.365}, {0.92}),
    ],
)
def test_depth_conditions_match_paper(condition, terrain, noise_std_m, failure_ratios):
    severities = [sample_severity(condition, terrain, np.random.default_rng(seed)) for seed in range(40)]
    assert {round(severity.noise_std_m, 6) for severity in severities} == noise_std_m
    assert {round(severity.failure_ratio, 6) for severity in severities} == failure_ratios


def test_zero_severity_only_clips():
    clean = np.tile(np.array([0, 0.1, 1, 9], "f4"), (1, 48, 16))
    assert corrupt_depth(clean, [ZERO_SEVERITY], [0], [0.0])[0, 7, :4].tolist() == pytest.approx([0, 0.2, 1, 2.5])
    assert clean[0, 7, 3] == 9


def test_image_depends_only_on_seed_and_time():
    images = corrupt_wall(
        4, [1, 2, 1, 1], [0.5, 0.5, 0.5, 0.6], **interpolate_severity("degraded", 8)._replace(failure_ratio=0)._asdict()
    )
    assert [np.array_equal(images[0], other) for other in images[1:]] == [False, True, False]


def test_bias_is_per_episode_and_noise_per_pixel():
    assert np.ptp(corrupt_episode(3, bias_std_m=0.2)) == 0
    assert corrupt_wall(2000, bias_std_m=0.2)[:, 0, 0].std() == pytest.approx(0.2, rel=0.05)
    noise = corrupt_episode(3, noise_std_m=0.2) - WALL_M
    assert abs(noise.mean()) < 0.002
    assert [noise.std(axis).mean() for axis in range(3)] == pytest.approx([0.2] * 3, rel=0.03)


def test_bias_and_noise_precede_far_clip():
    def corrupt_wall_at(depth_m):
        severities = [ZERO_SEVERITY._replace(bias_std_m=0.1, noise_std_m=0.1)] * 100
        return corrupt_depth(np.full((100, 48, 64), depth_m, "f4"), severities, list(range(100)), [0.0] * 100)

    noise_m = corrupt_wall_at(WALL_M) - WALL_M
    np.testing.assert_allclose(corrupt_wall_at(2.7), np.minimum(2.7 + noise_m, 2.5), atol=1e-5)
    assert (corrupt_wall_at(3.5) == 2.5).all()


def test_render_range_is_hidden_at_max_noise():
    max_severity = interpolate_severity("severe", 10)
    severities = [
        ZERO_SEVERITY._replace(bias_std_m=max_severity.bias_std_m, noise_std_m=max_severity.noise_std_m)
    ] * 1000
    images = corrupt_depth(np.full((1000, 48, 64), RENDER_RANGE_M, "f4"), severities, list(range(1000)), [0.0] * 1000)
    assert (images == 2.5).all()


@given(st.integers(0, 2**31 - 1), st.floats(0, 10), st.floats(0, 600))
def test_random_samples_are_independent_of_scene(seed, level, time_s):
    rng, severity = np.random.default_rng(seed), interpolate_severity("degraded", level)
    scene_m = (rng.uniform(0.05, 6, (48, 64)) * (rng.random((48, 64)) > 0.2)).astype("f4")
    noise_m, fill_m = sample_corruption(severity, seed, time_s)
    expected_m = np.where(fill_m >= 0, fill_m, (scene_m > 0) * np.clip(scene_m + noise_m, 0.2, 2.5))
    np.testing.assert_allclose(corrupt_depth(scene_m[None], [severity], [seed], [time_s])[0], expected_m, atol=1e-5)


def test_salt_and_pepper_are_equally_likely():
    images = corrupt_wall(50, invalid_probability=0.4)
    assert [(images == value).mean() for value in (0, 2.5, WALL_M)] == pytest.approx([0.2, 0.2, 0.6], abs=0.01)


def test_patch_count_size_and_fill_distribution():
    images = corrupt_wall(3000, patch_size_px=20, patch_probability=0.1)
    covered_px = (images != WALL_M).sum((1, 2))
    assert (covered_px > 0).mean() == pytest.approx(1 - 0.9**6, abs=0.03)
    # A patch's mean side is 13 px, and about 13% of its area lies outside the image.
    assert covered_px.mean() == pytest.approx(0.6 * 13**2 * 0.87, rel=0.1)
    fills = images[images != WALL_M]
    assert [(fills == np.float32(value)).mean() for value in (0.2, 2.5)] == pytest.approx([1 / 3, 1 / 3], abs=0.05)


def test_edge_occlusion_covers_one_border():
    is_occluded = corrupt_wall(2000, edge_probability=0.3, edge_ratio=0.4, edge_frames=20) != WALL_M
    is_occluded = is_occluded[is_occluded.any((1, 2))]
    assert len(is_occluded) / 2000 == pytest.approx(0.3, abs=0.03)
    assert 0.17 < is_occluded.mean((1, 2)).min() < is_occluded.mean((1, 2)).max() < 0.44
    borders = np.array(
        [is_occluded[:, 0].all(1), is_occluded[:, -1].all(1), is_occluded[:, :, 0].all(1), is_occluded[:, :, -1].all(1)]
    )
    assert (borders.sum(0) == 1).all()
    assert borders.mean(1) == pytest.approx([0.25] * 4, abs=0.06)


def test_edge_occlusion_lasts_one_span_or_whole_episode():
    times_s = np.arange(200) / 10 + 0.05
    channels = {"edge_probability": 0.5, "edge_ratio": 0.4, "edge_frames": 20}
    is_active = np.array(
        [(corrupt_wall(200, [seed] * 200, times_s, **channels) != WALL_M).any((1, 2)) for seed in range(40)]
    )
    assert (np.ptp(is_active.reshape(40, 10, 20).astype(int), axis=2) == 0).all()
    assert (is_active.all(1) | ~is_active.any(1)).mean() == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_full_frame_failure_is_one_interval_after_start(seed):
    images = corrupt_episode(seed, failure_ratio=0.3)
    failed_frames = np.flatnonzero((images != WALL_M).all((1, 2)))
    assert len(failed_frames) == failed_frames[-1] - failed_frames[0] + 1 == 60
    assert np.ptp(images[failed_frames]) == 0
    assert (corrupt_wall(1, [seed], [-3.0], failure_ratio=1.0) == WALL_M).all()


def test_d435_invalidates_only_band_edges_and_glare():
    scene_m = np.full((400, 48, 64), WALL_M, "f4")
    scene_m[:, 24:] = 2.0
    corrupted_m = corrupt_depth(scene_m, [ZERO_SEVERITY] * 400, list(range(400)), [0.0] * 400, d435=True)
    is_invalid = corrupted_m == 0
    np.testing.assert_array_equal(corrupted_m[~is_invalid], scene_m[~is_invalid])
    assert set(is_invalid.all(1).argmin(1)) == {1, 2, 3, 4, 5, 6}
    blob_px = np.delete(is_invalid[..., 6:], 23, 1).sum((1, 2))
    assert (blob_px > 0).mean() == pytest.approx(0.5, abs=0.07)
    assert 500 < blob_px.max() < np.pi * 16**2
    assert is_invalid[blob_px == 0, 23, 6:].mean() == pytest.approx(0.6, abs=0.02)


def test_d435_ignores_edges_past_far_clip():
    floor_m = np.tile(np.linspace(6, 2.5, 48, dtype="f4")[:, None] ** 1.2, (20, 1, 64))
    masks = [
        corrupt_depth(scene_m, [ZERO_SEVERITY] * 20, list(range(20)), [0.0] * 20, d435=True) == 0
        for scene_m in (floor_m, np.full_like(floor_m, WALL_M))
    ]
    np.testing.assert_array_equal(*masks)


def test_d435_glare_lasts_one_second_and_band_whole_episode():
    is_invalid = (
        corrupt_depth(
            np.full((200, 48, 64), WALL_M, "f4"),
            [ZERO_SEVERITY] * 200,
            [3] * 200,
            np.arange(200) / 10 + 0.05,
            d435=True,
        )
        == 0
    )
    seconds = is_invalid.reshape(20, 10, 48, 64)
    assert (seconds == seconds[:, :1]).all()
    assert len(np.unique(seconds[:, 0], axis=0)) > 5
    assert len(set(is_invalid.all(1).argmin(1))) == 1
