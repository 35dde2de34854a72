"""Checks the property that defines each baseline and ablation."""

import numpy as np
import pytest
import torch

from cap_core.bundle.session import POLICY, WORLD_MODEL
from cap_core.utils.public_keys import to_document
from cap_core.utils.settings import walk_settings
from cap_sim.terrains import TERRAINS
from cap_training.algorithms.ppo import METRIC_NAMES
from cap_training.comparison.studies import METHOD_TITLES, identify_method
from cap_training.envs import privileged_obs as privileged_layout
from cap_training.envs.assignment import PROFILE_NAMES, TERRAIN_NAMES, make_training_assignment
from cap_training.networks.model import Model
from cap_training.presets import PRESETS, RECIPES
from training_rig import (
    clone_tensors,
    find_changed_names,
    make_tiny_config,
    make_trainer,
    replace_nested,
    run_iterations,
)

NO_DROPOUT, NOMINAL = {"--faults.feature-dropout": 0}, {"--task.curriculum.profiles": (1, 0, 0)}
EXPECTED_CHANGES = {
    "default": {},
    "blind": {"--method.perception": "none", **NO_DROPOUT},
    "hiking": {"--method.perception": "frames", "--method.history": "raw", "--method.critic-scan": False, **NO_DROPOUT},
    "pie": {"--method.perception": "estimator", "--method.mixture": False, **NO_DROPOUT},
    "binary-switch": {"--method.switch": "calibrated", "--method.critic-scan": False, **NOMINAL, **NO_DROPOUT},
    "binary-switch-matched": {"--method.switch": "searched", **NO_DROPOUT},
    "no-moe": {"--method.mixture": False},
    "no-noise-curriculum": NOMINAL,
    "no-vae": {"--method.history": "none"},
    "no-feature-dropout": NO_DROPOUT,
    "no-critic-height-map": {"--method.critic-scan": False},
}


def make_model(preset):
    torch.manual_seed(0)
    return Model(method=PRESETS[preset].method).eval()


def sample_inputs(signature, model, **flags):
    """Return random graph inputs with batch size 2. The inputs in `flags` are constant."""
    shapes = {**signature.inputs, "deter": (model.rssm.deter_size,)}
    return {name: torch.full((2, 1), flags[name]) if name in flags else torch.rand(2, *shapes[name]) for name in shapes}


def compute_receptive_field(model):
    """Return whether the action depends on each of ten frames and on each of five history steps, oldest first."""
    frames, deter = torch.rand(10, 2, 48, 64).add(0.5).requires_grad_(), torch.zeros(2, model.rssm.deter_size)
    model.train()  # The stochastic state has a gradient only when it is sampled.
    for depth in frames:
        inputs = {**sample_inputs(WORLD_MODEL, model, depth_valid=1.0, reset=0.0), "deter": deter, "depth": depth}
        deter = model.run_world_model(**inputs)[0]
    history = torch.rand(2, 5, 45, requires_grad=True)
    action = model.run_policy(history, deter, torch.ones(2, 1))[0]
    frame_gradient, history_gradient = torch.autograd.grad(action.sum(), [frames, history], materialize_grads=True)
    return frame_gradient.flatten(1).any(1).tolist(), history_gradient.transpose(0, 1).flatten(1).any(1).tolist()


@pytest.mark.parametrize("preset", RECIPES)
def test_preset_changes_only_its_defining_settings(preset):
    pairs = zip(walk_settings(PRESETS[preset]), walk_settings(PRESETS["default"]))
    changes = {flag: value for (flag, value, _), (_, default, _) in pairs if value != default}
    assert changes == EXPECTED_CHANGES[preset]


@pytest.mark.parametrize("preset", RECIPES)
def test_method_is_identified_regardless_of_hyperparameters(preset):
    config = replace_nested(PRESETS[preset], ppo=PRESETS["paper"].ppo, method__switch_iterations=3)
    assert identify_method(to_document(config)) == preset in METHOD_TITLES


def test_unknown_settings_are_identified_as_other():
    assert identify_method(to_document(replace_nested(PRESETS["no-moe"], method__history="none"))) == "other"
    assert identify_method({"task": "another trainer's"}) == "other"


@pytest.mark.parametrize(
    ("preset", "frame_count", "step_count"),
    [("default", 10, 5), ("blind", 0, 5), ("hiking", 8, 5), ("pie", 10, 5), ("no-vae", 10, 1)],
)
def test_temporal_receptive_field(preset, frame_count, step_count):
    assert compute_receptive_field(make_model(preset)) == (
        [False] * (10 - frame_count) + [True] * frame_count,
        [False] * (5 - step_count) + [True] * step_count,
    )


