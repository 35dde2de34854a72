"""Property tests: no sequence of inputs moves a disarmed robot or clears a latched stop."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cap_control.controller.command_source import Velocity
from cap_control.motor_link.protocol import JointTargets
from cap_core.messages import ControllerState, SafetyCondition
from cap_core.unitree import remote
from cap_core.unitree.remote import Remote
from rig import Rig, render_floor_depth

BUTTONS = [0, remote.ARM, remote.STAND_UP, remote.WALK, remote.HAND_OVER, remote.BLIND_WALK, remote.STOP]
STICK = st.sampled_from([0.0, 0.0, 1.0]) | st.floats(width=32)
REMOTE_STATE = st.builds(Remote, st.sampled_from(BUTTONS) | st.integers(0, 0xFFFF), STICK, STICK, STICK, STICK)
RIG_FLAG = st.sampled_from(["state_enabled", "controller_enabled", "world_model_enabled", "camera_enabled"])
EVENT = st.one_of(
    st.tuples(st.just("press"), st.sampled_from(BUTTONS)),
    st.tuples(st.just("remote"), REMOTE_STATE | st.none()),
    st.tuples(st.just("cmd_vel"), st.builds(Velocity, st.floats(), st.floats(), st.floats())),
    st.tuples(st.just("set_flag"), st.tuples(RIG_FLAG, st.booleans())),
    st.tuples(st.sampled_from(["image", "overheat", "battery", "foreign_command", "stop", "damp"]), st.booleans()),
    st.tuples(st.just("foreign_state"), REMOTE_STATE),
    st.tuples(st.just("targets"), st.integers(0, 3)),
)
EVENTS = st.lists(st.tuples(EVENT, st.sampled_from([1, 1, 2, 6, 40])), min_size=5, max_size=16)


def apply_event(rig, kind, value, excluded_button):
    """Apply any event, except that the operator never presses `excluded_button` alone."""

    def filter_remote(remote_state):
        return Remote() if remote_state and remote_state.buttons == excluded_button else remote_state

    if kind == "press":
        rig.press(filter_remote(Remote(value)).buttons)
    elif kind == "remote":
        rig.remote = filter_remote(value)
    elif kind == "cmd_vel":
        rig.controller.command_source.on_cmd_vel(rig.now_s, value)
    elif kind == "set_flag":
        setattr(rig, *value)
    elif kind == "image":
        rig.image_m = render_floor_depth() * value
    elif kind == "overheat":
        rig.robot_state.winding_c[3] = 115 * value
    elif kind == "battery":
        rig.battery_percent = 5 if value else 90
    elif kind == "foreign_command":
        rig.link.monitor.arming_check.on_foreign_command(rig.now_s)
    elif kind == "stop":
        rig.controller.request_stop(rig.now_s)
    elif kind == "damp":
        rig.controller.request_damping()
    elif kind == "foreign_state" and rig.link.has_fresh_state(rig.now_s):
        for tick_ms, remote_state in enumerate((Remote(), value, Remote(), Remote(excluded_button))):
            rig.robot_state.tick_ms[...], rig.robot_state.remote[:] = tick_ms, remote_state.encode()
            rig.link.on_state(rig.now_s, rig.robot_state.encode(), writer_id=1)
    elif kind == "targets":  # Simulates a faulty controller.
        rig.link.on_targets(JointTargets(rig.now_s, value, np.ones((3, 29), np.float32)))
        was_enabled, rig.controller_enabled = rig.controller_enabled, False
        rig.step()
        rig.controller_enabled = was_enabled


def run_events(rig, events, excluded_button):
    """Return the commands and the records that were produced during `events`."""
    command_count, record_count = len(rig.commands), len(rig.records)
    for (kind, value), step_count in events:
        apply_event(rig, kind, value, excluded_button)
        rig.step(step_count)
    return rig.commands[command_count:], rig.records[record_count:]


@settings(max_examples=20)
@given(EVENTS)
def test_only_arm_button_ends_silence(bundle, events):
    rig = Rig(bundle)
    rig.step(60)
    commands, _ = run_events(rig, events, excluded_button=remote.ARM)
    assert not any(commands)


@settings(max_examples=20)
@given(EVENTS, st.sampled_from([("press", remote.STOP), ("damp", True), ("set_flag", ("state_enabled", False))]))
def test_only_arm_button_ends_damping(bundle, events, fault_event):
    rig = Rig(bundle).start_walking()
    run_events(rig, [(fault_event, 6)], excluded_button=0)
    rig.state_enabled = True
    commands, _ = run_events(rig, events, excluded_button=remote.ARM)
    assert all(not command.kp.any() and (command.kd == 8).all() for command in commands)


@settings(max_examples=20)
@given(EVENTS, st.sampled_from([("stop", True), ("battery", True), ("remote", None)]))
def test_only_walk_button_ends_forced_stand(bundle, events, fault_event):
    rig = Rig(bundle).start_walking()
    rig.press(remote.HAND_OVER)
    run_events(rig, [(fault_event, 55)], excluded_button=0)
    rig.battery_percent, rig.remote = 90, Remote()
    _, records = run_events(rig, events, excluded_button=remote.WALK)
    walking_records = [record for record in records if record.state is ControllerState.WALKING]
    assert all(record.stop_reason is not SafetyCondition.NONE for record in walking_records)
    assert not any(record.proprio[6:9].any() for record in records)
