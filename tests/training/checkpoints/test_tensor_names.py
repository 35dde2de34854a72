import json
from pathlib import Path

import pytest

from cap_training.checkpoints.tensor_names import STORED_NAMES, get_stored_name, to_state_names, to_stored_names

DATA_DIRECTORY = Path(__file__).parents[2] / "data"


def test_stored_names_are_unique():
    assert len(set(STORED_NAMES.values())) == len(STORED_NAMES)


def test_released_names_round_trip():
    snapshot = json.loads((DATA_DIRECTORY / "public_interface.json").read_text())
    sections = [section for section in snapshot if section.startswith("checkpoint:") and "header" not in section]
    names = {name for section in sections for name in snapshot[section]}
    for path in DATA_DIRECTORY.glob("checkpoint_*.json"):
        names.update(json.loads(path.read_text())["tensors"])
    stored = {name: name for name in names}
    assert to_stored_names(to_state_names(stored)) == stored


@pytest.mark.parametrize(
    ("state_name", "stored_name"),
    [
        ("model.actor.experts.input_layer.weight", "model.actor.experts.first.weight"),
        ("optimizer.world_model.heads.velocity_and_scan.2.bias.step", "optimizer.world_model.heads.ground.2.bias.step"),
        ("optimizer.world_model.projection.0.weight.momentum", "optimizer.world_model.projection.0.weight.momentum"),
        ("env.state.episode_step", "ranks.env.worlds.step"),
    ],
)
def test_maps_names_in_both_directions(state_name, stored_name):
    assert get_stored_name(state_name) == stored_name
    assert to_state_names({stored_name: 1}) == {state_name: 1}


@pytest.mark.parametrize(
    "state_name", ["model.actor.renamed.weight", "model.actor.projection.renamed.0.weight", "env.state.renamed"]
)
def test_unknown_state_name_raises(state_name):
    with pytest.raises(KeyError, match=f"'{state_name}' has no stored name.*tensor_names"):
        to_stored_names({state_name: 1})


def test_unknown_stored_name_is_ignored():
    assert to_state_names({"model.scale_proprio.offset": 1}) == {}
