"""Checks of the depth camera: its mode, its USB connection, its images and its mount."""

from __future__ import annotations

import contextlib
import time
from typing import NamedTuple, Sequence

import numpy as np

from cap_core.bundle.manifest import CameraSpec
from cap_core.camera.intrinsics import Intrinsics
from cap_core.camera.mount import MAX_HEIGHT_M, fit_floor, measure_mount
from cap_core.camera.preprocessing import DepthResampler
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.errors import CapError
from cap_core.messages import DepthStatus
from cap_core.robot import g1
from cap_core.unitree.serialization import LowState
from cap_perception.camera.config import CameraConfig
from cap_perception.camera.holders import Holder, describe_holders
from cap_perception.world_model.config import WorldModelConfig
from cap_perception.world_model.depth_health import classify_depth
from cap_perception.world_model.inference import MIN_COVERAGE

CHECK_NAMES = ("camera", "usb", "view", "mount angle", "mount height")
NUM_FRAMES = 30
TOPIC_TIMEOUT_S = 10.0
MIN_FRAME_RATE_HZ = 20
"""In training, a frame is at most 25 ms from its world-model tick."""
MIN_STANDING_TORQUE_NM = 10.0
"""The absolute leg torques of a robot that carries its own weight sum to more than this."""


class DepthSequence(NamedTuple):
    """Consecutive raw depth images from one camera."""

    images: list[np.ndarray]
    """Each is [H, W], either uint16 in mm or float32 in m."""
    arrival_times_s: list[float]
    intrinsics: Intrinsics
    usb_version: str = ""
    """Empty unless the images came directly from a device."""
    holders: Sequence[Holder] = ()
    """The other processes that had the device open."""
    topic: str = ""
    """Empty unless the images came from a ROS topic."""


def read_from_device(config: CameraConfig) -> DepthSequence:
    """Read `NUM_FRAMES` images from the RealSense that the camera node would open."""
    # Imported lazily, because pyrealsense2 may be missing when another driver publishes the depth.
    from cap_perception.camera.realsense import RealSenseCamera

    frames, arrival_times_s = [], []
    with contextlib.closing(RealSenseCamera(config)) as camera:
        for _ in range(NUM_FRAMES):
            frame = camera.read_frame()
            if frame is None:
                raise CapError(
                    f"{camera.error} If a running node has opened the camera, add --no-camera to read its topic."
                )
            frames.append(frame)
            arrival_times_s.append(time.monotonic())
        images = [frame.depth_mm for frame in frames]
        return DepthSequence(images, arrival_times_s, frames[-1].intrinsics, camera.usb_version, camera.find_holders())


def read_from_topics(config: WorldModelConfig) -> DepthSequence:
    """Read up to `NUM_FRAMES` images from the topics that the world-model node would subscribe to."""
    # Imported lazily, so that the other commands work without ROS.
    import rclpy
    from sensor_msgs.msg import CameraInfo, Image

    from cap_perception.depth_subscriber import DepthSubscriber
    from cap_ros import conversion
    from cap_ros.node_runner import open_temporary_node

    arrivals: list[tuple[float, Image]] = []
    camera_infos: list[CameraInfo] = []

    def on_image(image: Image) -> None:
        arrivals.append((time.monotonic(), image))

    with open_temporary_node("cap_doctor") as node:
        selector = DepthSubscriber(
            node, config.depth_topic, config.camera_info_topic, on_image, camera_infos.append
        ).selector
        deadline_s = time.monotonic() + TOPIC_TIMEOUT_S
        while not (len(arrivals) >= NUM_FRAMES and camera_infos) and time.monotonic() < deadline_s:
            rclpy.spin_once(node, timeout_sec=0.1)
    if len(arrivals) < 2:
        raise CapError(selector.describe_missing_images())
    if not camera_infos:
        raise CapError(f"No camera info on {selector.topics.camera_info}. Publish it, or set `camera_info_topic`.")
    arrival_times_s, messages = map(list, zip(*arrivals[-NUM_FRAMES:]))
    images = list(map(conversion.depth_from_message, messages))
    intrinsics = conversion.intrinsics_from_message(camera_infos[-1])
    return DepthSequence(images, arrival_times_s, intrinsics, topic=selector.topics.image)


