"""`cap bench`."""

from __future__ import annotations

from dataclasses import dataclass

from cap_core.bundle.storage import Bundle, BundleConfig
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.settings import require_range, setting
from cap_evaluation.latency import measure_latency

_ROW_LABELS = {
    "policy_ms": "control step, from state to targets",
    "world_model_ms": "world-model step",
    "depth_ms": "depth preprocessing, 480×270",
    "lowcmd_period_ms": "command period",
}


@dataclass(frozen=True)
class BenchCommand(Command, BundleConfig):
    """Measure latency on this computer, against a mock robot on loopback. It cannot reach a real robot."""

    duration_s: float = setting(10.0, "Duration of the measurement, from 0.5 to 3600 s.", key="seconds")

    def run(self) -> CommandResult:
        """Measure the latencies, and format them as a table."""
        require_range("seconds", self.duration_s, 0.5, 3600)
        data = measure_latency(Bundle.load(self.bundle), self.provider, self.duration_s)
        lines = [f"{'ms':<42}{'p50':>8}{'p99':>8}{'max':>8}"]
        for key, label in _ROW_LABELS.items():
            lines.append(f"{label:<42}" + "".join(f"{value:8.3f}" for value in data[key].values()))
        priority = "with real-time priority" if data["link_real_time"] else "without real-time priority"
        lines.append(
            f"The motor link used {data['link_cpu_percent']:.1f}% of a core, {priority}. "
            f"The robot state arrived at {data['state_rate_hz']:.0f} Hz."
        )
        return CommandResult(data, "\n".join(lines))
