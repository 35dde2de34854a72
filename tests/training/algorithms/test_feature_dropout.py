import pytest
import torch

from cap_training.algorithms.feature_dropout import sample_feature_dropout


@pytest.mark.parametrize(("noise_level", "probability"), [(0, 0), (5, 0.3), (10, 0.6)])
def test_modes_are_equally_likely_and_scale_with_noise_level(noise_level, probability):
    torch.manual_seed(0)
    features = torch.randn(6000, 2) * torch.tensor([1.0, 10.0]) + 100
    mask, offset = sample_feature_dropout(features, torch.full((6000,), noise_level), max_probability=0.6)
    output = features * mask + offset
    is_absent, is_unchanged = (output == 0).all(1), (output == features).all(1)
    is_misaligned = (output[:, None] == features).all(2).any(1) & ~is_unchanged
    is_corrupted = ~(is_absent | is_unchanged | is_misaligned)
    frequencies = [mode.float().mean() for mode in (is_absent, is_corrupted, is_misaligned)]
    assert frequencies == pytest.approx([probability / 3] * 3, abs=0.02)
    if probability:
        assert (output - features)[is_corrupted].std(0).tolist() == pytest.approx([1, 10], rel=0.1)
