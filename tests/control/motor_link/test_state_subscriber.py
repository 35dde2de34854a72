import pytest

from cap_core.unitree import remote
from cap_core.unitree.remote import Remote
from cap_core.unitree.serialization import LowState
from rig import Rig


@pytest.mark.parametrize(("is_corrupt", "cause"), [(True, "CRC mismatch"), (False, "does not advance")])
def test_corrupt_or_repeated_states_time_out(bundle, is_corrupt, cause):
    rig = Rig(bundle).start_walking()
    payload = bytearray(rig.robot_state.encode())
    payload[100] ^= is_corrupt
    rig.state_enabled = False
    for _ in range(300):
        rig.link.on_state(rig.now_s, bytes(payload))
        rig.step()
    assert rig.is_damping()
    assert cause in rig.drain_warnings()[-1]


def test_missing_state_is_logged_once(bundle):
    rig = Rig(bundle)
    rig.state_enabled = False
    rig.step(400)
    (warning,) = rig.drain_warnings()
    assert "No robot state" in warning
    assert not any(rig.commands)


@pytest.mark.parametrize("is_armed", [False, True])
def test_foreign_publisher_is_ignored_and_prevents_arming(bundle, is_armed):
    """A simulator or a bag on the robot's domain is such a publisher."""
    rig, foreign_state = Rig(bundle), LowState()
    if is_armed:
        rig.arm()
    rig.step(60)
    foreign_state.restore_snapshot(rig.robot_state.get_snapshot())
    for tick_ms, buttons in enumerate((0, remote.ARM, 0, remote.STAND_UP, 0)):
        foreign_state.tick_ms[...], foreign_state.remote[:] = tick_ms, Remote(buttons).encode()
        rig.link.on_state(rig.now_s, foreign_state.encode(), writer_id=1)
        rig.step()
    rig.press(remote.ARM)
    assert rig.is_damping() if is_armed else not any(rig.commands)
    assert "two programs write rt/lowstate" in rig.drain_warnings()[0]


def test_accepts_new_publisher_after_robot_restart(bundle):
    rig = Rig(bundle).arm()
    rig.state_enabled = False
    rig.step(55)
    rig.robot_state.tick_ms[...] = 1
    rig.link.on_state(rig.now_s, rig.robot_state.encode(), writer_id=1)
    assert rig.link.has_fresh_state(rig.now_s)
