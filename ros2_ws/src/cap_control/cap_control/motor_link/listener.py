"""Polls the battery topic and the motion switcher, for the motor link and for `cap doctor`."""

from __future__ import annotations

import threading
import time
from typing import Callable

from cap_control.safety.robot_monitor import RobotMonitor
from cap_core.unitree import dds

POLL_PERIOD_S = 0.25


def start_listener_thread(bus: dds.Participant, monitor: RobotMonitor, should_check_mode: Callable[[], bool]) -> None:
    """Update `monitor` with the battery's charge and, while `should_check_mode()` is True, with the factory mode.

    This runs in a daemon thread, because calls to the motion switcher block.
    """
    battery_reader = bus.create_reader(dds.BATTERY)

    def poll_robot() -> None:
        from unitree_sdk2py.comm.motion_switcher.motion_switcher_client import MotionSwitcherClient

        switcher = MotionSwitcherClient()
        switcher.Init()
        while True:
            for sample in battery_reader.take():
                monitor.battery = (time.monotonic(), dds.decode_battery_percent(sample.payload))
            if should_check_mode():
                code, mode = switcher.CheckMode()
                monitor.arming_check.on_factory_mode(time.monotonic(), code, mode["name"] if code == 0 else "")
            time.sleep(POLL_PERIOD_S)

    threading.Thread(target=poll_robot, daemon=True).start()
