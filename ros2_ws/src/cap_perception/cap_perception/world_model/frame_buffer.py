"""Buffers recent depth frames, and selects one for each tick."""

from __future__ import annotations

import itertools
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from cap_core.messages import FrameUse
from cap_core.robot.observation import DEPTH_SHAPE, OUTAGE_TICKS, TICK_PERIOD_S

MAX_LAG_S = 0.25
"""A stamp that is older than this on arrival is assumed to be on another clock."""
CLOCK_TOLERANCE_S = 0.005
"""A stamp that is further than this in the future is assumed to be on another clock."""
BUFFER_SIZE = 128
"""In frames. This is over 0.4 s at the highest frame rate of a RealSense."""
DUPLICATE_SEARCH_FRAMES = 4
"""A stalled driver may cycle through this many old buffers."""
STAMP_SEARCH_FRAMES = 16
"""Older frames may be from the previous pass of a looping bag."""


class _BufferedFrame(NamedTuple):
    capture_s: float
    """On the local clock."""
    stamp_s: float
    """On the camera's clock."""
    depth_m: np.ndarray
    image_id: str


class FrameSelection(NamedTuple):
    """The image for one tick. Unless `use` is FRAME, `depth_m` [48, 64] is all zeros and `image_id` is empty."""

    use: FrameUse
    depth_m: np.ndarray
    image_id: str = ""

    @classmethod
    def make_blank(cls, use: FrameUse) -> FrameSelection:
        """Return a selection with an all-zero image."""
        return cls(use, np.zeros(DEPTH_SHAPE, np.float32))


class CameraClock:
    """Converts camera stamps to the local clock. The camera's clock may be offset, drift, jump, loop or be constant."""

    def __init__(self) -> None:
        self._lags_s: deque[float] = deque(maxlen=30)
        self._last_stamp_s = 0.0

    def estimate_capture_time(self, stamp_s: float, arrival_s: float) -> float:
        """Return a frame's capture time in s, on the clock of `arrival_s`. Call this once for each frame, in order."""
        lag_s = arrival_s - stamp_s
        if stamp_s <= self._last_stamp_s or (self._lags_s and lag_s - min(self._lags_s) > MAX_LAG_S):
            self._lags_s.clear()
        self._last_stamp_s = stamp_s
        self._lags_s.append(lag_s)
        # The minimum recent lag is the best estimate of the clock offset. It includes the delay common to all frames.
        offset_s = min(self._lags_s)
        return stamp_s if -CLOCK_TOLERANCE_S <= offset_s <= MAX_LAG_S else stamp_s + offset_s


class FrameBuffer:
    """Stores preprocessed frames with their capture times."""

    def __init__(self) -> None:
        self._clock = CameraClock()
        self._frames: deque[_BufferedFrame] = deque(maxlen=BUFFER_SIZE)
        self._last_duplicate_s = -math.inf

    def add(self, stamp_s: float, arrival_s: float, depth_m: np.ndarray, image_id: str = "") -> None:
        """Store `depth_m` [48, 64], unless it duplicates a recent frame.

        A working sensor never repeats a frame exactly, so a frozen stream is treated like a missing one.
        """
        capture_s = self._clock.estimate_capture_time(stamp_s, arrival_s)
        recent_frames = itertools.islice(reversed(self._frames), DUPLICATE_SEARCH_FRAMES)
        if any(np.array_equal(depth_m, frame.depth_m) for frame in recent_frames):
            self._last_duplicate_s = capture_s
        else:
            self._frames.append(_BufferedFrame(capture_s, stamp_s, depth_m, image_id))

    def get_frozen_frame(self, time_s: float) -> np.ndarray | None:
        """Return the last stored image [48, 64], in m, if duplicates were still arriving at the tick at `time_s`."""
        return self._frames[-1].depth_m if self._last_duplicate_s >= time_s - TICK_PERIOD_S / 2 else None

    def convert_stamp(self, stamp_s: float) -> float | None:
        """Convert a camera stamp to the local clock. Returns None unless a recent frame's is within `MAX_LAG_S`."""
        recent_frames = itertools.islice(reversed(self._frames), STAMP_SEARCH_FRAMES)
        nearest = min(recent_frames, key=lambda frame: abs(frame.stamp_s - stamp_s), default=None)
        if nearest is None or abs(nearest.stamp_s - stamp_s) > MAX_LAG_S:
            return None
        return nearest.capture_s + stamp_s - nearest.stamp_s

    def select_frame(self, time_s: float) -> FrameSelection:
        """Select the frame captured nearest to `time_s` if it is within half a tick, and otherwise a blank image."""
        nearest = min(self._frames, key=lambda frame: abs(frame.capture_s - time_s), default=None)
        if nearest is not None:
            distance_ticks = abs(nearest.capture_s - time_s) / TICK_PERIOD_S
            if distance_ticks <= 0.5:
                return FrameSelection(FrameUse.FRAME, nearest.depth_m, nearest.image_id)
            if distance_ticks < OUTAGE_TICKS - 0.5:
                return FrameSelection.make_blank(FrameUse.DROPPED)
        return FrameSelection.make_blank(FrameUse.OUTAGE)
