"""Samples the random parameters of a trial from its seed, as in the paper's B.1 and Tables A4 and A6."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from cap_sim.config import SceneConfig
from cap_sim.depth_noise.profiles import Severity, sample_severity
from cap_sim.emulator.faults import FAULT_RUN_UP_M
from cap_sim.scene.randomization import CameraParameters, CameraRanges, Hardware, RobotParameters, RobotRanges
from cap_sim.terrains.courses import EVALUATION_DIFFICULTY, Course, CourseOptions, make_course

START_XY_M = ((0.5, -0.15), (1.0, 0.15))
"""Opposite corners of the rectangle in which a trial starts."""
START_HEADING_RAD = 0.2


@dataclass(frozen=True)
class Episode:
    """One trial's course, start, robot and camera."""

    course: Course
    start_xy_m: np.ndarray
    start_heading_rad: float
    robot: RobotParameters
    camera: CameraParameters
    frame_phase: float
    """Time of the camera's first frame, as a fraction of the frame period."""
    severity: Severity
    d435: bool
    noise_seed: int


def sample_episode(scene: SceneConfig) -> Episode:
    """Sample an episode. Each component has a separate random stream, so a setting affects only its component."""
    course_rng, start_rng, robot_rng, camera_rng, noise_rng, gyro_rng = map(
        np.random.default_rng, np.random.SeedSequence(scene.seed).spawn(6)
    )
    difficulty = course_rng.uniform(*EVALUATION_DIFFICULTY)
    options = CourseOptions(math.radians(scene.angle), scene.clutter)
    gyro_bias_rad_s = tuple((scene.gyro_bias * gyro_rng.choice((-1, 1), 3)).tolist())
    hardware = Hardware(scene.mode_machine, scene.weak_ankles, scene.extra_delay, gyro_bias_rad_s)
    scale = float(scene.randomize)
    return Episode(
        course=make_course(
            scene.terrain, difficulty if scene.difficulty is None else scene.difficulty, course_rng, options=options
        ),
        start_xy_m=start_rng.uniform(*START_XY_M) - (FAULT_RUN_UP_M * (scene.fault != "none"), 0),
        start_heading_rad=start_rng.uniform(-START_HEADING_RAD, START_HEADING_RAD),
        robot=replace(RobotRanges().sample(robot_rng, scale), hardware=hardware),
        camera=CameraRanges().sample(camera_rng, scale=scale),
        frame_phase=start_rng.uniform(),
        noise_seed=int(noise_rng.integers(2**30)),
        severity=sample_severity(scene.depth, scene.terrain, noise_rng),
        d435=scene.d435,
    )
