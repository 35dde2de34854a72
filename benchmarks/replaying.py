"""Measures the speed of `cap replay` and `cap corrupt`, including startup, and the denoising gain on each terrain.

The generated bags show a level floor with 5 mm of noise, which compresses poorly. They need up to 4 GB in TMPDIR.
"""

from __future__ import annotations

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator

import cv2
import numpy as np
import tyro

from cap_bag.io.entries import (
    LOWSTATE_TYPE,
    TYPESTORE,
    BagMessage,
    RecordingLabel,
    Topic,
    make_message,
    make_standard_topic,
    serialize_message,
)
from cap_bag.io.images import COMPRESSED_IMAGE
from cap_bag.io.reader import open_bag
from cap_bag.io.writer import BagWriter
from cap_cli.commands.replay import ReplayCommand
from cap_cli.commands.sim import SimCommand
from cap_core.camera.intrinsics import CAMERA_INFO_TOPIC, DEPTH_TOPIC, Intrinsics
from cap_core.unitree.serialization import LowState
from cap_evaluation.latency import D435_480X270
from cap_evaluation.live.floor import make_floor_frames
from cap_ros import conversion

D435_848X480 = Intrinsics(848, 480, fx=424.0, fy=424.0, cx=424.0, cy=240.0)
INFO_TOPIC = make_standard_topic(CAMERA_INFO_TOPIC, conversion.CAMERA_INFO)
RAW_TOPIC = make_standard_topic(DEPTH_TOPIC, conversion.IMAGE)
PNG_TOPIC = make_standard_topic(f"{DEPTH_TOPIC}/compressedDepth", COMPRESSED_IMAGE)
LOWSTATE_TOPIC = Topic("/lowstate", LOWSTATE_TYPE)


def generate_camera_messages(duration_s: float, topic: Topic, intrinsics: Intrinsics) -> Iterator[BagMessage]:
    """Yield camera info and depth images at 30 Hz."""
    frames = make_floor_frames(31, intrinsics)
    png_payloads = [np.r_[np.zeros(12, np.uint8), cv2.imencode(".png", frame)[1].ravel()] for frame in frames]
    for index in range(round(30 * duration_s)):
        time_s, time_ns = index / 30, round(index / 30 * 1e9)
        image = conversion.depth_to_message(frames[index % 31], time_s, make_message)
        if topic is PNG_TOPIC:
            image = TYPESTORE.types[COMPRESSED_IMAGE](
                image.header, "16UC1; compressedDepth png", png_payloads[index % 31]
            )
        camera_info = conversion.intrinsics_to_message(intrinsics, time_s, make_message)
        yield BagMessage(INFO_TOPIC, time_ns, serialize_message(camera_info))
        yield BagMessage(topic, time_ns, serialize_message(image))


def write_cap_bag(path: Path, duration_s: float, sample_path: Path) -> None:
    """Write a CAP recording that loops the bag at `sample_path`, with its depth replaced by 480×270 images."""
    with open_bag(sample_path) as bag:
        other_topics = [topic for topic in bag.message_counts if topic not in (RAW_TOPIC, INFO_TOPIC)]
        sample_messages, label, period_ns = list(bag.read_messages(other_topics)), bag.label, bag.end_ns + 20_000_000
    looped_messages = (
        message._replace(time_ns=message.time_ns + repetition * period_ns)
        for repetition in itertools.count()
        for message in sample_messages
    )
    camera_messages = generate_camera_messages(duration_s, RAW_TOPIC, D435_480X270)
    _write_merged(path, [RAW_TOPIC, INFO_TOPIC, *other_topics], label, camera_messages, looped_messages)


def write_foreign_bag(path: Path, duration_s: float) -> None:
    """Write a third-party bag with 848×480 PNG images and Unitree's `/lowstate` at 1 kHz."""
    state = LowState()
    state.quat_wxyz[0] = 1
    payload = state.encode()
    state_messages = (BagMessage(LOWSTATE_TOPIC, time_ms * 10**6, payload) for time_ms in itertools.count())
    camera_messages = generate_camera_messages(duration_s, PNG_TOPIC, D435_848X480)
    _write_merged(path, [PNG_TOPIC, INFO_TOPIC, LOWSTATE_TOPIC], RecordingLabel(), camera_messages, state_messages)


