"""The gains, the camera and the command ranges of training, which a bundle's manifest records."""

from __future__ import annotations

from cap_core.bundle.manifest import CameraSpec, CommandRanges, ControlSpec
from cap_core.camera.intrinsics import FAR_M, NEAR_M, NETWORK_CAMERA
from cap_core.robot import g1
from cap_sim.terrains import TERRAINS
from cap_training.envs.config import TaskConfig

MAX_YAW_RATE_RAD_S = 1.0
MODE_MACHINES = (4, 5, 6, 10, 11, 12, 13, 14, 15, 16)
"""The G1 variants that have one of the two hip gearings used in training."""

CAMERA = CameraSpec(NETWORK_CAMERA, NEAR_M, FAR_M, g1.CAMERA_IN_PELVIS_M, g1.CAMERA_PITCH_RAD)
CONTROL = ControlSpec(
    default_pose=(-0.2, 0.0, 0.0, 0.42, -0.23, 0.0) * 2,
    kp=(100.0, 100.0, 100.0, 150.0, 40.0, 40.0) * 2,
    kd=(2.0, 2.0, 2.0, 4.0, 2.0, 2.0) * 2,
    action_scale=0.25,
    heading_gain=1.0,
    hold_pose=(0.0, 0.0, 0.0, 0.2, 0.2, 0.0, 1.28, 0.0, 0.0, 0.0, 0.2, -0.2, 0.0, 1.28, 0.0, 0.0, 0.0),
    hold_kp=(300.0,) * 3 + (100.0, 100.0, 50.0, 50.0, 20.0, 20.0, 20.0) * 2,
    hold_kd=(3.0,) * 3 + (2.0, 2.0, 2.0, 2.0, 1.0, 1.0, 1.0) * 2,
)


def compute_command_ranges(task: TaskConfig) -> CommandRanges:
    """Return the commands that `task` trains. Only open ground trains backward and lateral commands."""
    commands, terrain_weights = task.commands, task.curriculum.terrains.to_dict()
    has_open_ground = any(weight > 0 and TERRAINS[name].is_open_ground for name, weight in terrain_weights.items())
    speeds_m_s = (0.0, *commands.course_speed_m_s, *(commands.flat_vx_m_s if has_open_ground else ()))
    max_lateral_m_s = commands.flat_vy_m_s if has_open_ground else 0.0
    return CommandRanges(
        vx_m_s=(min(speeds_m_s), max(speeds_m_s)),
        vy_m_s=(0.0 - max_lateral_m_s, max_lateral_m_s),
        yaw_rate_rad_s=(-MAX_YAW_RATE_RAD_S, MAX_YAW_RATE_RAD_S),
    )
