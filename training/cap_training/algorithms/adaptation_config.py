"""Settings of adaptation. Its batch size, learning rate and replay buffer are set in `WorldModelConfig`."""

from __future__ import annotations

from dataclasses import dataclass, field

from cap_core.utils.settings import setting
from cap_sim.scene.randomization import CameraRanges

_WEIGHT = (0.0, 1e4)


@dataclass(frozen=True)
class TeacherConfig:
    """The teacher's camera. With --init, the defaults are the values that the teacher was trained with."""

    camera: CameraRanges = field(default_factory=CameraRanges)
    legs_in_image: bool = setting(True, "The teacher's --task.sensors.legs-in-image.")
    frame_jitter_s: float = setting(0.025, "The teacher's --task.sensors.frame-jitter-s.", (0.0, 0.05))
    pitch_jitter_rad: float = setting(0.015, "The teacher's --task.sensors.pitch-jitter-rad.", (0.0, 0.2))
    d435_probability: float = setting(0.3, "The teacher's --task.hardware.d435.", (0.0, 1.0), key="d435")
    clip_before_noise: bool = setting(
        False, "Clip depth before adding noise, as training did before checkpoint format 4.", key="clips_first"
    )


@dataclass(frozen=True)
class AdaptConfig:
    """Distillation of a teacher's world model into a student that uses this run's camera."""

    enabled: bool = setting(False, "Train only the world model, to match the teacher's outputs. Needs --init.")
    teacher: TeacherConfig = field(default_factory=TeacherConfig)
    feature_weight: float = setting(1.0, "Weight of the squared error of the actor's depth features.", _WEIGHT)
    action_weight: float = setting(0.5, "Weight of the squared error of the action.", _WEIGHT)
    state_weight: float = setting(0.02, "Weight of the squared error of the deterministic state.", _WEIGHT)
    kl_weight: float = setting(0.02, "Weight of the KL divergence between the two posteriors.", _WEIGHT)
