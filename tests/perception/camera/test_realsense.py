import time
from types import SimpleNamespace

import numpy as np
import pyrealsense2 as rs
import pytest

from cap_bag.io.realsense_recording import write_realsense_recording
from cap_evaluation.latency import D435_480X270
from cap_perception.camera import holders, realsense
from cap_perception.camera.config import CameraConfig
from cap_perception.camera.realsense import RealSenseCamera


def test_logs_and_reopens_stalled_stream(tmp_path):
    write_realsense_recording(tmp_path / "wall.db3", np.full((5, 270, 480), 1500, np.uint16), D435_480X270)
    camera = RealSenseCamera(CameraConfig(playback=str(tmp_path / "wall.db3")))
    assert (camera.read_frame().depth_mm == 1500).all()
    camera.device.as_playback().pause()
    assert any(camera.read_frame() is None for _ in range(10))
    assert (camera.read_frame().depth_mm == 1500).all()
    camera.close()
    stall_event, recovery_event = camera.log_events.drain()
    assert "stopped sending frames" in stall_event.message
    assert "streaming" in recovery_event.message


@pytest.mark.parametrize(
    ("usb_product", "remedy"), [("Intel(R) RealSense(TM) Depth Camera 435i\n", "RSUSB"), ("xHCI Host\n", "Plug it in")]
)
def test_distinguishes_undetected_from_unplugged_camera(tmp_path, monkeypatch, usb_product, remedy):
    (tmp_path / "2-1").mkdir()
    (tmp_path / "2-1" / "product").write_text(usb_product)
    monkeypatch.setattr(holders, "USB_DEVICES_DIRECTORY", tmp_path)
    monkeypatch.setattr(realsense, "RETRY_DELAY_S", 0)
    camera = RealSenseCamera(CameraConfig(), context=SimpleNamespace(query_devices=list))
    assert camera.read_frame() is None
    assert remedy in camera.error


def test_reports_busy_device(monkeypatch):
    def raise_busy_error():
        raise RuntimeError("xioctl(VIDIOC_S_FMT) failed Last Error: Device or resource busy")

    monkeypatch.setattr(realsense, "RETRY_DELAY_S", 0)
    camera = RealSenseCamera(CameraConfig(), context=SimpleNamespace(query_devices=raise_busy_error))
    assert camera.read_frame() is None
    assert "resource busy" in camera.error
    assert "no other program is using it" in camera.error
    assert "/unitree/sbin/mscli stopservice video_hub_pc4" in camera.error


def test_device_that_disappears_before_start_fails_within_one_second():
    """This runs librealsense's real pipeline, whose `start` waits 15 s for a missing device."""

    class OutdatedContext(rs.context):
        def query_devices(self):
            return [SimpleNamespace(get_info=lambda _: "none-such", supports=lambda _: False)]

    camera, start_s = RealSenseCamera(CameraConfig(), OutdatedContext()), time.monotonic()
    assert camera.read_frame() is None
    assert time.monotonic() - start_s < 1
    assert "No device connected" in camera.error