@pytest.mark.parametrize(
    ("preset", "optimizer_names", "active_losses"),
    [
        ("blind", {"ppo", "vae"}, None),
        ("hiking", {"ppo"}, None),
        ("pie", {"ppo", "vae", "world_model"}, [False, False, False, True, True]),
        ("no-vae", {"ppo", "world_model"}, [True] * 5),
    ],
)
def test_expected_optimizers_and_losses_train_all_parameters(preset, optimizer_names, active_losses):
    """PPO alone trains Hiking's encoder. The height scan and the velocity train PIE's."""
    config = make_tiny_config(preset, ppo__minibatches=1, faults__late_latents=0.5, faults__dropped_frames=0.3)
    trainer = make_trainer(config)
    before = clone_tensors(trainer.model.state_dict())
    after = run_iterations(trainer, 2).model.state_dict()
    assert find_changed_names(before, after) == set(before)
    assert abs(trainer.ppo.metrics[METRIC_NAMES.index("ppo/kl")]) < 1e-6
    assert set(trainer.optimizers) == optimizer_names
    learner = trainer.world_model_learner
    assert (learner and (learner.losses > 0).tolist()) == active_losses


def test_frame_stack_repeats_last_frame_on_drop_and_clears_on_reset():
    model = make_model("hiking")
    inputs = sample_inputs(WORLD_MODEL, model, depth_valid=0.0, reset=0.0)
    before, after = inputs["deter"].view(2, 8, -1), model.run_world_model(**inputs)[0].view(2, 8, -1)
    assert torch.equal(after, before[:, [1, 2, 3, 4, 5, 6, 7, 7]])
    assert not model.run_world_model(**sample_inputs(WORLD_MODEL, model, reset=1.0))[0].any()


@pytest.mark.parametrize("preset", ["binary-switch", "binary-switch-matched", "default"])
def test_only_switch_masks_vae_latent_when_deter_is_valid(preset):
    model, actor_inputs = make_model(preset), []
    model.actor.register_forward_pre_hook(lambda _, inputs: actor_inputs.extend(inputs))
    model.run_policy(**{**sample_inputs(POLICY, model), "deter_valid": torch.tensor([[1.0], [0.0]])})
    proprio_features, depth_features = actor_inputs
    assert proprio_features[:, :45].all()
    assert depth_features.any(1).tolist() == [True, False]
    assert proprio_features[:, 45:].any(1).tolist() == [preset == "default", True]


def test_switch_alternates_blind_phase_except_where_vision_is_needed():
    trainer = make_trainer(make_tiny_config("binary-switch", num_envs=12, ppo__steps=5, method__switch_iterations=2))
    terrains = [TERRAINS[TERRAIN_NAMES[index]] for index in trainer.assignment.terrain_index]
    needs_vision = torch.tensor([terrain.needs_vision for terrain in terrains])
    assert 0 < needs_vision.sum() < 12
    for is_blind_phase in (False, False, True, True, False):
        policy_steps = run_iterations(trainer).storage.policy_steps
        has_latent = policy_steps.has_latent[..., 0].bool()
        assert torch.equal(has_latent[0], needs_vision | (not is_blind_phase))
        assert torch.equal(policy_steps.proprio_features[..., 45:].any(-1), ~has_latent)
    assert PRESETS["binary-switch"].method.switch_iterations == 20


def test_no_moe_has_one_expert_and_no_gate():
    model = make_model("no-moe")
    assert model.run_policy(**sample_inputs(POLICY, model))[1].tolist() == [[1, 0, 0, 0]] * 2
    assert [len(network.experts.weights[0]) for network in (model.actor, model.critic)] == [1, 1]
    assert not [name for name in model.state_dict() if name.startswith("actor.gate")]


@pytest.mark.parametrize(("preset", "uses_scan"), [("default", True), ("no-critic-height-map", False)])
def test_critic_ablation_removes_only_height_scan(preset, uses_scan):
    privileged_obs = torch.randn(1, privileged_layout.SIZE, requires_grad=True)
    make_model(preset).critic(torch.randn(1, 61), torch.randn(1, 32), privileged_obs, torch.ones(1, 4)).backward()
    expected = torch.ones(privileged_layout.SIZE, dtype=torch.bool)
    expected[privileged_layout.SCAN] = uses_scan
    assert torch.equal(privileged_obs.grad[0] != 0, expected)


@pytest.mark.parametrize(("preset", "expected"), [("default", PROFILE_NAMES), ("no-noise-curriculum", ("nominal",))])
def test_noise_curriculum_ablation_uses_only_nominal_profile(preset, expected):
    assignment = make_training_assignment(make_tiny_config(preset).task.curriculum, 200, seed=0)
    assert tuple(PROFILE_NAMES[index] for index in np.unique(assignment.profile_index)) == expected


@pytest.mark.parametrize(("preset", "has_dropout"), [("default", True), ("no-feature-dropout", False)])
def test_dropout_ablation_leaves_features_unchanged(preset, has_dropout):
    trainer = make_trainer(make_tiny_config(preset, num_envs=32, ppo__steps=10))
    trainer.env.noise_level.fill_(10)
    trainer.collect_rollout()
    _, mask, offset = (buffer[2:] for buffer in trainer.storage.latents)
    assert bool(offset.any() or not mask.all()) == has_dropout
