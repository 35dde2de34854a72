"""Groups a bag's events into world model ticks, so that only one frame per tick has to be decoded."""

from __future__ import annotations

from collections import deque
from typing import Iterable, Iterator, NamedTuple

import numpy as np

from cap_bag.replay.source import BagEvent, RecordedDiagnostics, RecordedFrame
from cap_core.messages import ControlRecord, FrameUse, Latent
from cap_core.robot.observation import STEPS_PER_TICK, TICK_PERIOD_S

MAX_LOG_DELAY_S = 0.6
"""A tick's frame and latent may be logged up to this long after its first step."""
MAX_BUFFERED_LATENTS = 16


class Tick(NamedTuple):
    """Five consecutive control steps, and the image that is nearest in time to the first."""

    records: list[ControlRecord]
    frame: RecordedFrame | None
    frame_use: FrameUse | None
    """The live world model's frame use, or None if the bag lacks the latent of this tick."""
    has_exact_frame: bool
    """Whether the live world model's input is known: either `frame` or a blank image."""
    diagnostics: list[RecordedDiagnostics]
    pixels: np.ndarray | None = None
    """[height, width] uint16 millimeters or float32 meters, set by `load_pixels`."""

    @property
    def time_s(self) -> float:
        """The time of the first step, from the start of the bag."""
        return self.records[0].stamp_s

    def load_pixels(self) -> Tick:
        """Return a copy with `pixels` decoded. They stay None if the frame is missing or damaged."""
        pixels = self.frame.load_pixels() if self.frame else None
        has_exact_frame = self.has_exact_frame and (pixels is not None or self.frame is None)
        return self._replace(pixels=pixels, has_exact_frame=has_exact_frame)


def group_ticks(events: Iterable[BagEvent]) -> Iterator[Tick]:
    """Yield the ticks that have all their steps. Diagnostics after the last tick are attached to it."""
    current_records: list[ControlRecord] = []
    pending_ticks: deque[list[ControlRecord]] = deque()
    frames: deque[RecordedFrame] = deque()
    latents: deque[Latent] = deque(maxlen=MAX_BUFFERED_LATENTS)
    diagnostics: deque[RecordedDiagnostics] = deque(maxlen=1000)
    delayed_tick: Tick | None = None

    def flush_ticks(now_s: float) -> Iterator[Tick]:
        nonlocal delayed_tick
        while pending_ticks and abs(now_s - pending_ticks[0][0].stamp_s) > MAX_LOG_DELAY_S:
            records, tick_diagnostics = pending_ticks.popleft(), []
            while diagnostics and diagnostics[0].time_s <= records[-1].stamp_s:
                tick_diagnostics.append(diagnostics.popleft())
            if delayed_tick:
                yield delayed_tick
            delayed_tick = _build_tick(records, frames, latents, tick_diagnostics)

    for event in events:
        if isinstance(event, ControlRecord):
            is_consecutive = current_records and event.step == current_records[-1].step + 1
            current_records = [*current_records, event] if is_consecutive else [event]
            if event.step % STEPS_PER_TICK == STEPS_PER_TICK - 1:
                if len(current_records) == STEPS_PER_TICK:
                    pending_ticks.append(current_records)
                current_records = []
                yield from flush_ticks(event.stamp_s)
        elif isinstance(event, RecordedFrame):
            yield from flush_ticks(event.capture_time_s)
            frames.append(event)
            while abs(event.capture_time_s - frames[0].capture_time_s) > 2 * MAX_LOG_DELAY_S:
                frames.popleft()
        elif isinstance(event, Latent):
            latents.append(event)
        else:
            diagnostics.append(event)
    yield from flush_ticks(np.inf)
    if delayed_tick:
        yield delayed_tick._replace(diagnostics=[*delayed_tick.diagnostics, *diagnostics])


def _build_tick(
    records: list[ControlRecord],
    frames: deque[RecordedFrame],
    latents: deque[Latent],
    diagnostics: list[RecordedDiagnostics],
) -> Tick:
    """Build a tick with the frame that its recorded latent names, or else the nearest one within half a tick."""
    time_s, latent_tick = records[0].stamp_s, records[0].step // STEPS_PER_TICK + 1
    latent = next((candidate for candidate in reversed(latents) if candidate.tick == latent_tick), None)
    id_matches = [frame for frame in frames if latent and frame.image_id == latent.image_id]
    candidates = id_matches or [frame for frame in frames if abs(frame.capture_time_s - time_s) <= TICK_PERIOD_S / 2]
    frame = min(candidates, key=lambda frame: abs(frame.capture_time_s - time_s), default=None)
    if latent is None:
        return Tick(records, frame, None, False, diagnostics)
    is_identified = frame is not None and bool(id_matches or not latent.image_id)
    return Tick(records, frame, latent.frame_use, latent.frame_use is not FrameUse.FRAME or is_identified, diagnostics)
