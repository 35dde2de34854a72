"""Settings dataclasses that have one weight for each entry of a registry."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Callable, ClassVar, Mapping, TypeVar

from cap_core.utils.settings import require_known

Table = TypeVar("Table", bound="WeightTable")


class WeightTable:
    """Base class of the dataclasses that `add_weight_fields` generates. Field names are the public keys."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

        def __init__(self, **weights: float) -> None: ...

        def __getattr__(self, name: str) -> Any: ...

    @classmethod
    def from_dict(cls: type[Table], weights: Mapping[str, float]) -> Table:
        """Return a table with `weights`, and 0 for every other entry, including any that is registered later."""
        names = list(cls().to_dict())
        require_known("weight", weights, names)
        return cls(**{name: weights.get(name, 0.0) for name in names})

    def to_dict(self) -> dict[str, float]:
        """Return the weights by name, in registry order."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def add_weight_fields(settings: Mapping[str, float]) -> Callable[[type[Table]], type[Table]]:
    """Return a class decorator that makes a frozen dataclass with one float field for each `setting` in `settings`."""

    def decorate(cls: type[Table]) -> type[Table]:
        cls.__annotations__ = dict.fromkeys(settings, float)
        for name, field in settings.items():
            setattr(cls, name, field)
        return dataclasses.dataclass(frozen=True)(cls)

    return decorate
