"""Buffers the data for a video during a run. Rendering follows the run, so that it cannot slow the run down."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from cap_core.utils.public_keys import get_key, public_field

VIDEO_FPS = 25


@dataclass
class FrameBuffer:
    """MuJoCo's `qpos` at `VIDEO_FPS` from time 0, and the world model's [48, 64] images with their simulated times."""

    poses: list[np.ndarray] = public_field("poses", default_factory=list)
    input_times_s: list[float] = public_field("input_times_s", default_factory=list)
    inputs_m: list[np.ndarray] = public_field("inputs_m", default_factory=list)
    denoised_times_s: list[float] = public_field("denoised_times_s", default_factory=list)
    denoised_m: list[np.ndarray] = public_field("denoised_m", default_factory=list)

    def add_pose(self, time_s: float, qpos: np.ndarray) -> None:
        """Store a copy of `qpos` if a video frame is due."""
        if time_s * VIDEO_FPS >= len(self.poses):
            self.poses.append(qpos.copy())

    def add_input(self, time_s: float, depth_m: np.ndarray) -> None:
        """Store an input image of the world model."""
        self.input_times_s.append(time_s)
        self.inputs_m.append(depth_m)

    def add_denoised(self, time_s: float, depth_m: np.ndarray) -> None:
        """Store a reconstruction by the world model."""
        self.denoised_times_s.append(time_s)
        self.denoised_m.append(depth_m)

    def save(self, path: Path) -> None:
        """Write an `.npz` file, to pass the buffer to another process."""
        np.savez(path, **{get_key(field): getattr(self, field.name) for field in fields(self)})

    @classmethod
    def load(cls, path: Path) -> FrameBuffer:
        """Read a file that `save` wrote."""
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**{field.name: list(arrays[get_key(field)]) for field in fields(cls)})
