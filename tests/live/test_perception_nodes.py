import array
import itertools
import shutil
import time

import numpy as np
import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo, Image, Joy

from cap_bag.io.realsense_recording import write_realsense_recording
from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC, NETWORK_CAMERA
from cap_core.camera.preprocessing import DepthResampler
from cap_core.messages import FrameUse, StepRequest
from cap_evaluation.latency import D435_480X270
from cap_perception.depth_subscriber import DepthSubscriber
from cap_ros import conversion, qos, topics
from processes import TIMEOUT_S

SCENES_MM = np.random.default_rng(0).integers(0, 3000, (15, 270, 480), np.uint16)
RESAMPLED_M = [DepthResampler(D435_480X270, NETWORK_CAMERA)(scene) for scene in SCENES_MM]


def request_latents(node):
    publisher = node.create_publisher(Joy, topics.STEP, 1)
    zeros = np.zeros(512), np.zeros(45), np.zeros((5, 12))
    node.call_periodically(
        lambda: publisher.publish(conversion.step_to_message(StepRequest(3, 4, time.time() - 0.08, False, *zeros)))
    )


def publish_depth_stream(node, profile, to_message, with_info=True, namespace="/camera/camera/depth"):
    image_publisher = node.create_publisher(Image, f"{namespace}/image_rect_raw", profile)
    info_publisher = node.create_publisher(CameraInfo, f"{namespace}/camera_info", profile)
    scenes = itertools.cycle(SCENES_MM)

    def publish_frame():
        if with_info:
            info_publisher.publish(conversion.intrinsics_to_message(D435_480X270, time.time()))
        image_publisher.publish(to_message(next(scenes)))

    node.call_periodically(publish_frame)


def make_millimeter_image(scene_mm):
    return conversion.depth_to_message(scene_mm, time.time())


def make_padded_big_endian_float_image(scene_mm):
    """The image is in meters, and its stamp is from another clock."""
    meters = np.pad(np.where(scene_mm > 0, scene_mm / 1000, np.nan), ((0, 0), (0, 3)))
    message = conversion.depth_to_message(meters.astype("f4"), time.monotonic())
    message.width, message.is_bigendian, message.data = 480, 1, array.array("B", meters.astype(">f4").tobytes())
    return message


def make_color_image(scene_mm):
    message = make_millimeter_image(scene_mm)
    message.encoding = "yuv422"
    return message


def matches_any_scene(image):
    return any(np.array_equal(conversion.depth_from_message(image), resampled) for resampled in RESAMPLED_M)


@pytest.mark.parametrize(
    ("profile", "to_message"),
    [(qos.RELIABLE, make_millimeter_image), (qos.make_best_effort_profile(1), make_padded_big_endian_float_image)],
)
def test_network_input_is_independent_of_qos_and_encoding(start_process, node, bundle, profile, to_message):
    inputs = node.collect_messages(Image, topics.DEPTH_INPUT)
    denoised = node.collect_messages(Image, topics.DEPTH_DENOISED)
    latents = node.collect_messages(Joy, topics.LATENT)
    start_process("cap_perception", "world_model")
    publish_depth_stream(node, profile, to_message)
    request_latents(node)
    assert matches_any_scene(inputs.wait_for(lambda image: any(image.data)))
    latent = conversion.latent_from_message(latents.wait_for(lambda message: message.buttons[3] == FrameUse.FRAME))
    assert (latent.session, latent.tick, latent.bundle_tag) == (3, 4, bundle.tag)
    denoised_m = conversion.depth_from_message(denoised.wait_for())
    assert denoised_m.shape == (48, 64)
    assert 0.2 <= denoised_m.min() < denoised_m.max() <= 2.5


