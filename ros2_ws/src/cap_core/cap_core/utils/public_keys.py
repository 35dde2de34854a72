"""Maps dataclass attributes to their public keys: flags, parameters and keys in stored files.

A public key never changes. An attribute may be renamed if its field declares the key, with `public_field` or `setting`.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, TypeVar, Union

import msgspec
from typing_extensions import Annotated, get_args, get_origin, get_type_hints

T = TypeVar("T")

_SOURCE_TYPE_ATTRIBUTE = "__source_type__"
"""The class attribute of a public type that refers to the dataclass from which it was made."""
_public_types: dict[type, type] = {}


def public_field(key: str, **field_options: Any) -> Any:
    """Declare a dataclass field that is stored under `key`. `field_options` go to `dataclasses.field`."""
    return dataclasses.field(metadata={"key": key}, **field_options)


def get_key(field: dataclasses.Field) -> str:
    """Return the public key of `field`: the declared one, or else its name."""
    return field.metadata.get("key") or field.name


def make_public_type(cls: type) -> Any:
    """Return a dataclass with the fields of `cls` under their public keys, for msgspec and tyro to fill.

    Nested dataclasses are converted too, also inside `Annotated`, unions, tuples, lists and dicts. The result is
    cached, has no methods and validates nothing.
    """
    if cls not in _public_types:
        hints = get_type_hints(cls, include_extras=True)
        fields = [
            (get_key(field), _make_public_hint(hints[field.name]), _make_public_field(field))
            for field in dataclasses.fields(cls)
        ]
        namespace = {"__doc__": cls.__doc__, _SOURCE_TYPE_ATTRIBUTE: cls}
        _public_types[cls] = dataclasses.make_dataclass(
            cls.__name__, fields, namespace=namespace, frozen=True, eq=False
        )
    return _public_types[cls]


def to_public(instance: Any) -> Any:
    """Convert a dataclass instance, or each one in a tuple, list or dict, to its `make_public_type`.

    Any other value is returned unchanged.
    """
    if isinstance(instance, type) or not dataclasses.is_dataclass(instance):
        return _map_items(to_public, instance)
    values = (to_public(getattr(instance, field.name)) for field in dataclasses.fields(instance))
    return make_public_type(type(instance))(*values)


def from_public(cls: type[T], public: Any) -> T:
    """Convert an instance of `make_public_type(cls)` to `cls`, which runs its `__post_init__`."""
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    return cls(**{field.name: _from_public_value(getattr(public, get_key(field))) for field in fields})


def to_document(instance: Any) -> dict[str, Any]:
    """Return a dataclass instance as JSON-compatible values under its public keys."""
    return msgspec.to_builtins(to_public(instance))


def from_document(cls: type[T], document: Any) -> T:
    """Build `cls` from values under its public keys. Raises `msgspec.ValidationError`, which names the key."""
    return from_public(cls, msgspec.convert(document, make_public_type(cls)))


def _make_public_hint(hint: Any) -> Any:
    """Replace each dataclass in a type hint with its public type."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is None:
        return make_public_type(hint) if isinstance(hint, type) and dataclasses.is_dataclass(hint) else hint
    public_arguments = tuple(map(_make_public_hint, arguments))
    if public_arguments == arguments:
        return hint
    if origin is Annotated:
        return Annotated[public_arguments]
    if origin in (tuple, list, dict):
        # `typing.List[X]` has `copy_with`. The builtin `list[X]` does not, and only exists from Python 3.9.
        return hint.copy_with(public_arguments) if hasattr(hint, "copy_with") else origin[public_arguments]
    if origin is Union or origin.__name__ == "UnionType":
        return Union[public_arguments]
    raise TypeError(f"Cannot map the public keys of a dataclass inside {hint}. Use a tuple, list, dict or union.")


def _make_public_field(field: dataclasses.Field) -> Any:
    """Copy `field`, with its default converted by `to_public`."""
    factory = field.default_factory
    if factory is not dataclasses.MISSING:
        return dataclasses.field(default_factory=lambda: to_public(factory()), metadata=field.metadata)
    return dataclasses.field(default=to_public(field.default), metadata=field.metadata)


def _from_public_value(value: Any) -> Any:
    source_type = getattr(type(value), _SOURCE_TYPE_ATTRIBUTE, None)
    return _map_items(_from_public_value, value) if source_type is None else from_public(source_type, value)


def _map_items(convert: Callable[[Any], Any], value: Any) -> Any:
    """Apply `convert` to the items of a plain tuple, list or dict. Any other value is returned unchanged."""
    if type(value) in (tuple, list):
        return type(value)(map(convert, value))
    if type(value) is dict:
        return {key: convert(item) for key, item in value.items()}
    return value
