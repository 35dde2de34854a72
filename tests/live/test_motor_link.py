"""The controller and its link against an emulated firmware that the tests control directly."""

import itertools
import json
import signal
import threading
import time

import numpy as np
import pytest
from sensor_msgs.msg import Joy
from unitree_sdk2py.comm.motion_switcher.motion_switcher_client import MotionSwitcherClient

from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.messages import ControllerState
from cap_core.unitree import dds, remote
from cap_core.unitree.remote import Remote
from cap_core.unitree.serialization import LowCmd
from cap_core.utils.process import LoopRate
from cap_evaluation.live.harness import DDS_DOMAIN, LINK_MODULE
from cap_ros import conversion, topics
from cap_ros.depth_publisher import DepthPublisher
from cap_sim.emulator.firmware import Firmware
from processes import TIMEOUT_S, MessageLog
from public_snapshot import assert_matches_snapshot, list_key_paths


class FirmwareThread:
    """Publishes `rt/lowstate` at 500 Hz, in which `pressed_buttons` toggle every 0.1 s.

    `stiffness_log` holds, for each received command, whether any kp is nonzero.
    """

    def __init__(self, port):
        self._port, self._foreign_writer = port, port.bus.create_writer(dds.LOWCMD)
        self.firmware = port.firmware = Firmware(5)
        self.firmware.state.quat_wxyz[0], self.firmware.factory_mode = 1, ""

    def __enter__(self):
        self.publishes_state, self.publishes_foreign_commands, self.pressed_buttons = True, False, 0
        self.stiffness_log, self.ticks = MessageLog(), MessageLog()
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop)
        self._port.command_reader.take()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._thread.join()

    def _run_loop(self):
        rate = LoopRate(0.002)
        for tick in itertools.takewhile(lambda _: not self._stop_event.is_set(), itertools.count()):
            for payload, *_ in self._port.command_reader.take():
                self.firmware.on_command(payload)
                self.stiffness_log.put(bool(self.firmware.command.kp.any()))
            if self.publishes_state:
                remote_state = Remote(self.pressed_buttons * (tick // 50 % 2))
                self._port.publish_state(self.firmware.encode_state(time.monotonic(), remote_state))
            if self.publishes_foreign_commands:
                self._foreign_writer.write(LowCmd().encode())
            self.ticks.put(tick)
            rate.wait()

    def is_last_command_damping(self):
        """Wait for the commands in transit, and return whether the last one is a valid damping command."""
        self.ticks.wait_for(start=len(self.ticks) + 25)
        command = self.firmware.command
        return not command.kp.any() and (command.kd == 8).all() and not self.firmware.rejection_counts


@pytest.fixture
def robot(robot_port):
    with FirmwareThread(robot_port) as firmware_thread:
        yield firmware_thread


@pytest.fixture
def start_controller(start_process):
    return lambda **parameters: start_process(
        "cap_control", "controller", interface="lo", dds_domain=DDS_DOMAIN, link_timeout_s=0.5, **parameters
    )


@pytest.fixture
def standing_controller(robot, start_controller, start_process, node):
    """A controller process that has started to stand the robot up."""
    camera, rng = DepthPublisher(node), np.random.default_rng(0)
    node.call_periodically(
        lambda: camera.publish(rng.integers(900, 999, (48, 64), np.uint16), NETWORK_CAMERA, time.time())
    )
    start_process("cap_perception", "world_model")
    controller = start_controller()
    robot.pressed_buttons = remote.ARM
    robot.stiffness_log.wait_for()
    robot.pressed_buttons = remote.STAND_UP
    robot.stiffness_log.wait_for(bool)
    return controller


@pytest.mark.parametrize(
    ("target", "signal_number"),
    [
        ("controller", signal.SIGTERM),
        ("controller", signal.SIGKILL),
        ("link", signal.SIGTERM),
    ],
)
def test_exit_damps_and_leaves_no_process(robot, standing_controller, target, signal_number):
    process = standing_controller.find_descendant(LINK_MODULE) if target == "link" else standing_controller.process
    process.send_signal(signal_number)
    assert standing_controller.wait() == (-signal_number if signal_number == signal.SIGKILL else 0)
    assert robot.is_last_command_damping()


def test_frozen_controller_causes_latched_damping(robot, standing_controller):
    standing_controller.process.send_signal(signal.SIGSTOP)
    standing_controller.wait_for_log("Damping: the controller timed out")
    standing_controller.process.send_signal(signal.SIGCONT)
    standing_controller.log.wait_for_next(lambda line: "not armed" in line)
    assert robot.is_last_command_damping()


def test_restarted_link_can_only_damp(robot, standing_controller):
    standing_controller.find_descendant(LINK_MODULE).kill()
    robot.stiffness_log.wait_for_next(lambda is_stiff: not is_stiff)
    robot.pressed_buttons = remote.ARM
    standing_controller.wait_for_log("can only damp")
    assert robot.is_last_command_damping()


def test_sends_nothing_with_factory_controller_or_foreign_publisher(robot, start_controller):
    switcher = MotionSwitcherClient()
    switcher.SetTimeout(TIMEOUT_S)
    switcher.Init()
    assert switcher.SelectMode("ai") == (0, None)
    robot.publishes_foreign_commands, robot.pressed_buttons = True, remote.ARM
    controller = start_controller()
    controller.wait_for_log("the factory controller ('ai') is running")
    assert switcher.ReleaseMode() == (0, None)
    assert switcher.CheckMode()[1]["name"] == ""
    controller.wait_for_log("another program is writing rt/lowcmd")
    assert not robot.stiffness_log
    robot.publishes_foreign_commands = False
    assert robot.stiffness_log.wait_for() is False


def test_arms_but_does_not_stand_without_camera(robot, start_controller, start_process):
    start_process("cap_perception", "world_model")
    controller = start_controller()
    robot.pressed_buttons = remote.ARM
    robot.stiffness_log.wait_for()
    robot.pressed_buttons = remote.STAND_UP
    controller.wait_for_log("no new depth images")
    assert not any(robot.stiffness_log)


def test_missing_state_warns_once_and_second_link_is_rejected(robot, start_controller):
    robot.publishes_state = False
    first = start_controller()
    assert "Switch the robot on" in first.wait_for_log("No robot state")
    second = start_controller()
    assert second.wait() == 2
    assert ["Another motor link" in message for message in second.get_warnings_and_errors()] == [True]
    assert first.stop() == 0
    assert len(first.get_warnings_and_errors()) == 1
    assert not robot.stiffness_log


def test_dry_run_computes_actions_and_sends_nothing(robot, start_controller, start_process, node):
    records = node.collect_messages(Joy, topics.CONTROL)
    start_process("cap_perception", "world_model")
    controller = start_controller(dry_run="true")
    robot.pressed_buttons = remote.ARM
    controller.wait_for_log("this is a dry run")
    record_with_action = records.wait_for(lambda record: any(record.axes[45:57]))
    assert conversion.record_from_message(record_with_action).state is ControllerState.SILENT
    assert controller.stop() == 0
    robot.ticks.wait_for(start=len(robot.ticks) + 25)
    assert not robot.stiffness_log


def test_cap_stop_reaches_controller(robot, standing_controller, start_process):
    cap = start_process("cap", "stop", "--damp", "--json")
    assert cap.wait() == 0
    result = json.loads(cap.stdout[0])
    assert_matches_snapshot("json: cap stop", list_key_paths(result))
    assert "Damping" in result["message"]
    standing_controller.wait_for_log("Damping: requested over ROS")
    assert robot.is_last_command_damping()


def test_misspelled_parameter_gives_one_error(robot, start_controller):
    controller = start_controller(stand_up=3)
    assert controller.wait() == 2
    (message,) = controller.log
    assert "Did you mean 'stand_up_s'?" in message
    assert not robot.stiffness_log
