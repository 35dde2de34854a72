"""A busy, stuck or unplugged camera, with mocks of librealsense, sysfs and procfs, on a simulated clock."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyrealsense2 as rs
import pytest

from cap_bringup.preflight.camera import read_from_device
from cap_core.diagnostics import STATUS_PERIOD_S
from cap_core.errors import CapError
from cap_perception.camera import holders, realsense
from cap_perception.camera.config import CameraConfig
from cap_perception.camera.realsense import RealSenseCamera

BUSY_ERROR = "xioctl(VIDIOC_S_FMT) failed Last Error: Device or resource busy"
VIDEO_HUB = "/unitree/module/video_hub_pc4/videohub_pc4"
STOP_COMMAND = "`/unitree/sbin/mscli stopservice video_hub_pc4`"
RECONNECT_TIMEOUT_S = 15


class MockRealSense:
    """One object in the roles of librealsense's context, config, pipeline, profile, frame queue and device."""

    def __init__(self):
        self.now_s, self.reset_times_s = 0.0, []
        self.is_plugged, self.supports_mode, self.reset_recovers = True, True, True
        self.frames_per_start, self.remaining_frames = np.inf, 0
        self.start_error = self.reset_error = None
        self.physical_port = "/sys/devices/usb2/2-2/2-2.3/2-2.3:1.0/video4linux/video0"

    def sleep(self, duration_s):
        self.now_s += duration_s

    def query_devices(self):
        return [self] if self.is_plugged else []

    def get_info(self, field):
        return self.physical_port if field == rs.camera_info.physical_port else "3.2"

    def supports(self, field):
        return True

    def get_device(self):
        return self

    def first_depth_sensor(self):
        return SimpleNamespace(get_depth_scale=lambda: 0.001)

    def enable_device(self, serial):
        pass

    def enable_stream(self, *mode):
        pass

    def resolve(self, pipeline):
        if not self.supports_mode:
            raise RuntimeError("Couldn't resolve requests")
        return self

    def start(self, config, queue=None):
        if self.start_error:
            raise RuntimeError(self.start_error)
        self.remaining_frames = self.frames_per_start
        return self.resolve(self)

    def stop(self):
        self.remaining_frames = 0

    def hardware_reset(self):
        self.reset_times_s.append(self.now_s)
        if self.reset_error:
            raise RuntimeError(self.reset_error)
        if self.reset_recovers:
            self.frames_per_start, self.start_error = np.inf, None

    def try_wait_for_frame(self, timeout_ms):
        if not (self.is_plugged and self.remaining_frames):
            self.sleep(timeout_ms / 1000)
            return False, None
        self.sleep(1 / 30)
        self.remaining_frames -= 1
        frame = SimpleNamespace(frame_timestamp_domain=None, profile=None, get_data=lambda: np.ones((2, 2), np.uint16))
        frame.as_frameset = frame.get_depth_frame = lambda: frame
        frame.is_frameset = lambda: True
        return True, frame

    def try_wait_for_frames(self, timeout_ms):
        self.sleep(0 if self.is_plugged else RECONNECT_TIMEOUT_S)
        return self.try_wait_for_frame(timeout_ms)


@pytest.fixture
def device(monkeypatch, tmp_path):
    """The head camera on port 2-2.3. A second RealSense is on port 2-1."""
    mock = MockRealSense()
    for name in ("context", "config", "pipeline", "frame_queue"):
        monkeypatch.setattr(rs, name, lambda *_: mock)
    clock = SimpleNamespace(sleep=mock.sleep, monotonic=lambda: mock.now_s, time=lambda: mock.now_s)
    monkeypatch.setattr(realsense, "time", clock)
    monkeypatch.setattr(realsense, "get_intrinsics", lambda _: None)
    for port, address, video in (("2-2.3", 4, "video4"), ("2-1", 7, "video10")):
        directory = tmp_path / "usb" / port
        (directory / f"{port}:1.3" / "video4linux" / video).mkdir(parents=True)
        for name, text in {"product": "Intel(R) RealSense(TM) Depth Camera", "busnum": 2, "devnum": address}.items():
            (directory / name).write_text(f"{text}\n")
    monkeypatch.setattr(holders, "USB_DEVICES_DIRECTORY", tmp_path / "usb")
    monkeypatch.setattr(holders, "PROCESS_DIRECTORY", tmp_path / "proc")
    return mock


