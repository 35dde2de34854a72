"""Converts the remote's sticks or `cmd_vel` into the policy's velocity command."""

from __future__ import annotations

import math
from typing import NamedTuple

from cap_core.bundle.manifest import CommandRanges
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.unitree.remote import Remote
from cap_core.utils.log_events import LogEventQueue
from cap_core.utils.rotation import wrap_angle

STICK_DEADBAND = 0.1


class Velocity(NamedTuple):
    """A velocity command in the robot's frame. Positive is forward, left and counterclockwise."""

    vx_m_s: float = 0.0
    vy_m_s: float = 0.0
    yaw_rate_rad_s: float = 0.0


def _clip(value: float, bounds: tuple[float, float]) -> float:
    return min(max(value, bounds[0]), bounds[1])


def _scale_stick(deflection: float, bounds: tuple[float, float]) -> float:
    if not abs(deflection) > STICK_DEADBAND:  # Also true for NaN.
        return 0.0
    return _clip(abs(deflection) * bounds[deflection > 0], bounds)


class CommandSource:
    """Selects the remote or `cmd_vel`, clips the command to the trained ranges, and holds the heading.

    The requested yaw rate is integrated into a target heading. The policy's yaw rate command is `heading_gain` times
    the heading error.
    """

    def __init__(
        self, ranges: CommandRanges, heading_gain: float, cmd_vel_timeout_s: float, log_events: LogEventQueue
    ) -> None:
        self._ranges = (ranges.vx_m_s, ranges.vy_m_s, ranges.yaw_rate_rad_s)
        self._heading_gain = heading_gain
        self._cmd_vel_timeout_s = cmd_vel_timeout_s
        self._log_events = log_events
        self.cmd_vel_enabled = False
        self._cmd_vel: tuple[float, Velocity] | None = None
        """The receive time in s and the value of the latest message."""
        self._target_heading_rad = 0.0
        self._is_turning = False

    def reset(self, heading_rad: float) -> None:
        """Select the remote, and set the target heading to `heading_rad`."""
        self.cmd_vel_enabled, self._cmd_vel, self._target_heading_rad = False, None, heading_rad

    def toggle_cmd_vel(self, heading_rad: float) -> None:
        """Switch between the remote and `cmd_vel`."""
        enabled = not self.cmd_vel_enabled
        self.reset(heading_rad)
        self.cmd_vel_enabled = enabled
        self._log_events.info(
            "cmd_vel has control. Y or any stick returns it to the remote." if enabled else "The remote has control."
        )

    def compute_stand_command(self, heading_rad: float) -> Velocity:
        """Return one step's command in a forced stand. It selects the remote and ends a turn, but holds the heading."""
        self.reset(heading_rad if self._is_turning else self._target_heading_rad)
        return self._track_heading(Velocity(), heading_rad)

    def on_cmd_vel(self, now_s: float, velocity: Velocity) -> None:
        """Store a `cmd_vel` message. One that is not finite is replaced by zero."""
        if not self.cmd_vel_enabled:
            self._log_events.set_fault("cmd_vel is ignored until the robot is walking and Y is pressed on the remote.")
            return
        if not all(map(math.isfinite, velocity)):
            self._log_events.set_fault("cmd_vel is not finite, so the robot stands. Correct its publisher.")
            velocity = Velocity()
        self._cmd_vel = (now_s, Velocity(*map(_clip, velocity, self._ranges)))

    def read_sticks(self, remote_state: Remote) -> Velocity:
        """Return the velocity that the sticks request. Full deflection maps to the limit of the trained range."""
        deflections = (remote_state.left_y, -remote_state.left_x, -remote_state.right_x)
        return Velocity(*map(_scale_stick, deflections, self._ranges))

    def compute_command(self, now_s: float, remote_state: Remote, heading_rad: float) -> Velocity:
        """Return the command for one control step."""
        if self.cmd_vel_enabled and any(abs(deflection) > STICK_DEADBAND for deflection in remote_state[1:]):
            self.toggle_cmd_vel(heading_rad)
        if self._cmd_vel and now_s - self._cmd_vel[0] > self._cmd_vel_timeout_s:
            self._cmd_vel, self._target_heading_rad = None, heading_rad
            self._log_events.warn(f"cmd_vel timed out after {self._cmd_vel_timeout_s:g} s, so the robot stands.")
        return self._track_heading(self._cmd_vel[1] if self._cmd_vel else self.read_sticks(remote_state), heading_rad)

    def _track_heading(self, requested: Velocity, heading_rad: float) -> Velocity:
        self._is_turning = requested.yaw_rate_rad_s != 0
        error_rad = wrap_angle(self._target_heading_rad + requested.yaw_rate_rad_s * CONTROL_PERIOD_S - heading_rad)
        yaw_rate_rad_s = _clip(self._heading_gain * error_rad, self._ranges[2])
        # Anti-windup: the heading error is limited to the value that saturates the command.
        self._target_heading_rad = heading_rad + yaw_rate_rad_s / self._heading_gain
        return requested._replace(yaw_rate_rad_s=yaw_rate_rad_s)
