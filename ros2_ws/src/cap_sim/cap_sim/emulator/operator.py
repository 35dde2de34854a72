"""A scripted operator that takes the robot from the gantry to walking with the remote alone. It needs no physics."""

from __future__ import annotations

import itertools
import math
from typing import Callable, Iterator, Protocol

import numpy as np

from cap_core.bundle.manifest import CommandRanges
from cap_core.errors import CapError
from cap_core.messages import ControlRecord, SafetyCondition
from cap_core.robot.g1 import NUM_LEG_MOTORS
from cap_core.unitree import remote
from cap_core.unitree.remote import Remote
from cap_core.utils.rotation import compute_heading_rad
from cap_sim.config import OperatorMode
from cap_sim.emulator.firmware import Firmware
from cap_sim.emulator.firmware_modes import FirmwareMode

PRESS_DURATION_S = 0.1
RETRY_INTERVAL_S = 2.0
ARMING_DELAY_S = 1.2
"""Time for the motor link to listen for foreign publishers before it can be armed."""
TURN_STICK_DEFLECTION = 0.5


class Gantry(Protocol):
    """The gantry controls that the operator uses."""

    def lower(self) -> bool:
        """Lower the robot by one increment, and return True once it stands on the ground."""

    def release(self) -> None:
        """Detach the robot."""


class ScriptedOperator:
    """Repeats each button press until it takes effect, so the stack's nodes may start in any order and at any time."""

    def __init__(
        self,
        firmware: Firmware,
        gantry: Gantry,
        mode: OperatorMode,
        ranges: CommandRanges,
        speed_m_s: float,
        blind_walk: bool = False,
    ) -> None:
        if speed_m_s > ranges.vx_m_s[1]:
            raise CapError(f"speed is {speed_m_s} m/s, but the bundle is trained up to {ranges.vx_m_s[1]}. Lower it.")
        self.walk_start_s: float | None = None
        self.is_camera_connected = True
        """While this is False, the operator waits before arming."""
        self.stop_reason = SafetyCondition.NONE
        self.stop_reasons: list[SafetyCondition] = []
        """The reason for each forced stand so far."""
        self._stop_condition_active = False
        self._idle_remote = Remote(remote.BLIND_WALK * blind_walk)
        self._firmware, self._gantry, self._ranges = firmware, gantry, ranges
        self._forward_remote = self._idle_remote._replace(left_y=speed_m_s / ranges.vx_m_s[1] if speed_m_s else 0.0)
        self._now_s = 0.0
        self._script = itertools.repeat(Remote()) if mode == "none" else self._run_script(mode)

    def update(self, now_s: float) -> Remote:
        """Advance the script, and return the state of the remote at `now_s`."""
        self._now_s = now_s
        return next(self._script)

    def on_control_record(self, record: ControlRecord) -> None:
        """Track whether the controller forces a stand, and whether the cause is still present."""
        if record.stop_reason not in (SafetyCondition.NONE, self.stop_reason):
            self.stop_reasons.append(record.stop_reason)
        self.stop_reason, self._stop_condition_active = record.stop_reason, record.stop_condition_active

    def hold_remote(self, remote_state: Remote) -> None:
        """Abandon the script, and send `remote_state` from now on."""
        self._script = itertools.repeat(remote_state)

    def _run_script(self, mode: OperatorMode) -> Iterator[Remote]:
        firmware = self._firmware
        yield from self._release_factory_controller()
        check_count = firmware.mode_check_count
        yield from self._hold_for(
            Remote(), math.inf, until=lambda: firmware.mode_check_count > check_count and self.is_camera_connected
        )
        yield from self._hold_for(Remote(), ARMING_DELAY_S)
        yield from self._press_until(remote.ARM, lambda: firmware.accepted_count > 0)
        yield from self._press_until(remote.STAND_UP, lambda: bool(firmware.command.kp.any()))
        while True:  # The stand-up trajectory has ended once the joint targets are constant.
            pose_rad = firmware.command.q_rad.copy()
            yield from self._hold_for(Remote(), 0.2)
            if np.array_equal(pose_rad, firmware.command.q_rad):
                break
        yield from self._hold_for(Remote(), math.inf, until=self._gantry.lower)
        yield from self._hold_for(Remote(), 0.3)
        leg_pose_rad = pose_rad[:NUM_LEG_MOTORS]
        yield from self._press_until(
            remote.WALK, lambda: not np.allclose(leg_pose_rad, firmware.command.q_rad[:NUM_LEG_MOTORS], atol=1e-3)
        )
        self._gantry.release()
        self.walk_start_s = self._now_s
        if mode == "course":
            yield from self._align_with_course()
        yield from self._drive_robot(mode)

    def _release_factory_controller(self) -> Iterator[Remote]:
        """Enter debug mode. A robot that stands under the factory controller must be damped first."""
        state_machine = self._firmware.state_machine
        yield from self._hold_for(
            Remote(state_machine.damping_chord), math.inf, until=lambda: state_machine.mode is not FirmwareMode.STANDING
        )
        yield from self._press_until(remote.FACTORY_RELEASE, lambda: state_machine.is_released)

    def _drive_robot(self, mode: OperatorMode) -> Iterator[Remote]:
        """Walk, and resume after a forced stand once its cause is gone. A stop requested over ROS is never resumed."""
        walking_remote = self._forward_remote if mode == "course" else self._idle_remote
        while True:
            if mode == "cmd_vel":
                yield from self._hold_for(Remote(), PRESS_DURATION_S)
                yield from self._hold_for(Remote(remote.HAND_OVER), PRESS_DURATION_S)
            yield from self._hold_for(walking_remote, math.inf, until=lambda: bool(self.stop_reason))
            yield from self._hold_for(
                self._idle_remote,
                math.inf,
                until=lambda: not self._stop_condition_active and self.stop_reason is not SafetyCondition.REQUEST,
            )
            yield from self._press_until(remote.WALK, lambda: not self.stop_reason or self._stop_condition_active)

    def _align_with_course(self) -> Iterator[Remote]:
        """Turn the target heading to the course's x axis, once. The protocol allows no steering after that."""
        turn_rad = -compute_heading_rad(self._firmware.state.quat_wxyz.tolist())
        rate_rad_s = TURN_STICK_DEFLECTION * self._ranges.yaw_rate_rad_s[turn_rad > 0]
        if rate_rad_s:
            remote_state = self._forward_remote._replace(right_x=-math.copysign(TURN_STICK_DEFLECTION, turn_rad))
            yield from self._hold_for(remote_state, turn_rad / rate_rad_s)

    def _hold_for(self, remote_state: Remote, duration_s: float, until: Callable[[], bool] = bool) -> Iterator[Remote]:
        """Yield `remote_state` for `duration_s`, or until `until` returns True. The default never does."""
        end_s = self._now_s + duration_s
        while self._now_s < end_s and not until():
            yield remote_state

    def _press_until(self, buttons: int, is_done: Callable[[], bool]) -> Iterator[Remote]:
        while not is_done():
            yield from self._hold_for(Remote(), PRESS_DURATION_S, is_done)
            yield from self._hold_for(Remote(buttons), PRESS_DURATION_S, is_done)
            yield from self._hold_for(Remote(), RETRY_INTERVAL_S, is_done)
