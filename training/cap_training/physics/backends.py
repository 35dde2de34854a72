"""Selects a physics backend by name. Importing this module imports neither a simulator nor torch."""

from __future__ import annotations

import platform
from typing import TYPE_CHECKING, Literal

from cap_core.errors import CapError

if TYPE_CHECKING:
    from cap_training.physics.interface import PhysicsFactory

Simulator = Literal["mujoco", "isaacgym"]


def load_backend(sim: Simulator) -> PhysicsFactory:
    """Import the simulator `sim` and return its `Physics` class. For Isaac Gym, call this before importing torch."""
    if sim == "isaacgym":
        _import_isaac_gym()
        from cap_training.physics.isaac_gym.backend import IsaacGymPhysics

        return IsaacGymPhysics
    from cap_training.physics.mujoco_warp.backend import MujocoWarpPhysics

    return MujocoWarpPhysics


def _import_isaac_gym() -> None:
    """Isaac Gym raises RuntimeError on an unsupported Python version, and if its torch extension fails to build."""
    try:
        import isaacgym.gymapi
        import isaacgym.gymtorch  # noqa: F401
    except (ImportError, OSError, RuntimeError) as error:
        raise CapError(
            f"Cannot import Isaac Gym: {error}\n"
            f"It needs Python 3.8 (this is {platform.python_version()}), and must be imported before torch. "
            "Download Preview 4 from https://developer.nvidia.com/isaac-gym, and follow docs/how-to/isaac-gym.md."
        ) from None
