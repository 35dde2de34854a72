"""Builds small environments and trainers, and writes their state directly."""

import dataclasses
import functools

import numpy as np
import torch
import warp as wp

from cap_sim.scene.randomization import CameraRanges, RobotRanges
from cap_sim.terrains.courses import make_course
from cap_training.checkpoints.weights import read_weights
from cap_training.config import DeviceConfig
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.envs.assignment import PROFILE_NAMES, TERRAIN_NAMES, EnvAssignment
from cap_training.envs.config import CommandConfig, EpisodeConfig, HardwareConfig, SensorConfig, TaskConfig
from cap_training.envs.env import Env
from cap_training.physics.mujoco_warp.backend import MujocoWarpPhysics
from cap_training.presets import PRESETS
from cap_training.runners.adaptation_trainer import AdaptationTrainer
from cap_training.runners.ppo_trainer import PpoTrainer
from cap_training.storage.replay_buffer import ReplayBuffer, Transition

NOMINAL_TASK = TaskConfig(
    commands=CommandConfig(course_speed_m_s=(0.8, 0.8), course_slow_probability=0, course_stops=False),
    episode=EpisodeConfig(joint_scale=(1, 1), joint_offset_rad=0, push_m_s=0),
    sensors=SensorConfig(0, 0, 0, 0, frame_jitter_s=0, pitch_jitter_rad=0),
    robot=RobotRanges(0, 0, (1, 1), 0, 0, 0, 0),
    camera=CameraRanges(0, (0, 0, 0), (0, 0), (0, 0), 0),
    hardware=HardwareConfig(0, 0, 0, 0, 0),
)
"""No randomization and no sensor noise."""
RECIPE_OPTIONS = {
    "world_model__feature_weight": 6.0,
    "schedule__teacher_samples": 400.0,
    "ppo__symmetry_weight": 0.25,
    "ppo__muon": True,
}
"""The optional training aids, except Muon for the world model, whose large matrices take seconds per step on a CPU."""
FREQUENT_FAULTS = {"faults__feature_dropout": 1.0, "faults__late_latents": 0.5, "faults__dropped_frames": 0.3}


def replace_nested(config, **changes):
    """Like `dataclasses.replace`, where `a__b` names the attribute `b` of the attribute `a`."""
    for path, value in changes.items():
        name, _, subpath = path.partition("__")
        replacement = replace_nested(getattr(config, name), **{subpath: value}) if subpath else value
        config = dataclasses.replace(config, **{name: replacement})
    return config


def make_seeded_course(terrain="stair", difficulty=1.0, seed=0):
    return make_course(terrain, difficulty, np.random.default_rng(seed))


def make_env(courses, task=NOMINAL_TASK, profile="nominal", noise_level=0, seed=0):
    """Return one environment on each course, with the curricula disabled."""
    num_envs = len(courses)
    terrain_index = np.array([TERRAIN_NAMES.index(course.terrain) for course in courses])
    profile_index = np.full(num_envs, PROFILE_NAMES.index(profile))
    assignment = EnvAssignment(courses, 0, terrain_index, profile_index, np.full(num_envs, noise_level), seed)
    return Env(task, assignment, MujocoWarpPhysics, target_count=num_envs)


def write_arrays(struct, **values):
    """Write `values` into the arrays of a Warp struct, with broadcasting."""
    for name, value in values.items():
        getattr(struct, name).numpy()[...] = value


def place_robots(env, position_m, roll_pitch_yaw_rad=(0, 0, 0), **state):
    """Set every robot's pelvis pose in the course frame, and any other fields of `RobotState`."""
    write_arrays(env.robot_state, root_pose=(*position_m, *wp.quat_rpy(*map(float, roll_pitch_yaw_rad))), **state)
    env.physics.write_state(wp.full(env.num_envs, True, dtype=wp.bool))


def make_transition(num_envs, **values):
    """Return a `Transition` that has a frame, and is zero except for `values`."""
    buffers = ReplayBuffer(1, 1, Device(DeviceConfig(kind="cpu"))).data
    zeros = Transition(*(torch.zeros(num_envs, *buffer.shape[2:]) for buffer in buffers))
    return zeros._replace(**{"stoch": torch.zeros(num_envs, 1024), "has_frame": torch.ones(num_envs, 1), **values})


def make_tiny_config(preset="debug", **changes):
    sizes = {
        "num_envs": 4,
        "ppo__minibatches": 2,
        "ppo__epochs": 1,
        "task__curriculum__variant_count": 1,
        "world_model__updates": 1,
        "world_model__batch_size": 2,
        "world_model__sequence_length": 3,
        "world_model__num_replay_envs": 3,
        "world_model__replay_ticks": 8,
    }
    return replace_nested(PRESETS[preset], **{**sizes, **changes})


def make_trainer(config, start=None, device_type=Device):
    """`start` is the initial weights, and for an adaptation also the teacher's."""
    if config.adapt.enabled:
        return AdaptationTrainer(config, device_type(config.device), ProcessGroup(), start, start)
    return PpoTrainer(config, device_type(config.device), ProcessGroup(), start)


def run_iterations(trainer, count=1):
    for _ in range(count):
        trainer.run_iteration()
        trainer.progress = trainer.progress.advance(trainer.config, trainer.samples_per_iteration, 0.0)
    return trainer


def clone_tensors(tensors):
    return {name: tensor.clone() for name, tensor in tensors.items()}


def find_changed_names(before, after):
    return {name for name in before if not torch.equal(before[name], after[name])}


def assert_tensors_equal(actual, expected):
    assert actual.keys() == expected.keys()
    assert find_changed_names(actual, expected) == set()


@functools.lru_cache(None)
def load_default_weights():
    return read_weights("default")
