"""The result of a guard, and the responses that it can request."""

from __future__ import annotations

import enum
from typing import Iterable, NamedTuple

from cap_core.messages import SafetyCondition


class Response(enum.IntEnum):
    """What the robot does about a fault, in order of increasing severity."""

    WARN = 1
    """Log the fault and continue."""
    STAND = 2
    """Balance with a zero velocity command until the fault clears and the operator presses A."""
    DAMP = 3
    """Disarm and damp. The robot collapses, so this is only for faults under which the policy cannot balance."""


class Diagnostic(NamedTuple):
    """A fault that is currently active."""

    condition: SafetyCondition
    response: Response
    cause: str
    """A clause in lower case, without a period: "the battery is at 7%"."""
    remedy: str
    """A full sentence that tells the operator what to do."""

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}"


def get_max_severity(diagnostics: Iterable[Diagnostic], min_response: Response) -> Diagnostic | None:
    """Return the first diagnostic with the most severe response, or None if none reaches `min_response`."""
    candidates = (diagnostic for diagnostic in diagnostics if diagnostic.response >= min_response)
    return max(candidates, key=lambda diagnostic: diagnostic.response, default=None)
