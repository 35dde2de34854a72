import pytest
import torch

from cap_core.termination import TerminationReason
from training_rig import FREQUENT_FAULTS, make_tiny_config, make_trainer


def test_latent_delay_and_frame_drop_rates():
    trainer = make_trainer(make_tiny_config(**FREQUENT_FAULTS, num_envs=64, world_model__num_replay_envs=64))
    trainer.collect_rollout()
    lag_ticks = (1 + torch.arange(25)[:, None] // 5 - trainer.storage.policy_steps.tick_index[:25]).view(5, 5, 64)
    assert set(lag_ticks.unique().tolist()) == {0, 1}
    assert not lag_ticks[0].any()
    assert (lag_ticks.diff(dim=1) <= 0).all()
    assert lag_ticks[1:].float().mean((0, 2)).tolist() == pytest.approx([0.5, 0.4, 0.3, 0.2, 0.1], abs=0.09)
    assert trainer.replay_buffer.data.has_frame[:6].mean() == pytest.approx(0.7, abs=0.07)


def test_reset_clears_history_and_masks_latent_until_next_tick():
    trainer = make_trainer(make_tiny_config())
    trainer.env.state.episode_step.numpy()[1] = 993
    trainer.collect_rollout()
    policy_steps = trainer.storage.policy_steps
    assert trainer.storage.env_steps.termination_reason[6, 1] == TerminationReason.TIMEOUT
    assert policy_steps.has_latent[5:12, 1, 0].tolist() == [1, 1, 0, 0, 0, 1, 1]
    assert (policy_steps.history[7, 1] == policy_steps.history[7, 1, 0]).all()
    assert torch.equal(policy_steps.history[9, 1, :-1], policy_steps.history[8, 1, 1:])
    assert trainer.replay_buffer.data.not_done[:4, 1, 0].tolist() == [0, 1, 0, 1]
