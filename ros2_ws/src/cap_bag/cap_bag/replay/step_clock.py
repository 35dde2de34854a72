"""Generates the controller's 50 Hz steps for a bag without control records."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import Iterator

from cap_bag.replay.proprioception import RecordSynthesizer
from cap_core.messages import ControlRecord
from cap_core.robot.observation import CONTROL_PERIOD_S, STEPS_PER_TICK, TICK_PERIOD_S

MAX_GAP_S = 10.0
"""The replay skips longer gaps between messages, such as a step of the recording computer's clock."""
STATE_TIMEOUT_S = 0.1

_CLOCK_JUMP_ANOMALY = f"Clock jumps (backward, or forward by over {MAX_GAP_S:.0f} s) that the replay skipped"
_STALE_STATE_ANOMALY = "Steps that reuse a stale robot state"


class StepClock:
    """Emits synthesized control records, starting at the first frame. Adds its anomalies to `anomaly_counts`."""

    def __init__(self, synthesizer: RecordSynthesizer, anomaly_counts: Counter[str]) -> None:
        self._synthesizer, self._anomaly_counts = synthesizer, anomaly_counts
        self._step, self._next_step_s, self._now_s, self._last_frame_s = 0, math.inf, 0.0, -math.inf
        self._pending_state: tuple[float, bytes] | None = None
        self._last_state_s = math.inf
        self._delayed_record: ControlRecord | None = None

    def on_frame(self, capture_time_s: float) -> None:
        """Register an image. The first one starts the clock."""
        self._last_frame_s = capture_time_s
        if self._next_step_s == math.inf:
            self._next_step_s = capture_time_s

    def on_state(self, now_s: float, payload: bytes) -> None:
        """Store a serialized `LowState`. Up to 20 arrive per step, and only the last one is decoded."""
        self._pending_state = (now_s, payload)

    def advance_to(self, now_s: float) -> Iterator[ControlRecord]:
        """Yield the records of the steps before `now_s`."""
        if not -1 < now_s - self._now_s < MAX_GAP_S and self._next_step_s < math.inf:
            self._anomaly_counts[_CLOCK_JUMP_ANOMALY] += 1
            yield from self.finish_tick()
            self._step, self._next_step_s, self._delayed_record = self._step + STEPS_PER_TICK - 1, math.inf, None
        self._now_s = now_s
        while self._next_step_s < now_s - 1e-6:
            yield from self._advance_step()

    def finish_tick(self) -> Iterator[ControlRecord]:
        """Yield the remaining records up to the end of the last tick that has a frame."""
        end_s = self._last_frame_s + TICK_PERIOD_S / 2
        while self._next_step_s < math.inf:
            record = self._delayed_record
            if record and record.step % STEPS_PER_TICK == 0 and record.stamp_s >= end_s - 1e-3:
                return
            yield from self._advance_step()

    def _advance_step(self) -> Iterator[ControlRecord]:
        """Yield the previous step's record, whose targets are inferred from the torques of this step."""
        if self._pending_state and self._synthesizer.on_state(self._pending_state[1]):
            self._last_state_s = self._pending_state[0]
        if self._next_step_s - self._last_state_s > STATE_TIMEOUT_S and self._next_step_s <= self._now_s:
            self._anomaly_counts[_STALE_STATE_ANOMALY] += 1
        record, self._pending_state = self._synthesizer.make_record(self._step, self._next_step_s), None
        if self._delayed_record:
            yield replace(self._delayed_record, target_rad=record.target_rad)
        self._delayed_record = record
        self._step += 1
        self._next_step_s += CONTROL_PERIOD_S
