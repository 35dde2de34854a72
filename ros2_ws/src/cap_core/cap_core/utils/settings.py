"""Typed settings from parameter files, launch arguments and ROS parameters."""

from __future__ import annotations

import dataclasses
import difflib
import sys
from typing import Any, Iterable, Iterator, Literal, Mapping, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from cap_core.errors import CapError
from cap_core.utils.public_keys import from_public, get_key, make_public_type

T = TypeVar("T")


def setting(default: T, description: str, bounds: tuple[float, float] | None = None, key: str = "") -> T:
    """Declare a dataclass field whose description appears in `--help`, `--show-args` and `ros2 param describe`.

    `bounds` is the inclusive range that `check_settings` requires of a number, or of each number in a tuple. `key` is
    the public spelling of the flag, parameter or stored key, with underscores, if it differs from the attribute's name.
    """
    return dataclasses.field(default=default, metadata={"help": description, "bounds": bounds, "key": key})


def walk_settings(config: Any, prefix: str = "--") -> Iterator[tuple[str, Any, dataclasses.Field]]:
    """Yield (command-line flag, value, field) for each leaf of nested config dataclasses."""
    for field in dataclasses.fields(config):
        flag, value = prefix + get_key(field).replace("_", "-"), getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            yield from walk_settings(value, f"{flag}.")
        else:
            yield flag, value, field


def check_settings(config: Any) -> None:
    """Raise `CapError` if a value is outside its `bounds`, or if a bounded (low, high) pair is in descending order."""
    for flag, value, field in walk_settings(config):
        if value is not None and field.metadata.get("bounds"):
            numbers = value if isinstance(value, tuple) else (value,)
            for number in numbers:
                require_range(flag, number, *field.metadata["bounds"])
            if len(numbers) == 2 and numbers[0] > numbers[1]:
                raise CapError(f"{flag} is {numbers[0]} {numbers[1]}; give the lowest value first.")


def require_range(name: str, value: float, low: float, high: float) -> None:
    """Raise `CapError` if `value` is outside [low, high] or is NaN."""
    if not low <= value <= high:
        raise CapError(f"{name} is {value}; set it between {low} and {high}.")


def require_python_310(purpose: str) -> None:
    """Raise `CapError` before Python 3.10, where the available libraries are too old for `purpose`."""
    if sys.version_info < (3, 10):
        raise CapError(f"{purpose} needs Python 3.10 or later. Run it in an environment with a newer Python.")


def require_known(kind: str, names: Iterable[object], known: Iterable[str]) -> None:
    """Raise `CapError` for the first of `names` that is not in `known`, and suggest the closest match."""
    known = list(known)
    for name in names:
        if name not in known:
            matches = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean '{matches[0]}'? " if matches else ""
            raise CapError(f"Unknown {kind} '{name}'. {hint}Choose from: {', '.join(known)}.")


def parse_settings(config_type: type[T], values: Mapping[str, Any], kind: str) -> T:
    """Build a config dataclass from loosely typed values. `kind` names them in errors, as in "camera parameter"."""
    public_type = make_public_type(config_type)
    hints = get_type_hints(public_type)
    require_known(kind, values, hints)
    parsed = {}
    for name, value in values.items():
        if get_origin(hints[name]) is Literal:
            require_known(name, [value], get_args(hints[name]))
        try:
            parsed[name] = msgspec.convert(value, hints[name], strict=False)
        except msgspec.ValidationError as error:
            remedy = "Put it in quotes" if hints[name] is str else "Correct it"
            raise CapError(f"The {kind} '{name}' is {value!r}: {error}. {remedy}.") from None
    return from_public(config_type, public_type(**parsed))
