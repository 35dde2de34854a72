"""Per-tick metrics and discrete events of a replay."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cap_bag.recorder.snapshot_trigger import CONTROLLER_TIMEOUT_S, SnapshotTrigger
from cap_bag.replay.session import TimelineSample
from cap_bag.report.disk_buffer import DiskBuffer
from cap_core.camera.intrinsics import FAR_M, NEAR_M
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.messages import ControlRecord, FrameUse
from cap_core.robot.observation import COMMAND, CONTROL_PERIOD_S, GRAVITY, STEPS_PER_TICK
from cap_core.utils.rotation import compute_tilt_rad

MAX_EVENTS = 500
"""Fault events are listed up to twice this total, so that other events do not displace them."""
FAULT_EVENT_KIND = "trip"
"""The public `kind` of a fault event."""
LATENCY_LABELS = {
    "tick_time_max_ms": "control tick",
    "latent_delay_max_ms": "latent round trip",
    "step_time_max_ms": "world model",
    "link_period_max_ms": "command period",
}
"""The chart label of each plotted `/diagnostics` key."""


class Event(NamedTuple):
    """An entry of the report's event list. `kind` is public: `trip`, `state`, `diagnostics` or `replay`."""

    time_s: float
    kind: str
    description: str

    def to_document(self) -> dict[str, float | str]:
        """Return the event under its `--json` keys."""
        return {"time_s": self.time_s, "kind": self.kind, "text": self.description}


def compute_depth_rmse_m(depth_m: np.ndarray | None, clean_m: np.ndarray | None) -> float:
    """Return the RMSE of two equally shaped images over the valid pixels of `clean_m`, or NaN if there are none.

    Both images are first clipped to the network's input range.
    """
    if depth_m is None or clean_m is None or not clean_m.any():
        return math.nan
    return _compute_rms((depth_m.clip(NEAR_M, FAR_M) - clean_m.clip(NEAR_M, FAR_M))[clean_m > 0])


