"""The registry from which the reward weights, their flags, the term order and the TensorBoard tags derive."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Callable, Dict

import warp as wp

_MAX_WEIGHT = 1e3


@dataclass(frozen=True)
class RewardTerm:
    """One registered reward term. `RewardRegistry.register` describes the fields."""

    name: str
    function: wp.Function
    default_weight: float
    description: str
    is_ramped: bool
    is_added_after_clip: bool

    @property
    def weight_bounds(self) -> tuple[float, float]:
        """The permitted weights, which have the sign of the default. A default of 0 permits either sign."""
        return (-_MAX_WEIGHT if self.default_weight <= 0 else 0.0, _MAX_WEIGHT if self.default_weight >= 0 else 0.0)


class RewardRegistry(Dict[str, RewardTerm]):
    """Reward terms by name, in the order of registration, which is also the order of summation."""

    def register(
        self, name: str, weight: float, *, is_ramped: bool = True, is_added_after_clip: bool = False
    ) -> Callable[[wp.Function], wp.Function]:
        """Return a decorator that registers a `@wp.func` from `RewardInputs` to float.

        The first paragraph of the function's docstring becomes the help text of the term's flag.

        Args:
            name: The public name, in the flag `--task.rewards.NAME`, the tag `reward/NAME` and stored settings.
            weight: The default weight, per second. It is negative for a penalty.
            is_ramped: Whether the schedule ramps a negative weight up from a fraction of its value.
            is_added_after_clip: Whether the term is added after the sum of the other terms is clipped at zero.
        """

        def decorate(function: wp.Function) -> wp.Function:
            if not isinstance(function, wp.Function):
                raise TypeError(f"Reward term '{name}' is not a Warp function. Put @wp.func below the registration.")
            if name in self:
                raise ValueError(f"Reward term '{name}' is already registered. Choose another name.")
            summary = (inspect.getdoc(function.func) or name).partition("\n\n")[0].replace("\n", " ")
            self[name] = RewardTerm(name, function, float(weight), summary, is_ramped, is_added_after_clip)
            return function

        return decorate
