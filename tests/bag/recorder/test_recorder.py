"""The recorder, and the crash safety of the `BagWriter` that it depends on."""

import errno
import resource
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from cap_bag.io.entries import BagMessage, RecordingLabel, make_message, serialize_message
from cap_bag.io.reader import open_bag
from cap_bag.io.writer import BagWriter
from cap_bag.recorder.config import RecorderConfig
from cap_bag.recorder.contents import get_recorded_topics
from cap_bag.recorder.recorder import Recorder
from cap_bag.recorder.recording import Recording
from cap_bag.replay.proprioception import RecordSynthesizer
from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC
from cap_core.diagnostics import Level
from cap_core.messages import ControllerState, SafetyCondition
from cap_ros import conversion, topics
from foreign_bags import RAW_STREAM, WIDE_CAMERA, read_bag, write_bag

LABEL = RecordingLabel(bundle_identity="ab", depth_topic=DEPTH_TOPIC, camera_info_topic=CAMERA_INFO_TOPIC)
TOPICS = get_recorded_topics(LABEL)
SECOND_NS = 10**9
WALKING = (ControllerState.WALKING, SafetyCondition.NONE)
DAMPING = (ControllerState.DAMPING, SafetyCondition.NONE)
BLIND = (ControllerState.WALKING, SafetyCondition.BLIND)


def make_bag_message(topic_name, time_s, message):
    return BagMessage(TOPICS[topic_name], time_s * SECOND_NS, serialize_message(message))


def make_depth_message(time_s):
    pixels = np.random.default_rng(time_s).integers(0, 2**16, (48, 64), np.uint16)
    return make_bag_message(DEPTH_TOPIC, time_s, conversion.depth_to_message(pixels, time_s, make_message))


def make_control_message(bundle, time_s, state, stop_reason):
    record = replace(RecordSynthesizer(bundle.manifest).make_record(0, 0.0), state=state, stop_reason=stop_reason)
    return make_bag_message(topics.CONTROL, time_s, conversion.record_to_message(record, factory=make_message))


def make_recorder(bundle, config):
    return Recorder(config, lambda directory, messages: Recording(directory, LABEL, bundle, messages))


