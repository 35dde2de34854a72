"""Records a closed-loop trial as a bag, on simulated time, in the same form as the recorder node."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Iterator

import numpy as np

from cap_bag.io.entries import BagMessage, RecordingLabel, make_message, serialize_message
from cap_bag.io.writer import BagWriter
from cap_bag.recorder.contents import embed_bundle, get_recorded_topics
from cap_control.controller.diagnostics import get_statuses
from cap_control.controller.state_machine import Controller, ControlOutput
from cap_control.motor_link.protocol import LinkReport
from cap_core.bundle.storage import Bundle
from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC, Intrinsics
from cap_core.diagnostics import STATUS_PERIOD_S
from cap_core.messages import DepthHealth, Latent
from cap_core.robot import g1
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.utils.files import atomic_write
from cap_ros import conversion, topics


class TrialRecorder:
    """Writes the messages that the live nodes would publish."""

    def __init__(self, writer: BagWriter, label: RecordingLabel) -> None:
        self._writer, self._topics = writer, get_recorded_topics(label)

    def on_frame(self, now_s: float, depth_mm: np.ndarray, intrinsics: Intrinsics) -> str:
        """Write a depth image ([H, W] uint16, mm) and its camera info. Returns its `Latent.image_id`."""
        image = conversion.depth_to_message(depth_mm, now_s, make_message)
        self._write_message(CAMERA_INFO_TOPIC, now_s, conversion.intrinsics_to_message(intrinsics, now_s, make_message))
        self._write_message(DEPTH_TOPIC, now_s, image)
        return conversion.format_stamp(image.header)

    def on_control(
        self, now_s: float, controller: Controller, report: LinkReport | None, output: ControlOutput
    ) -> None:
        """Write the controller's messages of one control step."""
        self._write_message(topics.CONTROL, now_s, conversion.record_to_message(output.record, factory=make_message))
        if output.request:
            self._write_message(topics.STEP, now_s, conversion.step_to_message(output.request, factory=make_message))
        if controller.has_fresh_state:
            state = controller.robot_state
            joints = conversion.joints_to_message(
                state, g1.get_variant(state.mode_machine).present, now_s, make_message
            )
            self._write_message(topics.JOINT_STATES, now_s, joints)
            self._write_message(topics.IMU, now_s, conversion.imu_to_message(state, now_s, make_message))
        if report and output.record.step % round(STATUS_PERIOD_S / CONTROL_PERIOD_S) == 0:
            statuses = get_statuses(controller, report, now_s, {})
            diagnostics = conversion.diagnostics_to_message(statuses, now_s, make_message)
            self._write_message(topics.DIAGNOSTICS, now_s, diagnostics)

    def on_perception(self, now_s: float, latent: Latent, depth_health: DepthHealth) -> None:
        """Write the world model's messages of one tick."""
        self._write_message(topics.LATENT, now_s, conversion.latent_to_message(latent, make_message))
        self._write_message(topics.HEALTH, now_s, conversion.health_to_message(depth_health, make_message))

    def _write_message(self, topic_name: str, now_s: float, message: conversion.Message) -> None:
        self._writer.write(BagMessage(self._topics[topic_name], round(now_s * 1e9), serialize_message(message)))


@contextlib.contextmanager
def record_trial(bag_directory: Path, bundle: Bundle) -> Iterator[TrialRecorder]:
    """Yield a recorder whose bag, with a copy of `bundle`, appears at `bag_directory` if the context exits normally."""
    label = RecordingLabel(
        bundle_identity=bundle.identity, depth_topic=DEPTH_TOPIC, camera_info_topic=CAMERA_INFO_TOPIC
    )
    recorded_topics = get_recorded_topics(label).values()
    with atomic_write(bag_directory) as staging_path, BagWriter(staging_path, recorded_topics, label) as writer:
        embed_bundle(bundle, staging_path)
        yield TrialRecorder(writer, label)
