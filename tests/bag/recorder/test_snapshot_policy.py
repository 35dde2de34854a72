"""Which stops make the recorder save a snapshot."""

import math
from dataclasses import replace
from unittest.mock import Mock

import pytest

from cap_bag.io.entries import BagMessage, make_message, make_standard_topic, serialize_message
from cap_bag.recorder.config import RecorderConfig
from cap_bag.recorder.recorder import Recorder
from cap_bag.replay.proprioception import RecordSynthesizer
from cap_control.controller.diagnostics import get_controller_status
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.messages import ControllerState, SafetyCondition
from cap_core.robot.observation import COMMAND, GRAVITY
from cap_core.unitree import remote
from cap_ros import conversion, topics
from rig import Rig

OPERATOR_CAUSE = "requested on the remote"
DAMPING_S = 10


@pytest.fixture
def list_snapshots(bundle, tmp_path):
    """A function that returns the event names of the snapshots of a robot that is damped at `DAMPING_S`.

    The robot stands still, except that the record at `change_s` has the `command`, `tilt_rad` and `fields`.
    """

    def run_recorder(cause=OPERATOR_CAUSE, cause_s=DAMPING_S, change_s=7, command=(0, 0, 0), tilt_rad=0, **fields):
        start_recording = Mock(return_value=Mock(dropped_count=0, error=None, is_running=False))
        recorder = Recorder(RecorderConfig(snapshot_directory=str(tmp_path)), start_recording)

        def send_message(name, time_s, message):
            topic = make_standard_topic(name, message.__msgtype__)
            recorder.on_message(BagMessage(topic, time_s * 10**9, serialize_message(message)))

        for time_s in range(20):
            record = RecordSynthesizer(bundle.manifest).make_record(0, 0.0)
            if time_s == change_s:
                record.proprio[COMMAND], record.proprio[GRAVITY] = command, (math.sin(tilt_rad), 0, -math.cos(tilt_rad))
                record = replace(record, **fields)
            if time_s >= DAMPING_S:
                record = replace(record, state=ControllerState.DAMPING)
            send_message(topics.CONTROL, time_s, conversion.record_to_message(record, factory=make_message))
            if cause and time_s > DAMPING_S:
                status = DiagnosticStatus(
                    "controller", Level.ERROR, "", {"last_trip": cause, "last_trip_age_s": float(time_s - cause_s)}
                )
                send_message(topics.DIAGNOSTICS, time_s, conversion.diagnostics_to_message([status], 0, make_message))
            recorder.on_timer(time_s * 10**9)
        recorder.close(20 * 10**9)
        return [call.args[0].name.split("_")[-1] for call in start_recording.call_args_list]

    return run_recorder


@pytest.mark.parametrize(
    "scenario",
    [
        {},
        {"command": (0.5, 0, 0), "change_s": 6},
        {"tilt_rad": 0.31, "change_s": 6},
        {"tilt_rad": 0.29},
        {"tilt_rad": 1.5, "change_s": 11},
        {"command": (0, 0, 0.05)},
        {"stop_reason": SafetyCondition.REQUEST},
        {"state": ControllerState.STANDING_UP},
    ],
    ids=str,
)
def test_ordinary_stop_saves_nothing(list_snapshots, scenario):
    assert list_snapshots(**scenario) == []


@pytest.mark.parametrize(
    "scenario",
    [
        {"cause": "the robot state timed out"},
        {"cause": None},
        {"cause_s": 2},
        {"command": (0.1, 0, 0)},
        {"command": (0, -0.1, 0)},
        {"command": (0, 0, -0.2)},
        {"tilt_rad": 0.31},
    ],
    ids=str,
)
def test_guard_unknown_cause_or_emergency_stop_saves_snapshot(list_snapshots, scenario):
    assert list_snapshots(**scenario) == ["damping"]


def test_damping_during_stand_up_motion_saves_snapshot(list_snapshots, bundle):
    target_rad = bundle.manifest.control.get_pose_and_gains()[0] + 0.1
    assert list_snapshots(state=ControllerState.STANDING_UP, target_rad=target_rad) == ["damping"]


def test_forced_stand_saves_snapshot_but_later_ordinary_stop_does_not(list_snapshots):
    assert list_snapshots(stop_reason=SafetyCondition.BATTERY, change_s=2) == ["stand-battery"]


@pytest.mark.parametrize("source", ["remote", "service"])
def test_recognizes_operator_causes_of_motor_link(list_snapshots, bundle, source):
    rig = Rig(bundle).arm()
    if source == "remote":
        rig.press(remote.STOP)
    else:
        rig.controller.request_damping()
    rig.step(3)
    assert list_snapshots(get_controller_status(rig.controller, rig.report, 0, {}).values["last_trip"]) == []