class Timeline:
    """Accumulates the metrics and events of a replay.

    Attributes:
        series: The metrics, with one row per tick. NaN means unknown.
        fault_event_count: The total, including fault events that did not fit into `events`.
    """

    def __init__(self, has_policy_output: bool, is_same_bundle: bool) -> None:
        self.series = DiskBuffer()
        self.events: list[Event] = []
        self.fault_event_count = 0
        self._has_policy_output, self._is_same_bundle = has_policy_output, is_same_bundle
        self._trigger, self._state_label = SnapshotTrigger(), ""
        self._last_statuses: dict[str, DiagnosticStatus] = {}
        self._latencies_ms = dict.fromkeys(LATENCY_LABELS, math.nan)
        self._is_blind = True
        self._last_control_s = 0.0
        self._last_fault_event = Event(0.0, "", "")

    def add_sample(self, sample: TimelineSample) -> None:
        """Add the metrics and events of one tick."""
        tick, result, clean = sample
        self._collect_events(sample)
        uncorrupted, first_record, last_record = clean or result, tick.records[0], tick.records[-1]
        frame = tick.frame if result.frame_use is FrameUse.FRAME else None
        row: dict[str, np.ndarray | float] = {
            "time_s": tick.time_s,
            "health": result.depth_health.health,
            "depth_status": result.depth_health.status,
            "frame_use": result.frame_use,
            "gate": result.gates[-1],
            "command": first_record.proprio[COMMAND],
            "tilt_deg": math.degrees(compute_tilt_rad(last_record.proprio[GRAVITY].tolist())),
            "frame_age_ms": round(1000 * (frame.log_time_s - frame.capture_time_s), 2) if frame else math.nan,
            "latent_overdue_ms": 1000 * CONTROL_PERIOD_S * sum(map(_is_latent_overdue, tick.records)),
            "used_recorded_latent": uncorrupted.used_recorded_latent,
            **self._latencies_ms,
        }
        if self._has_policy_output:
            actions = np.nan_to_num(uncorrupted.actions, nan=1e9)  # NaN is a mismatch if an action was recorded.
            row["recorded_action_error"] = np.abs(actions - uncorrupted.recorded_actions).max(axis=1)
            row["recorded_latent_error"] = (
                _compute_rms(uncorrupted.deter - last_record.deter) if self._is_same_bundle else math.nan
            )
        if clean:
            row["input_rmse_m"] = compute_depth_rmse_m(result.input_m, clean.input_m)
            row["denoised_rmse_m"] = compute_depth_rmse_m(result.denoised_m, clean.input_m)
            row["clean_denoised_rmse_m"] = compute_depth_rmse_m(clean.denoised_m, clean.input_m)
            row["reconstruction_difference_m"] = compute_depth_rmse_m(result.denoised_m, clean.denoised_m)
            row["latent_difference_rms"] = _compute_rms(result.deter - clean.deter)
            row["clean_latent_rms"] = _compute_rms(clean.deter)
            row["action_difference_rms"] = _compute_rms(result.actions - clean.actions)
        self.series.append_row(row)

    def on_bag_end(self, end_s: float) -> None:
        """Add a controller timeout if the bag continues after the last control record of a moving robot."""
        if self._trigger.is_moving and end_s - self._last_control_s > CONTROLLER_TIMEOUT_S:
            self._add_fault_event(self._last_control_s, "the controller timed out")

    def _collect_events(self, sample: TimelineSample) -> None:
        if self._has_policy_output:
            for record in sample.tick.records:
                self._on_control_record(record)
        for time_s, statuses in sample.tick.diagnostics:
            for status in statuses:
                self._on_diagnostic_status(time_s, status)
        blindness = sample.result.blindness
        if blindness and not self._is_blind:
            self._add_event(sample.tick.time_s, "replay", f"blind, so a walking robot would stand: {blindness.cause}")
        self._is_blind = blindness is not None

    def _on_control_record(self, record: ControlRecord) -> None:
        was_moving, state_label = self._trigger.is_moving, record.state.label
        if event_name := self._trigger.update(record):
            self._add_fault_event(record.stamp_s, event_name.replace("-", ": ", 1).replace("_", " "))
        elif state_label != self._state_label:
            self._add_event(record.stamp_s, "state", state_label)
        if was_moving and record.stamp_s - self._last_control_s > CONTROLLER_TIMEOUT_S:
            self._add_event(self._last_control_s, "state", f"no control records until {record.stamp_s:.1f} s")
        self._state_label, self._last_control_s = state_label, record.stamp_s

    def _on_diagnostic_status(self, time_s: float, status: DiagnosticStatus) -> None:
        previous = self._last_statuses.get(status.name)
        if status.level is not Level.OK and (previous is None or previous.message != status.message):
            self._add_event(time_s, "diagnostics", f"{status.name}: {status.message}")
        self._last_statuses[status.name] = status
        self._attach_fault_cause(time_s, status)
        for key in LATENCY_LABELS.keys() & status.values.keys():
            value = status.values[key]
            self._latencies_ms[key] = value if isinstance(value, float) and math.isfinite(value) else math.nan

    def _attach_fault_cause(self, time_s: float, status: DiagnosticStatus) -> None:
        """Add the cause to the last fault event. The diagnostics report it shortly after the control record."""
        event, age_s = self._last_fault_event, status.values.get("last_trip_age_s")
        if (
            event in self.events
            and isinstance(age_s, float)
            and abs(time_s - age_s - event.time_s) < CONTROLLER_TIMEOUT_S
        ):
            description = f"{event.description.partition(':')[0]}: {status.values.get('last_trip')}"
            self.events[self.events.index(event)] = event._replace(description=description)

    def _add_fault_event(self, time_s: float, description: str) -> None:
        self.fault_event_count += 1
        self._last_fault_event = Event(round(time_s, 2), FAULT_EVENT_KIND, description)
        self._add_event(*self._last_fault_event)

    def _add_event(self, time_s: float, kind: str, description: str) -> None:
        if len(self.events) < MAX_EVENTS * (2 if kind == FAULT_EVENT_KIND else 1):
            self.events.append(Event(round(time_s, 2), kind, description))


def _compute_rms(values: np.ndarray) -> float:
    return math.sqrt(np.vdot(values, values) / values.size)


def _is_latent_overdue(record: ControlRecord) -> bool:
    return 0 <= record.latent_tick < record.step // STEPS_PER_TICK
