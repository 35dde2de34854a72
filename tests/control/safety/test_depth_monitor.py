"""The controller's response to the depth status that the world model reports."""

import numpy as np
import pytest

from cap_control.controller.diagnostics import get_depth_status
from cap_control.safety.depth_monitor import DepthMonitor
from cap_core.diagnostics import Level
from cap_core.messages import ControllerState, DepthHealth, DepthStatus, SafetyCondition
from cap_core.unitree import remote
from cap_core.unitree.remote import Remote
from rig import Rig, render_floor_depth

FORWARD = Remote(left_y=0.8)
BLIND_FORWARD = FORWARD._replace(buttons=remote.BLIND_WALK)


def cover_camera(rig):
    rig.image_m = np.full((48, 64), 0.15, np.float32)


def zero_image(rig):
    rig.image_m = np.zeros((48, 64), np.float32)


def freeze_camera(rig):
    rig.camera_noise_enabled = False


def unplug_camera(rig):
    rig.camera_enabled = False


def kill_world_model(rig):
    rig.world_model_enabled = False


def clear_faults(rig):
    rig.image_m = render_floor_depth()
    rig.camera_enabled = rig.camera_noise_enabled = rig.world_model_enabled = True


def collect_speeds(rig, step_count):
    """Run `step_count` steps, and return the forward command of each, in m/s."""
    rig.step(step_count)
    return [round(float(record.proprio[6]), 2) for record in rig.records[-step_count:]]


@pytest.fixture
def rig(bundle):
    rig = Rig(bundle).start_walking()
    rig.remote = FORWARD
    rig.step(5)
    return rig


@pytest.mark.parametrize(
    ("inject_fault", "step_count", "cause"),
    [
        (cover_camera, 80, "the camera is covered"),
        (zero_image, 80, "the camera is covered"),
        (freeze_camera, 40, "the depth image is frozen"),
        (unplug_camera, 40, "no depth images arrive"),
        (kill_world_model, 26, "the world model does not respond"),
    ],
)
def test_depth_fault_slows_then_stands_until_resumed(rig, inject_fault, step_count, cause):
    inject_fault(rig)
    assert list(dict.fromkeys(collect_speeds(rig, step_count))) == [0.8, 0.4, 0]
    assert f"Standing: {cause}." in " ".join(rig.drain_warnings())
    assert get_depth_status(rig.controller).level is Level.ERROR

    rig.press(remote.WALK)
    rig.remote = FORWARD
    clear_faults(rig)
    assert set(collect_speeds(rig, 100)) == {0}
    assert rig.state is ControllerState.WALKING
    assert (rig.records[-1].stop_reason, rig.records[-1].stop_condition_active) == (SafetyCondition.BLIND, False)
    rig.press(remote.WALK)
    rig.remote = FORWARD
    assert collect_speeds(rig, 1) == [0.8]


def test_clear_status_without_latents_counts_as_blind(rig):
    rig.latents_enabled = False
    assert collect_speeds(rig, 100)[-1] == 0
    assert "world model does not respond" in rig.drain_warnings()[0]


def test_one_second_blackout_only_limits_speed(rig):
    cover_camera(rig)
    blackout_speeds = collect_speeds(rig, 50)
    clear_faults(rig)
    assert set(blackout_speeds + collect_speeds(rig, 10)) == {0.8, 0.4}
    assert set(collect_speeds(rig, 50)) == {0.8}
    assert rig.drain_warnings() == []


def test_noisy_half_occluded_image_does_not_limit_speed(rig):
    rng, speeds = np.random.default_rng(0), set()
    for _ in range(100):
        rig.image_m = (render_floor_depth() + rng.normal(0.3, 0.35, (48, 64))).astype(np.float32)
        rig.image_m[rng.uniform(size=(48, 64)) < 0.5] = 0
        rig.image_m[:, :32] = 0
        speeds.update(collect_speeds(rig, 1))
    assert speeds == {0.8}


def test_blind_override_applies_only_while_held(rig):
    cover_camera(rig)
    rig.remote = BLIND_FORWARD
    assert set(collect_speeds(rig, 100)) == {0.8}
    for rig.remote, expected_m_s in ((FORWARD, 0), (BLIND_FORWARD, 0.8), (FORWARD, 0)):
        assert set(collect_speeds(rig, 3)) == {expected_m_s}


def test_blind_override_does_not_clear_stop_request(rig):
    cover_camera(rig)
    rig.step(80)
    rig.controller.request_stop(rig.now_s)
    rig.remote = BLIND_FORWARD
    assert set(collect_speeds(rig, 5)) == {0}
    rig.press(remote.WALK)
    rig.remote = BLIND_FORWARD
    assert collect_speeds(rig, 1) == [0.8]


def test_policy_started_blind_only_balances(bundle):
    rig = Rig(bundle)
    cover_camera(rig)
    rig.start_walking().remote = FORWARD
    assert set(collect_speeds(rig, 10)) == {0}


def test_camera_outage_does_not_damp(bundle):
    rig = Rig(bundle).start_walking()
    unplug_camera(rig)
    rig.step(100)
    assert (rig.state, rig.is_damping()) == (ControllerState.WALKING, False)


def find_first_blind_tick(statuses):
    """Return the index in `statuses` at which the monitor reports blindness, after 20 clear ticks."""
    monitor = DepthMonitor(session=1)
    for step in range(5 * (20 + len(statuses))):
        tick = step // 5
        status = DepthStatus.CLEAR if tick < 20 else statuses[tick - 20]
        monitor.on_depth_health(DepthHealth(1, tick, 0.0, status, 1.0, np.zeros(3)), step)
        if monitor.update(step, tick) and tick >= 20:
            return tick - 20
    return None


def test_blind_timer_thresholds():
    covered, clear = [DepthStatus.COVERED], [DepthStatus.CLEAR]
    assert find_first_blind_tick(13 * covered + clear) is None
    assert find_first_blind_tick(14 * covered) == 13
    assert find_first_blind_tick(10 * covered + clear + 9 * covered) == 16  # A clear tick cancels two covered ones.
    assert find_first_blind_tick(4 * [DepthStatus.MISSING] + clear) is None
    assert find_first_blind_tick(5 * [DepthStatus.FROZEN]) == 4
    assert find_first_blind_tick(100 * (covered + clear)) is None


@pytest.mark.parametrize(("session", "tick"), [(2, 11), (1, 10), (1, 12)], ids=["other session", "outdated", "future"])
def test_ignores_mismatched_health_message(session, tick):
    monitor = DepthMonitor(session=1)
    assert monitor.on_depth_health(DepthHealth(1, 10, 0.0, DepthStatus.COVERED, 0.0, np.zeros(3)), 50)
    assert not monitor.on_depth_health(DepthHealth(session, tick, 0.0, DepthStatus.CLEAR, 1.0, np.zeros(3)), 55)
