"""Plays bags through the live nodes."""

import itertools
import json

import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image, Joy

from cap_cli.commands.sim import SimCommand
from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC, NETWORK_CAMERA
from cap_core.messages import NO_SESSION, ControllerState, FrameUse
from cap_core.unitree.serialization import LowCmd
from cap_evaluation.live.harness import ROS_DOMAIN
from cap_ros import conversion, qos, topics
from foreign_bags import SCENE_MM, START_NS, CameraStream, generate_lowstate_messages, read_bag, write_bag

SCENE_M = SCENE_MM / np.float32(1000)


def play_messages(node, messages, types):
    """Emulate `ros2 bag play --loop`: publish the recorded bytes, with their original stamps, order and rate."""
    publishers = {
        topic: node.create_publisher(conversion.get_message_class(name), topic, qos.RELIABLE)
        for topic, name in types.items()
    }
    ordered = sorted((time_ns, topic, data) for topic in types for time_ns, data in messages[topic])
    batches = [[] for _ in range((ordered[-1][0] - ordered[0][0]) * 30 // 10**9 + 1)]
    for time_ns, topic, data in ordered:
        batches[(time_ns - ordered[0][0]) * 30 // 10**9].append((topic, data))
    batch_cycle = itertools.cycle(batches)
    node.call_periodically(lambda: [publishers[topic].publish(data) for topic, data in next(batch_cycle)])


def matches_any_scene(image):
    return any(np.array_equal(conversion.depth_from_message(image), scene_m) for scene_m in SCENE_M)


CAMERA_TOPIC_TYPES = {DEPTH_TOPIC: conversion.IMAGE, CAMERA_INFO_TOPIC: conversion.CAMERA_INFO}


def test_world_model_runs_alone_on_played_depth(start_process, node, tmp_path):
    inputs, latents = node.collect_messages(Image, topics.DEPTH_INPUT), node.collect_messages(Joy, topics.LATENT)
    denoised = node.collect_messages(Image, topics.DEPTH_DENOISED)
    start_process("cap_perception", "world_model")
    bag = write_bag(tmp_path / "bag", CameraStream(DEPTH_TOPIC, CAMERA_INFO_TOPIC, duration_s=0.62))
    play_messages(node, read_bag(bag), CAMERA_TOPIC_TYPES)
    inputs.wait_for(matches_any_scene, start=5)
    assert conversion.depth_from_message(denoised.wait_for()).shape == (48, 64)
    latent = conversion.latent_from_message(latents.wait_for(lambda message: message.buttons[1] >= 5))
    assert latent.session == NO_SESSION


def test_played_recording_reproduces_latents(start_process, node, tmp_path):
    SimCommand(terrain="flat", record_directory=str(tmp_path / "bag")).run()
    walking_messages = {
        topic: [(time_ns, data) for time_ns, data in messages if 7e9 < time_ns < 9e9]
        for topic, messages in read_bag(tmp_path / "bag").items()
    }
    recorded = [deserialize_message(data, Joy) for _, data in walking_messages[topics.LATENT]]
    latents = node.collect_messages(Joy, topics.LATENT)
    start_process("cap_perception", "world_model")
    play_messages(node, walking_messages, {**CAMERA_TOPIC_TYPES, topics.STEP: conversion.JOY})
    for expected in recorded[5::5]:
        assert expected.buttons[3] == FrameUse.FRAME
        latents.wait_for(lambda latent, expected=expected: latent.axes == expected.axes)


def test_cap_play_loops_and_never_publishes_lowcmd(start_process, node, tmp_path):
    command = LowCmd()
    command.kp[:] = 100
    commands = [
        ("/lowcmd", "unitree_hg/msg/LowCmd", START_NS + ms * 10**6, command.encode()) for ms in range(0, 600, 2)
    ]
    stream = CameraStream(
        "/d/depth/compressedDepth", "/d/info", NETWORK_CAMERA, image_format="16UC1; compressedDepth", duration_s=0.62
    )
    bag = write_bag(tmp_path / "bag", stream, raw_messages=[*generate_lowstate_messages(), *commands])
    records, inputs = node.collect_messages(Joy, topics.CONTROL), node.collect_messages(Image, topics.DEPTH_INPUT)
    launch = start_process("cap", "play", bag, "--loop", "--rate", 0.5, "--ros-domain", ROS_DOMAIN, "--dds-domain", 43)
    inputs.wait_for(matches_any_scene)
    record = conversion.record_from_message(records.wait_for_next(lambda message: message.axes[6] == 0.25))
    assert (record.state, record.gate.sum()) == (ControllerState.SILENT, pytest.approx(1))
    np.testing.assert_allclose(record.proprio[:7], [0.1, 0.2, 0.3, 0.96, 0, -0.28, 0.25], atol=1e-5)
    launch.wait_for_log("Playing 0.6 s at 0.5× speed")
    launch.log.wait_for_next(lambda line: "Playing" in line)
    assert not {"/lowcmd", "/lowstate", stream.topic} & set(dict(node.get_topic_names_and_types()))
    link = json.loads(launch.find_descendant("cap_control.motor_link.process").cmdline()[-1])
    assert (link["dry_run"], link["interface"], link["dds_domain"]) == (True, "lo", 43)
    assert launch.stop() == 0


def test_nodes_exit_at_end_of_bag(start_process, tmp_path):
    bag = write_bag(tmp_path / "bag", CameraStream())
    launch = start_process("cap", "play", bag, "--ros-domain", ROS_DOMAIN, "--dds-domain", 43)
    assert launch.wait() == 0
    assert sum("Playing" in line for line in launch.log) == 1


@pytest.mark.parametrize("option", ["--dds-domain", "--ros-domain"])
def test_cap_play_rejects_domain_0(start_process, tmp_path, option):
    launch = start_process("cap", "play", write_bag(tmp_path / "bag", CameraStream()), option, 0)
    assert launch.wait() == 2
    assert "between 1 and" in launch.log[0]
