import numpy as np

from cap_bag.replay.kinematic_model import apply_proprio
from cap_control.controller.command_source import CommandSource
from cap_core.robot.observation import build_proprio
from cap_core.unitree.serialization import LowState
from cap_core.utils.log_events import LogEventQueue
from cap_core.utils.rotation import compute_heading_rad


def test_apply_proprio_inverts_build_proprio(bundle):
    manifest, state, proprio = bundle.manifest, LowState(), np.linspace(-1, 1, 45, dtype=np.float32)
    proprio[3:9] = (0.36, -0.48, -0.8, 0.6, -0.2, 0.3)
    remote = apply_proprio(state, proprio, manifest)
    command_source = CommandSource(manifest.commands, manifest.control.heading_gain, 0.5, LogEventQueue())
    command = command_source.compute_command(0.0, remote, compute_heading_rad(state.quat_wxyz.tolist()))
    np.testing.assert_allclose(build_proprio(state, command, proprio[33:]), proprio, atol=1e-6)
