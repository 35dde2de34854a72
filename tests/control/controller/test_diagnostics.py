import numpy as np
import pytest

from cap_control.controller.diagnostics import get_depth_status, get_statuses
from cap_core.diagnostics import Level
from cap_core.robot import g1
from cap_core.unitree import remote
from rig import Rig, render_floor_depth


def get_statuses_by_name(rig):
    return {status.name: status for status in get_statuses(rig.controller, rig.report, rig.now_s, {})}


def test_reports_arming_error_stop_reason_and_last_fault(bundle):
    rig = Rig(bundle)
    assert get_statuses_by_name(rig)["robot"].level is Level.ERROR

    rig.factory_mode = (0, "ai")
    rig.step(60)
    assert get_statuses_by_name(rig)["robot"].message.startswith("Cannot arm: the factory controller")

    rig.factory_mode = (0, "")
    statuses = get_statuses_by_name(rig.start_walking())
    assert (statuses["controller"].level, statuses["controller"].message) == (Level.OK, "Walking.")
    assert (statuses["robot"].level, statuses["robot"].message) == (Level.OK, "Armed.")
    assert statuses["robot"].values["state_rate_hz"] == pytest.approx(50)

    rig.battery_percent = 7
    rig.step(11)
    statuses = get_statuses_by_name(rig)
    assert (statuses["controller"].level, statuses["robot"].level) == (Level.WARN, Level.ERROR)
    assert statuses["controller"].values["last_trip"] == "the battery is at 7%"
    assert statuses["controller"].values["last_trip_age_s"] == pytest.approx(0.2)

    rig.press(remote.STOP)
    status = get_statuses_by_name(rig)["controller"]
    assert (status.level, status.message) == (Level.ERROR, "Damping: requested on the remote.")


def test_reports_misaligned_camera_once_before_arming(bundle):
    rig = Rig(bundle)
    rig.image_m = render_floor_depth(g1.CAMERA_PITCH_RAD + np.radians(5))
    rig.step(160)
    (warning,) = rig.drain_warnings()
    assert "pitch +5.0°" in warning
    assert "Tilt the camera up" in warning
    assert get_depth_status(rig.controller).level is Level.WARN
