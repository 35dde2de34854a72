import pytest
import torch

from cap_training.algorithms.schedule import TrainingProgress
from training_rig import (
    clone_tensors,
    find_changed_names,
    load_default_weights,
    make_tiny_config,
    make_trainer,
    replace_nested,
    run_iterations,
)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_trains_every_network_with_nonzero_loss_weight(preset):
    trainer = make_trainer(make_tiny_config(preset))
    before = clone_tensors(trainer.model.state_dict())
    after = run_iterations(trainer, 2).model.state_dict()
    unchanged = {".".join(name.split(".")[:2]) for name in before.keys() - find_changed_names(before, after)}
    assert unchanged == ({"heads.velocity_and_scan", "heads.offset"} if preset == "paper" else set())


def test_initial_weights_set_parameters_levels_and_penalty_ramp():
    weights = replace_nested(load_default_weights(), penalty_ramp=0.7, mean_levels={"stair": (6.5, 3.0)})
    trainer = make_trainer(make_tiny_config(num_envs=100), weights)
    assert torch.equal(trainer.model.rssm.gates.weight, weights.tensors["rssm.gates.weight"].float())
    assert trainer.get_mean_levels()["stair"] == pytest.approx((6.5, 3), abs=0.25)
    assert trainer.get_mean_levels()["gap"] == (0, 0)
    assert trainer.progress == TrainingProgress(penalty_ramp=0.7, pretrained_samples=weights.samples)