def read_log_times_s(directory):
    """Return the log times in whole seconds, after asserting that rosbags and `open_bag` agree on them."""
    with AnyReader([directory]) as reader, open_bag(directory) as bag:
        times_ns = [
            time_ns for connection, time_ns, data in reader.messages() if reader.deserialize(data, connection.msgtype)
        ]
        assert ([message.time_ns for message in bag.read_messages(bag.message_counts)], bag.warnings) == (times_ns, [])
        assert reader.message_count == len(times_ns)
    return [time_ns // SECOND_NS for time_ns in times_ns]


def test_bag_is_valid_after_each_flush_and_restart_adds_file(tmp_path):
    with BagWriter(tmp_path / "bag", TOPICS.values(), LABEL) as writer:
        for time_s in range(3):
            writer.write(make_depth_message(time_s))
            writer.flush()
            assert read_log_times_s(tmp_path / "bag") == list(range(time_s + 1))
        writer.write(make_depth_message(3))
        shutil.copytree(tmp_path / "bag", tmp_path / "killed")
    with BagWriter(tmp_path / "killed", TOPICS.values(), LABEL) as writer:
        writer.write(make_depth_message(5))
    assert (read_log_times_s(tmp_path / "bag"), read_log_times_s(tmp_path / "killed")) == ([0, 1, 2, 3], [0, 1, 2, 5])


def test_writer_rejects_directory_of_another_bag(tmp_path):
    original_metadata = (write_bag(tmp_path / "foreign", RAW_STREAM) / "metadata.yaml").read_bytes()
    with pytest.raises(FileExistsError):
        BagWriter(tmp_path / "foreign", TOPICS.values(), LABEL)
    assert (tmp_path / "foreign" / "metadata.yaml").read_bytes() == original_metadata


def test_bag_is_valid_after_partial_write(tmp_path):
    def write_until_error():
        with BagWriter(tmp_path / "bag", TOPICS.values(), LABEL) as writer:
            for time_s in range(1000):
                writer.write(make_depth_message(time_s))
                writer.flush()

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Errno {errno.EFBIG}"):
            write_until_error()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_log_times_s(tmp_path / "bag")[:10] == list(range(10))
    assert (tmp_path / "bag" / "bag_0.mcap").stat().st_size > 100_000 - 7000


@pytest.fixture
def run_recorder(bundle, tmp_path):
    """A function that sends a recorder one (state, stop reason) per second, or no record for None.

    It returns the recorder, and the log times of each snapshot by event name.
    """

    def run_steps(steps, **options):
        recorder = make_recorder(bundle, RecorderConfig(snapshot_directory=str(tmp_path / "snapshots"), **options))
        for time_s, step in enumerate(steps):
            if step:
                recorder.on_message(make_control_message(bundle, time_s, *step))
            recorder.on_timer(time_s * SECOND_NS)
        recorder.close(len(steps) * SECOND_NS)
        return recorder, {path.name.split("_")[-1]: read_log_times_s(path) for path in tmp_path.glob("snapshots/*")}

    return run_steps


def test_budget_deletes_oldest_snapshots_and_logs_them(run_recorder, tmp_path):
    run_recorder([WALKING, BLIND] + [DAMPING] * 9)
    snapshot_gb = sum(path.stat().st_size for path in tmp_path.rglob("*")) / 1e9
    run_recorder([WALKING] * 3 + [None] * 9)
    recorder, snapshots = run_recorder([WALKING] * 3, snapshot_budget_gb=2.5 * snapshot_gb)
    assert set(snapshots) == {"controller-quiet", "launch-ended"}
    assert "stand-blind, to stay within trips_max_gb=" in list(recorder.log_events.drain())[-1].message


def test_budget_never_deletes_full_recording_in_snapshot_directory(run_recorder, tmp_path):
    run_recorder([WALKING] * 3, record=str(tmp_path / "snapshots" / "run"))
    assert set(run_recorder([WALKING] * 3, snapshot_budget_gb=1e-9)[1]) == {"run", "launch-ended"}


def test_snapshot_has_30_s_before_3_s_after_and_bundle(run_recorder, bundle, tmp_path):
    recorder, snapshots = run_recorder([WALKING] * 40 + [BLIND] * 10 + [DAMPING] * 10)
    assert snapshots == {"stand-blind": list(range(10, 44)), "damping": list(range(20, 54))}
    assert [event.message[:5] for event in recorder.log_events.drain()] == ["Saved"] * 2
    for directory in (tmp_path / "snapshots").iterdir():
        assert bundle.load(directory / "bundle").identity == bundle.identity


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([DAMPING] * 5, {}),
        ([WALKING] * 3, {"launch-ended": [0, 1, 2]}),
        ([WALKING] * 3 + [None] * 9, {"controller-quiet": [0, 1, 2]}),
        ([WALKING, BLIND, BLIND] + [DAMPING] * 9, {"stand-blind": list(range(7))}),
    ],
)
def test_snapshot_triggers(run_recorder, steps, expected):
    assert run_recorder(steps)[1] == expected


def test_snapshot_includes_camera_info_published_only_once(bundle, tmp_path):
    recorder = make_recorder(bundle, RecorderConfig(snapshot_directory=str(tmp_path)))
    camera_info = conversion.intrinsics_to_message(WIDE_CAMERA, 0, make_message)
    recorder.on_message(make_bag_message(CAMERA_INFO_TOPIC, 0, camera_info))
    recorder.on_message(make_depth_message(100))
    recorder.on_message(make_control_message(bundle, 101, *WALKING))
    recorder.close(101 * SECOND_NS)
    (snapshot,) = tmp_path.iterdir()
    assert [time_ns for time_ns, _ in read_bag(snapshot)[CAMERA_INFO_TOPIC]] == [100 * SECOND_NS]


def test_full_recording_disables_snapshots(run_recorder, tmp_path):
    assert run_recorder([WALKING, DAMPING, DAMPING], record=str(tmp_path / "run"))[1] == {}
    assert read_log_times_s(tmp_path / "run") == [0, 1, 2]


def test_low_disk_space_stops_recording_and_warns(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20, total=2**40))
    recordings = []

    def start_recording(directory, _):
        recordings.append(Recording(directory, LABEL, bundle, [make_depth_message(0)]))
        return recordings[0]

    recorder = Recorder(RecorderConfig(record=str(tmp_path / "run")), start_recording)
    recordings[0].join()
    recorder.on_message(make_depth_message(1))
    recorder.on_timer(SECOND_NS)
    assert recorder.get_status().level is Level.WARN
    assert "has stopped (No space left on device)" in recorder.get_status().message
    assert read_log_times_s(tmp_path / "run") == [0]
