import numpy as np
import pytest

from cap_core.messages import FrameUse
from cap_perception.world_model.frame_buffer import FrameBuffer


def make_image(value):
    return np.full((48, 64), value, np.float32)


def make_buffer(frame_count, to_stamp=lambda capture_s: capture_s, delay_s=0.0):
    """Return a buffer that was fed at 30 Hz from 1000 s on. Each frame is filled with its index."""
    buffer = FrameBuffer()
    for index in range(frame_count):
        capture_s = 1000 + index / 30
        buffer.add(to_stamp(capture_s), capture_s + delay_s, make_image(index))
    return buffer


def test_selects_by_capture_time_despite_delay():
    selection = make_buffer(30, delay_s=0.07).select_frame(1000.51)
    assert (selection.use, selection.depth_m[0, 0]) == (FrameUse.FRAME, 15)


@pytest.mark.parametrize(
    "to_stamp",
    [
        lambda time_s: time_s - 999,
        lambda time_s: time_s + 3600,
        lambda time_s: time_s + 0.1,
        lambda time_s: 0.0,
        lambda time_s: time_s % 0.7,
        lambda time_s: time_s + 50 * (time_s > 1001.5),
        lambda time_s: time_s - 50 * (time_s > 1001.5),
    ],
    ids=["uptime", "ahead", "slightly ahead", "unstamped", "looping", "forward jump", "backward jump"],
)
def test_selection_is_independent_of_camera_clock(to_stamp):
    buffer = make_buffer(60, to_stamp)
    assert [buffer.select_frame(1000 + tick / 10).depth_m[0, 0] for tick in range(20)] == list(range(0, 60, 3))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_stopped_stream_gives_two_dropped_ticks_then_outage(is_frozen):
    buffer = make_buffer(4)
    for index in range(4, 30 * is_frozen):
        buffer.add(1000 + index / 30, 1000 + index / 30, make_image(3))
    selections = [buffer.select_frame(1000 + tick / 10) for tick in range(1, 6)]
    assert [selection.use.name for selection in selections] == ["FRAME", "DROPPED", "DROPPED", "OUTAGE", "OUTAGE"]
    assert not selections[-1].depth_m.any()


def test_cycling_driver_buffers_count_as_frozen():
    buffer = make_buffer(4)
    for index in range(4, 30):
        buffer.add(1000 + index / 30, 1000 + index / 30, make_image(index % 4))
    assert buffer.select_frame(1000.8).use is FrameUse.OUTAGE
    assert buffer.get_frozen_frame(1000.8) is not None
    assert buffer.get_frozen_frame(1001.2) is None
