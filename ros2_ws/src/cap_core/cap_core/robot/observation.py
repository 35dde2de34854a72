"""The rates, sizes and layout of the networks' inputs. All values are in SI units; the graphs scale them."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.unitree.serialization import LowState

CONTROL_PERIOD_S = 0.02
STEPS_PER_TICK = 5
"""Control steps in one world-model tick."""
TICK_PERIOD_S = STEPS_PER_TICK * CONTROL_PERIOD_S
OUTAGE_TICKS = 3
"""The number of ticks without a frame or a latent that counts as an outage instead of a delay."""
PLAYBACK_RATE_RANGE = (0.1, 4.0)
"""The (min, max) bag playback rate that the nodes support."""

PROPRIO_SIZE = 45
HISTORY_STEPS = 5
DETER_SIZE = 512
NUM_EXPERTS = 4
DEPTH_SHAPE = (48, 64)

ANGULAR_VELOCITY = slice(0, 3)
GRAVITY = slice(3, 6)
COMMAND = slice(6, 9)
JOINT_ANGLE = slice(9, 21)
JOINT_VELOCITY = slice(21, 33)
PREVIOUS_ACTION = slice(33, 45)


def make_standing_proprio(pose_rad: Sequence[float]) -> np.ndarray:
    """Return the proprioception, float32 [45], of an upright, stationary robot with the leg angles `pose_rad` [12]."""
    proprio = np.zeros(PROPRIO_SIZE, np.float32)
    proprio[GRAVITY], proprio[JOINT_ANGLE] = (0, 0, -1), pose_rad
    return proprio


def build_proprio(state: LowState, command: Sequence[float], previous_action: np.ndarray) -> np.ndarray:
    """Assemble the proprioceptive observation (Eq. 1).

    Args:
        state: The robot's state.
        command: (vx in m/s, vy in m/s, yaw rate in rad/s).
        previous_action: The policy's previous output, [12].

    Returns:
        float32 [45], laid out by this module's slices. Angular velocity and gravity are in the pelvis frame.
    """
    proprio = np.empty(PROPRIO_SIZE, np.float32)
    proprio[ANGULAR_VELOCITY] = state.gyro_rad_s
    proprio[GRAVITY] = state.gravity
    proprio[COMMAND] = command
    proprio[JOINT_ANGLE] = state.q_rad[:NUM_LEG_MOTORS]
    proprio[JOINT_VELOCITY] = state.dq_rad_s[:NUM_LEG_MOTORS]
    proprio[PREVIOUS_ACTION] = previous_action
    return proprio
