import dataclasses
import json
from dataclasses import dataclass
from typing import Dict, List, Optional, Set, Tuple

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typing_extensions import Annotated

from cap_core.errors import CapError
from cap_core.utils.public_keys import (
    from_document,
    from_public,
    get_key,
    make_public_type,
    public_field,
    to_document,
    to_public,
)
from cap_core.utils.settings import parse_settings, setting, walk_settings


@dataclass(frozen=True)
class Optimizer:
    learning_rate: float = setting(0.5, "Step size.", key="rate")

    def __post_init__(self):
        if self.learning_rate < 0:
            raise CapError("rate is negative.")


@dataclass(frozen=True)
class Run:
    num_envs: int = public_field("worlds")
    name: str = ""
    optimizer: Optimizer = public_field("adam", default_factory=Optimizer)


@dataclass(frozen=True)
class Containers:
    annotated: Annotated[Optimizer, "metadata"]
    optional: Optional[Optimizer]
    as_tuple: Tuple[Optimizer, ...]
    as_list: List[Optimizer]
    as_dict: Dict[str, Optimizer]


OPTIMIZERS = st.builds(Optimizer, st.floats(0, 1e6))
RUNS = st.builds(Run, st.integers(-(2**40), 2**40), st.text(), OPTIMIZERS)
CONTAINERS = st.builds(
    Containers,
    OPTIMIZERS,
    st.none() | OPTIMIZERS,
    st.lists(OPTIMIZERS, max_size=2).map(tuple),
    st.lists(OPTIMIZERS, max_size=2),
    st.dictionaries(st.text(max_size=3), OPTIMIZERS, max_size=2),
)


def test_key_defaults_to_attribute_name():
    assert [get_key(field) for field in dataclasses.fields(Run)] == ["worlds", "name", "adam"]


def test_document_uses_public_keys():
    assert to_document(Run(8, "a")) == {"worlds": 8, "name": "a", "adam": {"rate": 0.5}}


@given(RUNS | CONTAINERS)
def test_json_round_trip_preserves_value_and_hides_attribute_names(instance):
    text = json.dumps(to_document(instance))
    assert '"learning_rate":' not in text
    assert from_document(type(instance), json.loads(text)) == instance
    assert from_public(type(instance), to_public(instance)) == instance


def test_missing_keys_take_defaults():
    assert from_document(Run, {"worlds": 8}) == Run(8)


@pytest.mark.parametrize(
    ("document", "message"),
    [({"num_envs": 8}, "missing required field `worlds`"), ({"worlds": 8, "adam": {"rate": "x"}}, r"\$\.adam\.rate")],
)
def test_validation_error_names_public_key(document, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        from_document(Run, document)


def test_nested_post_init_runs():
    with pytest.raises(CapError, match="rate is negative"):
        from_document(Run, {"worlds": 8, "adam": {"rate": -1}})


def test_public_type_is_cached():
    assert make_public_type(Run) is type(to_public(Run(8)))


def test_unsupported_container_raises():
    with pytest.raises(TypeError, match="Cannot map the public keys"):
        make_public_type(dataclasses.make_dataclass("Unsupported", [("optimizers", Set[Optimizer])]))


def test_settings_use_public_keys():
    assert [flag for flag, _, _ in walk_settings(Run(8))] == ["--worlds", "--name", "--adam.rate"]
    assert parse_settings(Optimizer, {"rate": "0.25"}, "parameter") == Optimizer(0.25)
    with pytest.raises(CapError, match="Unknown parameter 'learning_rate'"):
        parse_settings(Optimizer, {"learning_rate": 0.25}, "parameter")