def check_camera(
    sequence: DepthSequence, camera_spec: CameraSpec, stationary_state: bytes | None
) -> list[DiagnosticStatus]:
    """Run those of `CHECK_NAMES` whose prerequisites pass.

    Args:
        sequence: At least two images.
        camera_spec: The camera that the bundle was trained with.
        stationary_state: A `LowState` snapshot, which the mount checks need; None unless the robot was stationary.
    """
    resampler = DepthResampler(sequence.intrinsics, camera_spec.intrinsics)
    images_m = np.array([resampler(image) for image in sequence.images])
    image_status = _check_images(images_m, camera_spec)
    statuses = [_check_mode(sequence, resampler.coverage), _check_usb(sequence.usb_version), image_status]
    if image_status.level is Level.ERROR:
        return statuses
    if stationary_state is None:
        return [*statuses, DiagnosticStatus("mount angle", Level.STALE, "Needs the state of a stationary robot.")]
    state = LowState()
    state.restore_snapshot(stationary_state)
    return statuses + _check_mount(np.median(images_m, axis=0), camera_spec, state)


def _check_mode(sequence: DepthSequence, coverage: float) -> DiagnosticStatus:
    """Check the frame rate, and `coverage`: the fraction of the trained field of view that the camera covers."""
    rate_hz = (len(sequence.images) - 1) / (sequence.arrival_times_s[-1] - sequence.arrival_times_s[0])
    width, height = sequence.intrinsics.width, sequence.intrinsics.height
    values = {"width": width, "height": height, "rate_hz": rate_hz, "coverage": coverage}
    source = f" on {sequence.topic}" if sequence.topic else ""
    message = f"{width}×{height} at {rate_hz:.0f} Hz{source}, covering {coverage:.0%} of the trained field of view."
    if rate_hz < MIN_FRAME_RATE_HZ:
        return DiagnosticStatus("camera", Level.ERROR, f"{message} Select a 30 Hz mode, and check the cable.", values)
    if coverage < MIN_COVERAGE:
        return DiagnosticStatus("camera", Level.ERROR, f"{message} Use a wider mode, such as 480×270.", values)
    if sequence.holders:
        message += f" The depth stream works, but a shared camera is never reset. {describe_holders(sequence.holders)}"
        return DiagnosticStatus("camera", Level.WARN, message, values)
    return DiagnosticStatus("camera", Level.OK, message, values)


def _check_usb(version: str) -> DiagnosticStatus:
    if not version:
        return DiagnosticStatus("usb", Level.STALE, "Available only when `cap doctor` opens a physical camera.")
    if version < "3":
        message = f"USB {version} leaves little spare bandwidth. Use a USB 3 port and cable."
        return DiagnosticStatus("usb", Level.WARN, message)
    return DiagnosticStatus("usb", Level.OK, f"USB {version}.")


def _check_images(images_m: np.ndarray, camera_spec: CameraSpec) -> DiagnosticStatus:
    """Check that most of the preprocessed images ([N, H, W], m) are clear, and that at least half are distinct."""
    classifications = [classify_depth(image_m, None, camera_spec.far_m) for image_m in images_m]
    values = {"health": float(np.median([health for _, health in classifications]))}
    message = f"Depth is within range in {values['health']:.0%} of the image."
    if 2 * sum(status is DepthStatus.CLEAR for status, _ in classifications) <= len(classifications):
        return DiagnosticStatus("view", Level.ERROR, f"{message} Uncover the camera, and aim it at the floor.", values)
    if 2 * len(np.unique(images_m, axis=0)) < len(images_m):
        return DiagnosticStatus("view", Level.ERROR, "The image is frozen. Restart or reconnect the camera.", values)
    return DiagnosticStatus("view", Level.OK, message, values)


def _check_mount(depth_m: np.ndarray, camera_spec: CameraSpec, state: LowState) -> list[DiagnosticStatus]:
    """Check the mount's angles and height against the floor plane in a preprocessed image ([H, W], m)."""
    floor_m = fit_floor(depth_m, camera_spec)
    if floor_m is None:
        message = "No floor plane in the image. Face the robot toward 2 m of clear, level floor."
        return [DiagnosticStatus("mount angle", Level.WARN, message)]
    error = measure_mount(floor_m, state, camera_spec)
    angle_status = DiagnosticStatus(
        "mount angle",
        Level.OK if error.angles_in_range else Level.ERROR,
        error.describe_angles(),
        {"pitch_deg": error.pitch_deg, "roll_deg": error.roll_deg, "height_m": error.height_m},
    )
    if np.abs(state.tau_nm[: g1.NUM_LEG_MOTORS]).sum() < MIN_STANDING_TORQUE_NM:
        message = "Needs the robot on its feet, carrying its own weight."
        return [angle_status, DiagnosticStatus("mount height", Level.STALE, message)]
    message = f"{100 * error.height_m:+.1f} cm (trained within ±{100 * MAX_HEIGHT_M:.0f} cm)."
    if abs(error.height_m) <= MAX_HEIGHT_M:
        return [angle_status, DiagnosticStatus("mount height", Level.OK, message)]
    remedy = "Check that both feet are on the visible floor. If they are, move the camera or calibrate its depth."
    return [angle_status, DiagnosticStatus("mount height", Level.ERROR, f"{message} {remedy}")]
