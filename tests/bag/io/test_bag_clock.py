"""Bags whose log times or header stamps are wrong."""

from dataclasses import dataclass, replace
from typing import Callable

import numpy as np
import pytest

from cap_bag.io.depth_stream import find_depth_stream
from cap_bag.io.options import DepthStreamOptions
from cap_bag.io.reader import open_bag
from cap_bag.replay.source import EventSource, RecordedFrame
from cap_cli.commands.corrupt import CorruptCommand
from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.errors import CapError
from cap_core.messages import ControlRecord
from foreign_bags import START_NS, CameraStream, generate_lowstate_messages, read_bag, run_replay, write_bag

EPOCH_S = START_NS // 10**9
CLOCK_FAULTS = {
    "zero_at_first_frame": lambda time_s: -EPOCH_S if time_s == 0 else time_s,
    "zero_at_start": lambda time_s: -EPOCH_S if time_s < 0.09 else time_s,
    "zero_in_middle": lambda time_s: -EPOCH_S if 0.5 < time_s < 0.6 else time_s,
    "always_zero": lambda time_s: -EPOCH_S,
    "step_forward": lambda time_s: time_s + 2 * (time_s > 1),
    "step_forward_by_year": lambda time_s: time_s + 3e7 * (time_s > 1),
    "step_back_with_overlap": lambda time_s: time_s - 0.51 * (time_s > 1),
    "step_back_by_day": lambda time_s: time_s - 86400 * (time_s > 1),
}
"""Maps from the true time to a clock's reading, both in s from `START_NS`."""
LOG_CLOCK_FAULTS = {
    **CLOCK_FAULTS,
    "stall": lambda time_s: 1.5 + (time_s - 1.5) / 1e6 if 0.5 < time_s < 1.5 else time_s,
    "stall_at_start": lambda time_s: max(time_s, 0.8),
    "rate_change": lambda time_s: max(time_s, 5 * time_s - 4),
    "quantized": lambda time_s: time_s // 0.5 * 0.5,
}


def apply_clock(clock, time_ns):
    return START_NS + round(1e9 * clock((time_ns - START_NS) / 1e9))


@dataclass(frozen=True)
class ClockedStream(CameraStream):
    log_clock: Callable = float
    stamp_clock: Callable = float

    def generate_messages(self, typestore):
        for topic, time_ns, message in super().generate_messages(typestore):
            stamp = message.header.stamp
            stamp.sec, stamp.nanosec = divmod(apply_clock(self.stamp_clock, time_ns), 10**9)
            yield topic, apply_clock(self.log_clock, time_ns), message


STREAM = ClockedStream(intrinsics=NETWORK_CAMERA, duration_s=2)


def read_events(path, bundle):
    """Return the frames and the control records that `cap replay` and `cap play` consume."""
    with open_bag(path) as bag:
        events = EventSource(bag, find_depth_stream(bag, DepthStreamOptions()), bundle.manifest).iter_events()
        events = [event for _, event in zip(range(1000), events)]
    return [[event for event in events if isinstance(event, kind)] for kind in (RecordedFrame, ControlRecord)]


@pytest.fixture(scope="module")
def reference_bag(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "reference", STREAM)


@pytest.mark.parametrize(
    "clocks",
    [{"log_clock": clock} for clock in LOG_CLOCK_FAULTS.values()]
    + [{"stamp_clock": clock} for clock in CLOCK_FAULTS.values()],
    ids=[f"log-{name}" for name in LOG_CLOCK_FAULTS] + [f"stamp-{name}" for name in CLOCK_FAULTS],
)
def test_one_wrong_clock_does_not_change_events(tmp_path, bundle, reference_bag, clocks):
    frames, records = read_events(write_bag(tmp_path / "bag", replace(STREAM, **clocks)), bundle)
    expected_frames, expected_records = read_events(reference_bag, bundle)
    assert (len(frames), len(records)) == (len(expected_frames), len(expected_records))
    for frame, expected in zip(frames, expected_frames):
        assert frame[:2] == pytest.approx(expected[:2], abs=1e-5)
        np.testing.assert_array_equal(frame.load_pixels(), expected.load_pixels())


