import math

import pytest

from cap_core.termination import TerminationReason
from cap_training.algorithms.ppo import METRIC_NAMES
from training_rig import (
    FREQUENT_FAULTS,
    clone_tensors,
    find_changed_names,
    make_tiny_config,
    make_trainer,
    run_iterations,
)


@pytest.mark.parametrize(
    ("step_count", "bfloat16", "tolerance", "feature_weight"),
    [(25, False, 1e-8, 0), (24, False, 1e-8, 0), (3, False, 1e-8, 0), (24, True, 1e-3, 0), (24, False, 1e-8, 6)],
)
def test_update_reproduces_rollout_inputs_under_faults(step_count, bfloat16, tolerance, feature_weight):
    """Before the first gradient step, the KL divergence from the rollout's policy must be zero."""
    config = make_tiny_config(
        **FREQUENT_FAULTS,
        ppo__steps=step_count,
        ppo__minibatches=1,
        ppo__initial_std=3.0,
        device__bfloat16=bfloat16,
        world_model__feature_weight=feature_weight,
    )
    trainer = make_trainer(config)
    trainer.model.actor.experts.weights[-1].data *= 100
    trainer.model.actor.projection[-1].weight.data *= 10
    for _ in range(4):
        trainer.env.noise_level.fill_(5)
        assert abs(run_iterations(trainer).ppo.metrics[METRIC_NAMES.index("ppo/kl")]) < tolerance + 1e-6
    assert trainer.storage.latents.feature_offset.any()


def test_diverged_env_is_counted_and_excluded_from_update():
    trainer = run_iterations(make_trainer(make_tiny_config()))
    trainer.env.robot_state.joint_position_rad.numpy()[0, 2] = math.nan
    run_iterations(trainer)
    assert trainer.storage.env_steps.termination_reason[0, 0] == TerminationReason.DIVERGED
    assert trainer.env.curriculum.termination_counts.numpy()[:, TerminationReason.DIVERGED].sum() == 1
    assert (trainer.ppo.advantages[0, 0], trainer.ppo.returns[0, 0]) == (0, trainer.ppo.values[0, 0])
    state = {**trainer.get_shared_state(), **trainer.get_local_state()}
    assert all(tensor.isfinite().all() for tensor in state.values())
    assert [optimizer.skipped_step_count for optimizer in trainer.optimizers.values()] == [0, 0, 0]


def test_policy_moves_toward_rewarded_actions():
    options = {"ppo__epochs": 3, "ppo__discount": 0.0, "schedule__warmup_iterations": 0}
    trainer = make_trainer(make_tiny_config(num_envs=16, samples=1e9, **options))
    trainer.collect_rollout()
    action = trainer.storage.policy_steps.action
    trainer.storage.env_steps.reward[:] = action[:-1, :, 0] - action[:-1, :, 1]
    inputs = trainer.env.proprio[:, None].expand(-1, 5, -1), trainer.collector.deter, 1
    action_before = trainer.model.run_policy(*inputs)[0]
    trainer.ppo.update()
    action_change = (trainer.model.run_policy(*inputs)[0] - action_before).mean(0)
    assert (action_change.argmax(), action_change.argmin()) == (0, 1)


def test_zero_policy_weight_trains_critic_but_not_actor():
    trainer = make_trainer(make_tiny_config(ppo__policy_weight=0.0))
    before = clone_tensors(trainer.model.state_dict())
    after = run_iterations(trainer).model.state_dict()
    assert {name.split(".")[0] for name in find_changed_names(before, after)} & {"actor", "critic"} == {"critic"}
