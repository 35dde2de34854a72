"""The settings that an adaptation inherits from its initial weights (the student) and from its teacher."""

from __future__ import annotations

from dataclasses import replace

import msgspec
import torch

from cap_core.errors import CapError
from cap_training.algorithms.adaptation_config import TeacherConfig
from cap_training.checkpoints.migration import load_config
from cap_training.checkpoints.weights import POLICY_PREFIXES, Weights
from cap_training.config import TrainConfig
from cap_training.envs.specs import compute_command_ranges


def inherit_settings(preset: TrainConfig, student: Weights, teacher: Weights) -> TrainConfig:
    """Return `preset` with the student's method, faults and task, and with the camera of the teacher's training.

    The preset keeps its corruption profile weights and its number of course variants.
    """
    student_config, teacher_task = _parse_settings(student, "--init"), _parse_settings(teacher, "--teacher").task
    curriculum = replace(
        student_config.task.curriculum,
        profile_weights=preset.task.curriculum.profile_weights,
        variant_count=preset.task.curriculum.variant_count,
    )
    teacher_config = TeacherConfig(
        camera=teacher_task.camera,
        legs_in_image=teacher_task.sensors.legs_in_image,
        frame_jitter_s=teacher_task.sensors.frame_jitter_s,
        pitch_jitter_rad=teacher_task.sensors.pitch_jitter_rad,
        d435_probability=teacher_task.hardware.d435_probability,
        clip_before_noise="adapt" not in teacher.settings,  # Format 4 added this key, and moved the clip.
    )
    return replace(
        preset,
        method=student_config.method,
        faults=student_config.faults,
        task=replace(student_config.task, curriculum=curriculum),
        adapt=replace(preset.adapt, teacher=teacher_config),
    )


def require_same_policy(config: TrainConfig, student: Weights, teacher: Weights) -> None:
    """Raise `CapError` if `config` or `teacher` does not match the student's actor, which adaptation does not train."""
    student_config = _parse_settings(student, "--init")
    if config.method != student_config.method:
        raise CapError("--method.* differs from that of --init, but adaptation keeps the architecture. Omit it.")
    expected, actual = compute_command_ranges(student_config.task), compute_command_ranges(config.task)
    if actual != expected:
        raise CapError(
            f"--task.commands.* and --task.curriculum.terrains.flat give {actual}, but the actor of --init was trained "
            f"for {expected}. Adaptation does not train the actor, so omit them."
        )
    for name, tensor in student.tensors.items():
        if name.startswith(POLICY_PREFIXES) and not torch.equal(tensor.half(), teacher.tensors[name].half()):
            raise CapError(
                f"--teacher and --init have different actors: '{name}' differs. "
                "Set --teacher to the weights that --init was adapted from, or omit it."
            )


def _parse_settings(weights: Weights, flag: str) -> TrainConfig:
    if "task" not in weights.settings:
        raise CapError(
            f"{flag} has no record of the camera and the commands that it was trained with, so it cannot be adapted. "
            "Use weights or a bundle that cap-train wrote."
        )
    try:
        return load_config(weights.settings)
    except msgspec.ValidationError as error:
        raise CapError(f"{flag} has invalid training settings: {error}.") from None