@pytest.mark.parametrize(
    ("fault", "name", "storage"),
    [("zero_at_start", "bag", "SQLITE3"), ("stall", "ros1.bag", None), ("step_back_with_overlap", "bag", "MCAP")],
)
def test_replay_and_corrupt_match_reference(tmp_path, reference_bag, fault, name, storage):
    bag = write_bag(tmp_path / name, replace(STREAM, log_clock=LOG_CLOCK_FAULTS[fault]), storage=storage)
    faults, output_path = {"cover": ("0.25:0.75",), "freeze": ("0.85:1.35",)}, tmp_path / f"out{bag.suffix}"
    with pytest.raises(CapError, match=r"the bag lasts 2\.0 s"):
        CorruptCommand(str(bag), output_path, dropout=("3:4",)).run()
    CorruptCommand(str(bag), output_path, **faults).run()
    CorruptCommand(str(reference_bag), tmp_path / "expected", **faults).run()
    result, expected = run_replay(output_path, tmp_path), run_replay(tmp_path / "expected", tmp_path)
    assert (result["duration_s"], result["sight"]) == (2, expected["sight"])
    np.testing.assert_array_equal(result["arrays"]["depth"], expected["arrays"]["depth"])
    original_times, copied_times = ([row[0] for row in read_bag(path)[STREAM.topic]] for path in (bag, output_path))
    assert copied_times == original_times


@pytest.mark.parametrize("fault", ["zero_at_start", "stall", "step_back_with_overlap"])
def test_recording_reproduces_with_wrong_log_times(excerpt_bag, copy_bag, tmp_path, fault):
    def shift_log_time(message, time_s):
        return [message._replace(time_ns=START_NS + round(1e9 * LOG_CLOCK_FAULTS[fault](time_s - 7.03)))]

    expected = run_replay(excerpt_bag, tmp_path)
    result = run_replay(copy_bag(excerpt_bag, tmp_path / "bag", shift_log_time), tmp_path)
    assert (result["reproduced"], result["compared_steps"]) == (True, expected["compared_steps"])
    assert (result["duration_s"], len(result["warnings"])) == (pytest.approx(expected["duration_s"], abs=0.05), 1)


@pytest.mark.parametrize("fault", ["slow_simulator", "late_images"])
def test_lowstate_stays_aligned_with_images(tmp_path, bundle, fault):
    def delay_images(time_s):
        return 0.35 if 0.1 < time_s < 0.35 else time_s

    image_clock, state_clock = (delay_images, float) if fault == "late_images" else (lambda time_s: 3 * time_s,) * 2
    states = [(*row[:2], apply_clock(state_clock, row[2]), row[3]) for row in generate_lowstate_messages()]
    bag = write_bag(tmp_path / "bag", replace(STREAM, duration_s=0.6, log_clock=image_clock), raw_messages=states)
    frames, records = read_events(bag, bundle)
    assert [frame.log_time_s for frame in frames] == pytest.approx(np.arange(19) / 30)
    # The first joint's angle in rad equals the true time in s.
    assert [record.proprio[9] for record in records[:30]] == pytest.approx(np.arange(30) * 0.02, abs=0.003)


def test_stamp_step_during_recorder_stall_adds_no_pause(tmp_path, bundle):
    stream = replace(STREAM, log_clock=LOG_CLOCK_FAULTS["stall"], stamp_clock=CLOCK_FAULTS["step_forward_by_year"])
    frames, _ = read_events(write_bag(tmp_path / "bag", stream), bundle)
    assert [frame.capture_time_s for frame in frames] == pytest.approx(np.arange(61) / 30, abs=0.04)


def test_zero_log_time_on_other_topic_does_not_extend_bag(tmp_path):
    bag = write_bag(tmp_path / "bag", STREAM, raw_messages=[("/tf_static", "other/msg/Type", 0, bytes(8))])
    result = run_replay(bag, tmp_path)
    assert (result["duration_s"], result["arrays"]["time_s"][0], result["warnings"]) == (2, 0, [])


@pytest.mark.parametrize(("pause_s", "expected_s"), [(60, 62), (1e8, 22)])
def test_pause_on_both_clocks_is_skipped_even_after_first_frame(tmp_path, bundle, pause_s, expected_s):
    def pause_clock(time_s):
        return time_s + pause_s * (time_s > 0)

    bag = write_bag(tmp_path / "bag", replace(STREAM, log_clock=pause_clock, stamp_clock=pause_clock))
    frames, records = read_events(bag, bundle)
    assert (len(frames), frames[-1].log_time_s) == (61, pytest.approx(expected_s, abs=0.05))
    assert len(records) < 120
