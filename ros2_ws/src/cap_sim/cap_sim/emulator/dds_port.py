"""The robot's DDS endpoints: state, battery, commands and the motion switcher. They always use loopback."""

from __future__ import annotations

import contextlib
import io
import json
import time

from cap_core.unitree import dds
from cap_sim.emulator.firmware import Firmware

ROBOT_ROLE = "simulated G1"
"""Pass it to `acquire_role_lock` before opening a `RobotPort`."""
BATTERY_PERIOD_S = 0.2


class RobotPort:
    """Connects a `Firmware` to DDS. Unitree's SDK allows one instance in a process.

    `firmware` may be replaced at any time. `command_reader` keeps the newest `queue_depth` samples.
    """

    def __init__(self, domain: int, firmware: Firmware, queue_depth: int = 1) -> None:
        self.firmware = firmware
        self.bus = dds.Participant(domain, dds.LOOPBACK)
        self.command_reader = self.bus.create_reader(dds.LOWCMD, queue_depth)
        self._state_writer = self.bus.create_writer(dds.LOWSTATE)
        self._battery_writer = self.bus.create_writer(dds.BATTERY)
        self._last_battery_s = 0.0
        self._motion_switcher_server = self._serve_motion_switcher()

    def publish_state(self, payload: bytes) -> None:
        """Publish a serialized `rt/lowstate` message, and the battery state every `BATTERY_PERIOD_S`."""
        self._state_writer.write(payload)
        if time.monotonic() - self._last_battery_s >= BATTERY_PERIOD_S:
            self._last_battery_s = time.monotonic()
            self._battery_writer.write(_encode_battery_state(self.firmware.battery_percent))

    def _serve_motion_switcher(self) -> object:
        """Serve CheckMode, SelectMode and ReleaseMode on the SDK's threads, while the returned server is referenced."""
        from unitree_sdk2py.comm.motion_switcher import motion_switcher_api as api
        from unitree_sdk2py.rpc.server import Server

        def check_mode(_: str) -> tuple[int, str]:
            return 0, json.dumps({"form": "0", "name": self.firmware.check_mode()})

        def select_mode(parameter: str) -> tuple[int, str]:
            self.firmware.factory_mode = str(json.loads(parameter)["name"])
            return 0, ""

        def release_mode(_: str) -> tuple[int, str]:
            self.firmware.factory_mode = ""
            return 0, ""

        server = Server(api.MOTION_SWITCHER_SERVICE_NAME)
        server._RegistHandler(api.MOTION_SWITCHER_API_ID_CHECK_MODE, check_mode, False)
        server._RegistHandler(api.MOTION_SWITCHER_API_ID_SELECT_MODE, select_mode, False)
        server._RegistHandler(api.MOTION_SWITCHER_API_ID_RELEASE_MODE, release_mode, False)
        with contextlib.redirect_stdout(io.StringIO()):  # The SDK prints a line for each call.
            server._SetApiVersion(api.MOTION_SWITCHER_API_VERSION)
            server.Start()
        return server


def _encode_battery_state(percent: int) -> bytes:
    from unitree_sdk2py.idl.unitree_hg.msg.dds_ import BmsState_

    cells_mv, temperatures_c = [0] * 40, [0] * 12
    return BmsState_(0, 0, 0, cells_mv, [0] * 3, 0, percent, 100, temperatures_c, 0, 0, [0] * 5, [0] * 3).serialize()