@pytest.mark.parametrize(
    ("to_message", "with_info", "cause"),
    [
        (make_color_image, True, "Unsupported depth encoding 'yuv422'. Publish 16UC1"),
        (make_millimeter_image, False, "no camera info"),
    ],
)
def test_unusable_stream_warns_once_and_counts_as_outage(start_process, node, to_message, with_info, cause):
    latents = node.collect_messages(Joy, topics.LATENT)
    world_model = start_process("cap_perception", "world_model")
    publish_depth_stream(node, qos.RELIABLE, to_message, with_info)
    request_latents(node)
    world_model.wait_for_log(cause)
    latents.wait_for(start=len(latents) + 15)
    assert {message.buttons[3] for message in latents} == {FrameUse.OUTAGE}
    assert world_model.stop() == 0
    assert len(world_model.get_warnings_and_errors()) == 1


def test_reads_only_depth_topic_unless_user_chose_another(start_process, node):
    inputs = node.collect_messages(Image, topics.DEPTH_INPUT)
    publish_depth_stream(node, qos.RELIABLE, make_millimeter_image, namespace="/camera/depth")
    configured = start_process("cap_perception", "world_model", depth_topic=DEPTH_TOPIC)
    detecting = start_process("cap_perception", "world_model")
    request_latents(node)
    configured.wait_for_log("Published depth topics: /camera/depth/image_rect_raw.")
    detecting.wait_for_log("from /camera/depth/image_rect_raw and camera info from /camera/depth/camera_info")
    assert matches_any_scene(inputs.wait_for(lambda image: any(image.data)))
    assert not any("Reading depth" in line for line in configured.log)


def test_remapped_depth_topic_is_never_replaced(node):
    publish_depth_stream(node, qos.RELIABLE, make_millimeter_image, namespace="/camera/depth")
    arguments = ["--ros-args", "-r", f"{DEPTH_TOPIC}:=/head/silent"]
    remapped_node = rclpy.create_node("remapped", context=node.context, cli_args=arguments)
    selector = DepthSubscriber(remapped_node, "", "", print, print).selector
    executor, deadline_s = SingleThreadedExecutor(context=node.context), time.monotonic() + TIMEOUT_S
    executor.add_node(remapped_node)
    while not selector.needs_user_choice and selector.topics.image == DEPTH_TOPIC and time.monotonic() < deadline_s:
        executor.spin_once(0.1)
    remapped_node.destroy_node()
    assert selector.needs_user_choice
    assert selector.topics.image == DEPTH_TOPIC


def test_camera_node_reconnects_and_applies_depth_scale(start_process, node, tmp_path):
    images, infos = node.collect_messages(Image, DEPTH_TOPIC), node.collect_messages(CameraInfo, CAMERA_INFO_TOPIC)
    inputs = node.collect_messages(Image, topics.DEPTH_INPUT)
    write_realsense_recording(tmp_path / "original.db3", SCENES_MM * 10, D435_480X270, meters_per_unit=0.0001)
    camera = start_process("cap_perception", "camera", playback=tmp_path / "plugged.db3")
    camera.wait_for_log("Cannot play")
    shutil.copy(tmp_path / "original.db3", tmp_path / "copy.db3").replace(tmp_path / "plugged.db3")
    camera.wait_for_log("The camera is streaming")

    image = images.wait_for(start=2 * len(SCENES_MM))  # The recording has looped.
    assert (image.encoding, image.width, image.height) == ("16UC1", 480, 270)
    assert any(np.array_equal(conversion.depth_from_message(image), scene) for scene in SCENES_MM)
    assert vars(conversion.intrinsics_from_message(infos.wait_for())) == pytest.approx(vars(D435_480X270))
    start_process("cap_perception", "world_model")
    request_latents(node)
    assert matches_any_scene(inputs.wait_for(lambda image: any(image.data)))
    assert camera.stop() == 0


def test_missing_camera_warns_once(start_process):
    camera = start_process("cap_perception", "camera", serial="none-such")
    camera.wait_for_log("Trying again")
    assert camera.stop() == 0
    (message,) = camera.get_warnings_and_errors()
    assert "No RealSense camera found. Plug it in" in message or "Set `serial`" in message
