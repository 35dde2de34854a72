"""Construction and introspection of Warp structs by field name."""

from __future__ import annotations

from typing import Any

import warp as wp


def make_struct(struct_type: Any, **values: Any) -> Any:
    """Return an instance of `struct_type` whose fields are set to `values`."""
    struct = struct_type()
    for name, value in values.items():
        setattr(struct, name, value)
    return struct


def get_field_types(struct_type: Any) -> dict[str, Any]:
    """Return the Warp type of each field of `struct_type`, by name."""
    return {name: variable.type for name, variable in struct_type.vars.items()}


def get_arrays(struct: Any, struct_type: Any) -> dict[str, wp.array]:
    """Return the fields of `struct`, which holds only arrays, by name."""
    return {name: getattr(struct, name) for name in get_field_types(struct_type)}
