import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cap_control.controller.command_source import CommandSource, Velocity
from cap_core.bundle.manifest import CommandRanges
from cap_core.unitree.remote import Remote
from cap_core.utils.log_events import LogEventQueue

BOUNDS = ((-0.3, 1.0), (-0.2, 0.2), (-1.0, 1.0))


def make_source(heading_rad=0.0, cmd_vel_enabled=False):
    source = CommandSource(CommandRanges(*BOUNDS), heading_gain=2.0, cmd_vel_timeout_s=0.5, log_events=LogEventQueue())
    source.reset(heading_rad)
    if cmd_vel_enabled:
        source.toggle_cmd_vel(heading_rad)
    return source


def test_sticks_map_to_trained_ranges_with_unitree_signs():
    assert make_source().read_sticks(Remote(left_y=0.5, left_x=1, right_x=-0.5)) == (0.5, -0.2, 0.5)
    assert make_source().read_sticks(Remote(left_y=-1, left_x=0.05, right_x=math.nan)) == (-0.3, 0, 0)


def test_heading_error_wraps_at_pi():
    assert make_source(3.1).compute_command(0, Remote(), -3.1).yaw_rate_rad_s == pytest.approx(2 * (6.2 - 2 * math.pi))


def test_target_heading_integrates_without_windup():
    source = make_source()
    yaw_rates_rad_s = [source.compute_command(0, Remote(right_x=-1), 0.0).yaw_rate_rad_s for _ in range(500)]
    assert yaw_rates_rad_s[9] == pytest.approx(2 * 0.2)
    assert yaw_rates_rad_s[-1] == 1
    assert source.compute_command(0, Remote(), 0.5).yaw_rate_rad_s == pytest.approx(0)


def test_cmd_vel_is_ignored_until_enabled():
    source = make_source()
    source.on_cmd_vel(0, Velocity(0.7))
    assert source.compute_command(0, Remote(), 0) == (0, 0, 0)
    source.toggle_cmd_vel(0)
    assert source.compute_command(0, Remote(), 0) == (0, 0, 0)
    source.on_cmd_vel(0, Velocity(0.7))
    assert source.compute_command(0, Remote(), 0) == (0.7, 0, 0)


def test_cmd_vel_timeout_zeroes_command():
    source = make_source(cmd_vel_enabled=True)
    source.on_cmd_vel(0, Velocity(0.7, 0, 1))
    assert source.compute_command(0.5, Remote(), 0) == pytest.approx((0.7, 0, 0.04))
    assert source.compute_command(0.52, Remote(), 0) == (0, 0, 0)


def test_stick_deflection_disables_cmd_vel():
    source = make_source(cmd_vel_enabled=True)
    source.compute_command(0, Remote(right_y=0.5), 0)
    source.on_cmd_vel(0, Velocity(0.7))
    assert source.compute_command(0, Remote(), 0) == (0, 0, 0)


@given(st.tuples(st.floats(), st.floats(), st.floats()), st.booleans(), st.floats(-4, 4))
def test_command_stays_within_trained_ranges(values, cmd_vel_enabled, heading_rad):
    source = make_source(cmd_vel_enabled=cmd_vel_enabled)
    source.on_cmd_vel(0, Velocity(*values))
    remote_state = Remote() if cmd_vel_enabled else Remote(left_y=values[0], left_x=values[1], right_x=values[2])
    for value, (low, high) in zip(source.compute_command(0, remote_state, heading_rad), BOUNDS):
        assert low <= value <= high
