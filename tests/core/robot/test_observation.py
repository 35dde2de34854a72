import numpy as np

from cap_core.robot.observation import build_proprio
from cap_core.unitree.serialization import LowState


def test_proprio_layout():
    state = LowState()
    state.quat_wxyz[0], state.gyro_rad_s[:] = 1, (1, 2, 3)
    state.q_rad[:], state.dq_rad_s[:] = np.arange(100, 129), np.arange(200, 229)
    expected = [1, 2, 3, 0, 0, -1, 4, 5, 6, *range(100, 112), *range(200, 212), *range(300, 312)]
    assert build_proprio(state, (4, 5, 6), np.arange(300, 312)).tolist() == expected