def _write_merged(
    path: Path,
    topics: list[Topic],
    label: RecordingLabel,
    camera_messages: Iterator[BagMessage],
    other_messages: Iterator[BagMessage],
) -> None:
    """Merge both streams by time until `camera_messages` ends. `other_messages` must be infinite."""
    with BagWriter(path, topics, label) as writer:
        other_message = next(other_messages)
        for camera_message in camera_messages:
            while other_message.time_ns <= camera_message.time_ns:
                writer.write(other_message)
                other_message = next(other_messages)
            writer.write(camera_message)


def measure_command(name: str, duration_s: float, *arguments: object) -> None:
    """Run `cap` with `arguments` on a bag of `duration_s`, and print its real-time factor and peak memory."""
    start_s = time.perf_counter()
    command = [sys.executable, "-m", "cap_cli.main", *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak_kb = 0
    while child.poll() is None:  # Polled, because a child's ru_maxrss starts at its parent's value.
        status = Path(f"/proc/{child.pid}/status").read_text()
        peak_kb = int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM" in status else peak_kb
        time.sleep(0.02)
    assert child.returncode == 0
    real_time_factor = duration_s / (time.perf_counter() - start_s)
    print(f"{name:<64}{real_time_factor:6.1f}× real time{peak_kb / 1024:6.0f} MB", flush=True)


def measure_speed(minutes: tuple[float, ...] = (1, 10)) -> None:
    """Time each command on bags whose durations are `minutes`."""
    with tempfile.TemporaryDirectory() as directory:
        sample_path, bag_path, output_path = (Path(directory, name) for name in ("sample", "bag", "out"))
        SimCommand(terrain="stair", record_directory=str(sample_path)).run()
        for bag_type, duration_min in itertools.product(("recording, 480×270", "PNG 848×480, /lowstate"), minutes):
            duration_s, name = 60 * duration_min, f"{duration_min:g} min, {bag_type}"
            if "PNG" in bag_type:
                write_foreign_bag(bag_path, duration_s)
            else:
                write_cap_bag(bag_path, duration_s, sample_path)
            replay = ("replay", bag_path, "--report", Path(directory, "report"))
            measure_command(f"{name}: replay --no-video", duration_s, *replay, "--no-video")
            if duration_min == minutes[0]:
                measure_command(f"{name}: and --corrupt", duration_s, *replay, "--no-video", "--corrupt", "degraded:8")
                measure_command(f"{name}: replay", duration_s, *replay)
                measure_command(f"{name}: corrupt", duration_s, "corrupt", bag_path, output_path)
                shutil.rmtree(output_path)
            shutil.rmtree(bag_path)


def measure_denoising(seeds: int = 10) -> None:
    """Print the denoising gain (input RMSE / denoised RMSE) at degraded:8, over `seeds` corruption seeds."""
    with tempfile.TemporaryDirectory() as directory:
        options = {"corrupt": "degraded:8", "report_directory": Path(directory, "report"), "write_video": False}
        for terrain in ("stair", "flat", "gap", "platform", "hurdle", "mixed"):
            bag_path = str(Path(directory, terrain))
            SimCommand(terrain=terrain, record_directory=bag_path).run()
            results = [
                ReplayCommand(bag_path, seed=seed, **options).run().data["against_clean"] for seed in range(seeds)
            ]
            metrics = {key: [result[key] for result in results] for key in results[0]}
            gains = np.percentile(metrics["denoising_gain"], (50, 0, 100)).round(1)
            errors_m = [np.median(metrics[key]) for key in ("input_rmse_m", "denoised_rmse_m", "clean_denoised_rmse_m")]
            print(f"{terrain:<10}RMSE {np.round(errors_m, 2)}  gain (median, min, max) {gains}", flush=True)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"speed": measure_speed, "denoising": measure_denoising})
