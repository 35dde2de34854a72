"""The status that each component reports on `/diagnostics` and in `cap doctor`."""

from __future__ import annotations

import enum
import statistics
from typing import Mapping, NamedTuple

STATUS_PERIOD_S = 0.5


class Level(enum.IntEnum):
    """The levels of `diagnostic_msgs`. `STALE` means that the status could not be determined."""

    OK = 0
    WARN = 1
    ERROR = 2
    STALE = 3


class DiagnosticStatus(NamedTuple):
    """One component's status. Unless `level` is OK, `message` names the remedy. Numeric keys end in their unit."""

    name: str
    level: Level
    message: str
    values: Mapping[str, float | str] = {}


class RateMeter:
    """Measures the rate and the durations of events between calls of `collect_metrics`.

    The metric keys are `{name}_rate_hz`, `{name}_{duration_name}_p50_ms` and `{name}_{duration_name}_max_ms`.
    """

    def __init__(self, name: str, duration_name: str, now_s: float) -> None:
        self._name, self._duration_name, self._window_start_s = name, duration_name, now_s
        self._durations_s: list[float] = []

    def record(self, duration_s: float) -> None:
        """Record one event and its duration."""
        self._durations_s.append(duration_s)

    def collect_metrics(self, now_s: float) -> dict[str, float]:
        """Return the rate, plus the median and maximum duration if there was an event, and start a new window."""
        durations_s, self._durations_s = self._durations_s, []
        window_s, self._window_start_s = now_s - self._window_start_s, now_s
        values = {f"{self._name}_rate_hz": len(durations_s) / window_s}
        if durations_s:
            values[f"{self._name}_{self._duration_name}_p50_ms"] = 1000 * statistics.median(durations_s)
            values[f"{self._name}_{self._duration_name}_max_ms"] = 1000 * max(durations_s)
        return values
