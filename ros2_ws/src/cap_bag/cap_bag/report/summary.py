"""The summary of a replay, for `--json`, the terminal and the top of the HTML report."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from cap_bag.replay.session import ReplaySession
from cap_bag.report.timeline import FAULT_EVENT_KIND, Timeline
from cap_core.messages import DepthStatus, FrameUse
from cap_core.robot.observation import TICK_PERIOD_S

ACTION_TOLERANCE = 1e-4
"""A replay reproduces the recording if no action differs by more than this."""
MAX_LISTED_FAULT_EVENTS = 5

_CLEAN_COMPARISON_SERIES = {
    "input_rmse_m": "input_rmse_m",
    "denoised_rmse_m": "denoised_rmse_m",
    "clean_denoised_rmse_m": "clean_denoised_rmse_m",
    "reconstruction_shift_m": "reconstruction_difference_m",
    "latent_shift": "latent_difference_rms",
    "latent_size": "clean_latent_rms",
    "action_shift": "action_difference_rms",
}
"""The timeline series behind each public key of `against_clean`."""
_CLEAN_COMPARISON_ROWS = {
    "denoising_gain": (
        "denoising",
        "gain {denoising_gain:.1f}×; RMSE against the clean image: input {input_rmse_m:.3f} m, "
        "denoised {denoised_rmse_m:.3f} m, denoised without corruption {clean_denoised_rmse_m:.3f} m",
    ),
    "reconstruction_shift_m": ("denoised", "RMS difference from the clean run: {reconstruction_shift_m:.3f} m"),
    "latent_shift": ("latent", "RMS difference from the clean run: {latent_shift:.3f} (latent RMS: {latent_size:.3f})"),
    "action_shift": (
        "actions",
        "RMS difference from the clean run: {action_shift:.3f} ({target_shift_rad:.3f} rad in joint targets)",
    ),
}
"""The (heading, template) of each row. A row is omitted if the value under its key is NaN."""


class Summary(NamedTuple):
    """The same results as a `--json` document and as (heading, text) rows."""

    data: dict[str, Any]
    rows: list[tuple[str, str]]


def summarize_replay(session: ReplaySession, timeline: Timeline) -> Summary:
    """Summarize a replay after its last tick."""
    bag, source, series = session.bag, session.source, timeline.series
    intrinsics, image_topic = source.stream.intrinsics, source.stream.image_topic
    status_values = series.read_array("depth_status").astype(int).tolist()
    status_counts = Counter(DepthStatus(value).name.lower() for value in status_values)
    data: dict[str, Any] = {
        "bag": str(bag.path),
        "duration_s": source.clock.duration_s,
        "ticks": series.row_count,
        "depth_topic": image_topic.name,
        "frames": bag.message_counts[image_topic],
        "body": source.state_source,
        "bundle": session.bundle.identity,
        "recorded_bundle": session.recorded_identity or None,
        "corruption": "; then ".join(filter(None, (bag.label.corruption, str(session.corruption or "")))) or None,
        "ticks_without_frame": int((series.read_array("frame_use") != FrameUse.FRAME).sum()),
        "sight": dict(status_counts),
        "mean_health": float(series.read_array("health").mean()),
        "trips": timeline.fault_event_count,
        "events": [event.to_document() for event in sorted(timeline.events)],
        "warnings": _collect_warnings(session, timeline),
    }
    percentages = ", ".join(f"{name} {count / series.row_count:.0%}" for name, count in status_counts.most_common())
    rows = [
        ("bag", f"{bag.path}: {source.clock.duration_s:.1f} s, {series.row_count} ticks"),
        ("depth", f"{image_topic.name}: {data['frames']} images of {intrinsics.width}×{intrinsics.height}"),
        ("robot", _describe_state_source(session)),
        ("bundle", _describe_bundle(session)),
        *([("corruption", data["corruption"])] if data["corruption"] else []),
        ("sight", f"{percentages}; mean health {data['mean_health']:.2f}"),
    ]
    for comparison in (_compare_with_recording(session, timeline), _compare_with_clean_run(session, timeline)):
        data.update(comparison.data)
        rows += comparison.rows
    if session.conditions.has_policy_output:
        rows.append(("trips", _describe_fault_events(timeline)))
    return Summary(data, rows + [("warning", warning) for warning in data["warnings"]])


def _describe_state_source(session: ReplaySession) -> str:
    source = session.source
    if source.state_topic is None:
        return "a standing robot is assumed, because the bag contains no G1 state"
    if source.state_source == "lowstate":
        return f"from {source.state_topic.name}; joint targets are inferred from the torques, commands from the sticks"
    return "as recorded"


def _describe_bundle(session: ReplaySession) -> str:
    replayed, recorded = session.bundle.identity[:12], session.recorded_identity[:12]
    if not recorded:
        return replayed
    return f"{replayed}, as recorded" if replayed.startswith(recorded) else f"{replayed}, but recorded with {recorded}"


def _describe_fault_events(timeline: Timeline) -> str:
    fault_events = [event for event in timeline.events if event.kind == FAULT_EVENT_KIND]
    texts = [f"{event.description} at {event.time_s:.1f} s" for event in fault_events[:MAX_LISTED_FAULT_EVENTS]]
    total = f"; {timeline.fault_event_count} in total" if timeline.fault_event_count > MAX_LISTED_FAULT_EVENTS else ""
    return "; ".join(texts) + total or "none"


def _compare_with_recording(session: ReplaySession, timeline: Timeline) -> Summary:
    has_policy_output = session.conditions.has_policy_output
    errors = timeline.series.read_array("recorded_action_error") if has_policy_output else np.zeros(0)
    errors = errors[~np.isnan(errors)]
    if not errors.size:
        rows = [("policy", "never ran")] if has_policy_output else []
        return Summary({"compared_steps": 0, "max_action_error": None, "reproduced": None}, rows)
    max_error = float(errors.max())
    is_reproduced = max_error <= ACTION_TOLERANCE
    steps = f"{errors.size} steps of the clean run" if session.corruption else f"{errors.size} steps"
    verb = "reproduce" if is_reproduced else "differ from"
    return Summary(
        {"compared_steps": errors.size, "max_action_error": max_error, "reproduced": is_reproduced},
        [("policy", f"{steps} {verb} the recorded actions (maximum error: {max_error:.2g})")],
    )


def _compare_with_clean_run(session: ReplaySession, timeline: Timeline) -> Summary:
    if not session.corruption:
        return Summary({"against_clean": None}, [])
    rms = {key: _compute_nan_rms(timeline.series.read_array(name)) for key, name in _CLEAN_COMPARISON_SERIES.items()}
    rms["denoising_gain"] = rms["input_rmse_m"] / rms["denoised_rmse_m"] if rms["denoised_rmse_m"] else math.nan
    rms["target_shift_rad"] = session.bundle.manifest.control.action_scale * rms["action_shift"]
    rows = [
        (heading, template.format(**rms))
        for key, (heading, template) in _CLEAN_COMPARISON_ROWS.items()
        if not math.isnan(rms[key])
    ]
    return Summary({"against_clean": {key: None if math.isnan(value) else value for key, value in rms.items()}}, rows)


def _compute_nan_rms(values: np.ndarray) -> float:
    """Return the RMS of the `values` that are not NaN, or NaN if there are none."""
    known_values = values[~np.isnan(values)].astype(float)
    return math.sqrt(np.mean(known_values**2)) if known_values.size else math.nan


def _collect_warnings(session: ReplaySession, timeline: Timeline) -> list[str]:
    warnings = [*session.bag.warnings, *session.source.get_warnings()]
    if coverage_warning := session.runner.world_model.describe_coverage():
        warnings.append(coverage_warning)
    if tick_count := int(timeline.series.read_array("used_recorded_latent").sum()):
        warnings.append(f"The bag lacks a message for {tick_count} ticks, so the recorded latent was used for them.")
    image_count = session.bag.message_counts[session.source.stream.image_topic]
    rate_hz = image_count / (timeline.series.row_count * TICK_PERIOD_S)
    if rate_hz < 0.9 / TICK_PERIOD_S:
        warnings.append(f"The depth rate is only {rate_hz:.1f} Hz, so some ticks have no image, as on a robot.")
    return warnings
