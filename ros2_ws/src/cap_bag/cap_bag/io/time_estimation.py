"""Estimates when a topic's messages were produced, from their log times and header stamps. Either may be wrong.

All arrays are int64 [message_count], in ns.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

TOLERANCE_NS = 10**8
"""Smaller disagreements between the two clocks are transport jitter."""
MAX_PERIOD_NS = 10**9
"""Stamps are unusable unless their median interval is positive and below this."""
MAX_BACKLOG_NS = 20 * 10**9
"""A stamp interval that exceeds the log interval by more is a clock step, even if the log times are irregular."""
MAX_PAUSE_NS, SHORTENED_PAUSE_NS = 3600 * 10**9, 20 * 10**9
"""A longer interval between messages is a clock step. It is shortened to a pause that the replay skips."""


class StampedTimes(NamedTuple):
    """The times of one topic's messages according to their stamps, with the discontinuities of the stamps removed."""

    times_ns: np.ndarray
    """From the earliest message, in the order of the log times."""
    origin_stamp_ns: int
    """The stamp of the earliest message."""


def estimate_stamped_times(log_times_ns: np.ndarray, stamps_ns: np.ndarray) -> StampedTimes | None:
    """Return the times of messages with ascending `log_times_ns`, or None if their `stamps_ns` are unusable."""
    if len(stamps_ns) < 3:
        return None
    order = np.argsort(stamps_ns, kind="stable")
    if _count_discontinuities(stamps_ns[order], log_times_ns[order]) >= _count_discontinuities(log_times_ns, stamps_ns):
        order = np.arange(len(stamps_ns))
    stamp_deltas_ns, log_deltas_ns = np.diff(stamps_ns[order]), np.diff(log_times_ns[order])
    period_ns = int(np.median(stamp_deltas_ns))
    if not 0 < period_ns < MAX_PERIOD_NS:
        return None
    # After lost messages both clocks advance. If only the stamp does, its clock has stepped.
    is_log_regular = _is_near_period(log_deltas_ns, period_ns) & _is_near_period(np.median(log_deltas_ns), period_ns)
    max_excess_ns = np.where(is_log_regular, TOLERANCE_NS, MAX_BACKLOG_NS)
    is_stamp_step = (stamp_deltas_ns <= 0) | (stamp_deltas_ns - log_deltas_ns.clip(0) > max_excess_ns)
    deltas_ns = np.where(is_stamp_step, np.where(log_deltas_ns < 0, period_ns, log_deltas_ns), stamp_deltas_ns)
    times_ns = np.empty_like(stamps_ns)
    times_ns[order] = _accumulate_deltas(deltas_ns)
    return StampedTimes(times_ns, int(stamps_ns[order[0]]))


def interpolate_times(log_times_ns: np.ndarray, anchor_indices: np.ndarray, anchor_times_ns: np.ndarray) -> np.ndarray:
    """Return a time for each of the ascending `log_times_ns`, given the times of those at `anchor_indices`."""
    positions = _accumulate_deltas(np.diff(log_times_ns).clip(1, MAX_PAUSE_NS))  # Equal log times keep their order.
    times_ns = np.rint(np.interp(positions, positions[anchor_indices], anchor_times_ns)).astype(np.int64)
    first, last = anchor_indices[[0, -1]]
    times_ns[:first] += log_times_ns[:first] - log_times_ns[first]
    times_ns[last:] += log_times_ns[last:] - log_times_ns[last]
    return times_ns


def remove_clock_steps(times_ns: np.ndarray, anchor_indices: np.ndarray) -> np.ndarray:
    """Return `times_ns` relative to their minimum, without intervals over `MAX_PAUSE_NS`.

    Such an interval becomes `SHORTENED_PAUSE_NS` between two of the messages at `anchor_indices`, and 0 elsewhere.
    """
    order = np.argsort(times_ns, kind="stable")
    sorted_ns, anchors_ns = times_ns[order], times_ns[anchor_indices]
    deltas_ns = np.diff(sorted_ns)
    is_between_anchors = (sorted_ns[:-1] >= anchors_ns.min()) & (sorted_ns[1:] <= anchors_ns.max())
    result_ns = np.empty_like(times_ns)
    result_ns[order] = _accumulate_deltas(
        np.where(deltas_ns > MAX_PAUSE_NS, is_between_anchors * SHORTENED_PAUSE_NS, deltas_ns)
    )
    return result_ns


def _count_discontinuities(ascending_ns: np.ndarray, other_ns: np.ndarray) -> int:
    """Count the clock steps that the order of `ascending_ns` implies. The true order implies the fewest.

    Each decrease of `other_ns` is one step, or two if `ascending_ns` has a gap at the same message.
    """
    deltas_ns, is_decrease = np.diff(ascending_ns), np.diff(other_ns) < 0
    return int(is_decrease.sum() + (is_decrease & (deltas_ns > np.median(deltas_ns) + TOLERANCE_NS)).sum())


def _is_near_period(deltas_ns: np.ndarray | np.floating, period_ns: int) -> np.ndarray:
    return np.asarray((deltas_ns > period_ns / 2) & (deltas_ns < 2 * period_ns))


def _accumulate_deltas(deltas_ns: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(deltas_ns)])
