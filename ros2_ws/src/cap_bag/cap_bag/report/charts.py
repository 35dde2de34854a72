"""The report's time-series charts, as SVG paths in a view box of `WIDTH` × `HEIGHT`."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cap_bag.replay.session import ReplaySession
from cap_bag.report.disk_buffer import DiskBuffer
from cap_bag.report.images import EXPERT_COLORS
from cap_bag.report.timeline import LATENCY_LABELS

WIDTH, HEIGHT = 1000, 100
_LINE_COLORS = [f"rgb{color}" for color in (*EXPERT_COLORS, (225, 87, 89), (118, 183, 178))]


class Line(NamedTuple):
    """One curve of a chart."""

    name: str
    color: str
    svg_path: str


class Chart(NamedTuple):
    """Curves over time, with a shared y axis."""

    title: str
    y_min: float
    y_max: float
    lines: list[Line]


class TimeAxis:
    """The x axis, which spans the [tick_count] tick times `times_s`."""

    def __init__(self, times_s: np.ndarray) -> None:
        self.start_s = float(times_s.min())
        self.duration_s = max(float(times_s.max()) - self.start_s, 0.1)

    def time_to_x(self, time_s: np.ndarray | float) -> np.ndarray:
        """Convert times of any shape to x coordinates in [0, `WIDTH`]."""
        return np.clip((time_s - self.start_s) / self.duration_s * WIDTH, 0, WIDTH)

    def compute_label_times_s(self) -> list[float]:
        """Return round times for the axis labels, which divide the axis into at most 12 intervals."""
        decade = 10.0 ** math.floor(math.log10(self.duration_s / 12))
        step_s = next(decade * factor for factor in (1, 2, 5, 10) if self.duration_s / (decade * factor) <= 12)
        first, last = math.ceil(self.start_s / step_s), math.floor((self.start_s + self.duration_s) / step_s)
        return [round(index * step_s, 3) for index in range(first, last + 1)]


def build_charts(session: ReplaySession, series: DiskBuffer, axis: TimeAxis) -> list[Chart]:
    """Return the charts that `series` has data for. Ticks that share an x coordinate show their worst value."""
    read_array = series.read_array
    columns = axis.time_to_x(read_array("time_s")).round().astype(int)
    charts = []

    def add_chart(
        title: str, curves: dict[str, np.ndarray], reduction: np.ufunc = np.fmax, y_max: float | None = None
    ) -> None:
        binned = {
            name: _bin_values(values, columns, reduction)
            for name, values in curves.items()
            if np.isfinite(values).any()
        }
        if binned:
            finite = np.concatenate([values[np.isfinite(values)] for values in binned.values()])
            y_min, y_max = -_round_up(-finite.min()), y_max or _round_up(finite.max()) or 1.0
            lines = [
                Line(name, color, _build_svg_path(columns, values, y_min, y_max))
                for (name, values), color in zip(binned.items(), _LINE_COLORS)
            ]
            charts.append(Chart(title, y_min + 0.0, y_max, lines))  # Adding 0.0 turns -0.0 into 0.0.

    add_chart("Perception health", {"health": read_array("health")}, np.fmin, y_max=1.0)
    if session.corruption:
        add_chart(
            "Depth RMSE against the clean image (m)",
            {
                "corrupted input": read_array("input_rmse_m"),
                "denoised": read_array("denoised_rmse_m"),
                "denoised without corruption": read_array("clean_denoised_rmse_m"),
            },
        )
        add_chart(
            "Reconstruction RMSE against the clean run (m)", {"difference": read_array("reconstruction_difference_m")}
        )
        add_chart(
            "Latent RMS difference from the clean run",
            {"difference": read_array("latent_difference_rms"), "clean latent RMS": read_array("clean_latent_rms")},
        )
        add_chart("Action RMS difference from the clean run", {"difference": read_array("action_difference_rms")})
    elif session.conditions.has_policy_output:
        add_chart(
            "Difference from the recording",
            {
                "action (max)": np.fmax.reduce(read_array("recorded_action_error"), axis=1),
                "latent (RMS)": read_array("recorded_latent_error"),
            },
        )
    expert_weights = {f"expert {number}": weights for number, weights in enumerate(read_array("gate").T, 1)}
    add_chart("Expert weights", expert_weights, y_max=1.0)
    add_chart("Maximum latencies (ms)", {label: read_array(key) for key, label in LATENCY_LABELS.items()})
    add_chart(
        "Age on arrival (ms)",
        {"depth image": read_array("frame_age_ms"), "latent overdue": read_array("latent_overdue_ms")},
    )
    if session.source.state_source != "standing":
        add_chart("Velocity command (m/s, rad/s)", dict(zip(("forward", "left", "yaw rate"), read_array("command").T)))
        add_chart("Pelvis tilt (degrees)", {"tilt": read_array("tilt_deg")})
    return charts


def _bin_values(values: np.ndarray, columns: np.ndarray, reduction: np.ufunc) -> np.ndarray:
    """Reduce [tick_count] `values` by their x coordinates `columns` to [WIDTH + 1]. Empty bins are NaN."""
    binned = np.full(WIDTH + 1, np.nan)
    reduction.at(binned, columns, values)
    return binned


def _round_up(value: float) -> float:
    """Round up to one significant digit. Values that are not positive give 0."""
    if value <= 0:
        return 0.0
    decade = 10.0 ** math.floor(math.log10(value))
    return float(f"{math.ceil(value / decade - 1e-6) * decade:.1g}")


def _build_svg_path(columns: np.ndarray, binned: np.ndarray, y_min: float, y_max: float) -> str:
    """Return the path through the [WIDTH + 1] `binned` values at `columns`, with a gap at each NaN."""
    commands, is_drawing = [], False
    for x in np.unique(columns).tolist():
        y = HEIGHT * (y_max - binned[x]) / (y_max - y_min)
        if math.isfinite(y):
            commands.append(f"L{x} {y:.1f}" if is_drawing else f"M{x} {y:.1f}h0")
        is_drawing = math.isfinite(y)
    return "".join(commands)
