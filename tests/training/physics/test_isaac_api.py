"""Checks that the backend uses only the test double's API, and that this matches `isaacgym-stubs`, types included."""

import ast
import importlib.metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SOURCES = [ast.parse(path.read_text()) for path in (ROOT / "training/cap_training/physics/isaac_gym").glob("*.py")]


def get_public_members(scope):
    """Return the public classes, functions and variables of a module or a class, by name."""
    members = {}
    for node in scope.body:
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
            members[node.name] = node
        elif isinstance(node, (ast.AnnAssign, ast.Assign)):
            members[(node.target if isinstance(node, ast.AnnAssign) else node.targets[0]).id] = node
    return {name: node for name, node in members.items() if name == "__init__" or not name.startswith("_")}


def find_used_attributes(*owners):
    """Return the attributes that the backend accesses on variables or attributes named in `owners`."""
    nodes = [node for source in SOURCES for node in ast.walk(source) if isinstance(node, ast.Attribute)]
    return {node.attr for node in nodes if getattr(node.value, "id", getattr(node.value, "attr", None)) in owners}


DOUBLE = get_public_members(ast.parse((ROOT / "tests/isaac_double/isaacgym/gymapi.py").read_text()))


@pytest.fixture(scope="module")
def stubs():
    path = importlib.metadata.distribution("isaacgym-stubs").locate_file("isaacgym-stubs/gymapi.pyi")
    return get_public_members(ast.parse(path.read_text().replace("def lambda(", "def lambda_(")))


def is_same_annotation(double, stub):
    return stub is None if double is None else ast.dump(double) == ast.dump(stub)


def assert_matches(name, double, stub):
    if isinstance(double, ast.AnnAssign):
        assert is_same_annotation(double.annotation, stub.annotation), name
    elif isinstance(double, ast.FunctionDef) and not stub.args.vararg:
        double_args, stub_args = double.args.args, stub.args.args
        assert len(stub_args) - len(stub.args.defaults) <= len(double_args) <= len(stub_args), name
        assert [arg.arg for arg in double_args] == [arg.arg for arg in stub_args[: len(double_args)]], name
        assert all(is_same_annotation(a.annotation, b.annotation) for a, b in zip(double_args, stub_args)), name
        assert is_same_annotation(double.returns, stub.returns), name


def test_double_matches_stubs(stubs):
    for name, double in DOUBLE.items():
        assert_matches(name, double, stubs[name])
        for member, node in get_public_members(double).items() if isinstance(double, ast.ClassDef) else ():
            if member != "__init__" or name not in ("Env", "Tensor"):  # Only the double constructs these.
                assert_matches(f"{name}.{member}", node, get_public_members(stubs[name])[member])


def test_backend_uses_exactly_the_doubled_api():
    assert find_used_attributes("gymapi") <= set(DOUBLE)
    assert find_used_attributes("gymtorch") == {"wrap_tensor", "unwrap_tensor"}
    assert find_used_attributes("gym", "_gym") == set(get_public_members(DOUBLE["Gym"])) - {"__init__"}