@pytest.fixture
def add_process(monkeypatch, tmp_path):
    """Return a function that adds a process to procfs. Without `open_file`, it belongs to another user."""
    unreadable_directories, iterdir = set(), Path.iterdir

    def list_directory(path):
        if path in unreadable_directories:
            raise PermissionError(path)
        return iterdir(path)

    def add(command, open_file=None, pid=812):
        directory = tmp_path / "proc" / str(pid)
        (directory / "fd").mkdir(parents=True)
        (directory / "cmdline").write_text(command.replace(" ", "\0") + "\0")
        if open_file:
            (directory / "fd" / "3").symlink_to(open_file)
        else:
            unreadable_directories.add(directory / "fd")

    monkeypatch.setattr(Path, "iterdir", list_directory)
    return add


def read_for(camera, device, duration_s):
    """Read frames for `duration_s` of simulated time, and return the last result."""
    deadline_s, frame = device.now_s + duration_s, None
    while device.now_s < deadline_s:
        frame = camera.read_frame()
    return frame


def test_reports_unplugged_camera_within_one_second_and_reconnects(device):
    camera = RealSenseCamera(CameraConfig())
    assert camera.read_frame()
    device.is_plugged, unplug_time_s = False, device.now_s
    assert camera.read_frame() is None
    assert device.now_s - unplug_time_s + STATUS_PERIOD_S <= 1 + 1e-9
    assert "USB cable" in camera.error
    read_for(camera, device, 5)
    device.is_plugged = True
    assert camera.read_frame()
    assert device.reset_times_s == []


@pytest.mark.parametrize(
    "fault",
    [{"frames_per_start": 0}, {"frames_per_start": 3}, {"start_error": "xioctl(VIDIOC_STREAMON) Input/output error"}],
)
def test_resets_stuck_camera(device, fault):
    vars(device).update(fault)
    camera = RealSenseCamera(CameraConfig())
    assert read_for(camera, device, 10)
    assert len(device.reset_times_s) == 1
    assert any("was reset" in event.message for event in camera.log_events.drain())


@pytest.mark.parametrize("reset_error", [None, "Protocol error"])
def test_limits_rate_of_unsuccessful_resets(device, reset_error):
    device.frames_per_start, device.reset_recovers, device.reset_error = 0, False, reset_error
    assert read_for(RealSenseCamera(CameraConfig()), device, 60) is None
    assert np.diff(device.reset_times_s).min() >= realsense.MIN_RESET_INTERVAL_S


@pytest.mark.parametrize("fault", [{"frames_per_start": 60}, {"supports_mode": False}, {"start_error": BUSY_ERROR}])
def test_does_not_reset_after_isolated_stalls_bad_mode_or_busy_error(device, fault):
    vars(device).update(fault)
    read_for(RealSenseCamera(CameraConfig()), device, 20)
    assert device.reset_times_s == []


def test_does_not_reset_camera_that_another_process_holds(device, add_process):
    add_process(f"{VIDEO_HUB} /dev/video4")
    device.frames_per_start = 0
    camera = RealSenseCamera(CameraConfig())
    read_for(camera, device, 20)
    assert device.reset_times_s == []
    assert STOP_COMMAND in camera.error


@pytest.mark.parametrize(
    ("command", "open_file", "expected_message"),
    [
        (f"{VIDEO_HUB} /dev/video4", None, f"video_hub_pc4 (PID 812) holds the camera. Run {STOP_COMMAND}"),
        (VIDEO_HUB, None, "video_hub_pc4 (PID 812)"),
        (f"{VIDEO_HUB}_chest /dev/video4", None, "stopservice video_hub_pc4_chest`"),
        ("gst-launch-1.0 v4l2src device=/dev/video4", None, "gst-launch-1.0 (PID 812)"),
        ("/usr/bin/realsense-viewer", "/dev/bus/usb/002/004", "realsense-viewer (PID 812)"),
        ("python3 -u -m teleimager.image_server", "/dev/video4", "teleimager.image_server (PID 812)"),
    ],
)
def test_node_and_doctor_name_holder(device, add_process, command, open_file, expected_message):
    add_process(command, open_file)
    device.start_error = BUSY_ERROR
    camera = RealSenseCamera(CameraConfig())
    assert camera.read_frame() is None
    assert expected_message in camera.error
    with pytest.raises(CapError) as error:
        read_from_device(CameraConfig())
    assert expected_message in str(error.value)


@pytest.mark.parametrize("physical_port", ["/sys/devices/usb2/2-2/2-2.3/2-2.3:1.0/video4linux/video0", "2-2.3-4"])
def test_ignores_own_process_and_holders_of_other_cameras(device, add_process, physical_port):
    device.physical_port = physical_port
    add_process("cap doctor", "/dev/video4", os.getpid())
    add_process(f"{VIDEO_HUB}_chest /dev/video10", pid=os.getpid() + 1)
    add_process("man /dev/video4", "/dev/null", os.getpid() + 2)
    add_process("ffmpeg", "/dev/video4", os.getpid() + 3)
    assert [holder.name for holder in read_from_device(CameraConfig()).holders] == ["ffmpeg"]
