"""The motor link process. It connects Unitree DDS to the controller's socket, and does not use ROS.

`LinkClient` starts it with two arguments: the socket's file descriptor and a `LinkConfig` in JSON.
"""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import logging
import logging.handlers
import os
import queue
import socket
import sys
import time

import msgspec

from cap_control.motor_link.channel import receive_latest, send_or_drop
from cap_control.motor_link.link import LINK_PERIOD_S, LOCK_NAME, LinkConfig, MotorLink
from cap_control.motor_link.listener import start_listener_thread
from cap_control.motor_link.protocol import JointTargets
from cap_core.errors import EXIT_BAD_INPUT, CapError
from cap_core.unitree import dds
from cap_core.utils.process import LoopRate, StopSignal, acquire_role_lock

SHUTDOWN_DAMPING_S = 0.3
"""How long the link sends damping commands before it exits. The robot is assumed to keep the last command."""
STATE_QUEUE_DEPTH = 4
"""With a depth of 1, the states of a second publisher would displace the robot's."""
REAL_TIME_PRIORITY = 40

_logger = logging.getLogger("motor_link")


def _run_loop(link: MotorLink, bus: dds.Participant, channel: socket.socket, stop: StopSignal, dry_run: bool) -> None:
    state_reader = bus.create_reader(dds.LOWSTATE, STATE_QUEUE_DEPTH)
    foreign_command_reader = bus.create_reader(dds.LOWCMD)
    command_writer = None if dry_run else bus.create_writer(dds.LOWCMD)
    gc.freeze()  # A full collection over the imported modules would take several cycles.
    loop_rate = LoopRate(LINK_PERIOD_S)
    try:
        while not stop.requested:
            packet = receive_latest(channel)
            now_s = time.monotonic()
            if packet:
                link.on_targets(JointTargets.decode(packet))
            for writer_id, payload in {sample.writer_id: sample.payload for sample in state_reader.take()}.items():
                link.on_state(now_s, payload, writer_id)
            command = link.compute_command(now_s)
            if command and command_writer:
                command_writer.write(command)
            if foreign_command_reader.take():
                link.monitor.arming_check.on_foreign_command(now_s)
            send_or_drop(channel, link.make_report(now_s).encode())
            for event in link.log_events.drain():
                _logger.log(*event)
            loop_rate.wait()
    except ConnectionError:
        pass  # The controller has closed the channel or died.
    finally:
        damping_command = link.make_damping_command()
        if damping_command and command_writer:
            for _ in range(round(SHUTDOWN_DAMPING_S / LINK_PERIOD_S)):
                command_writer.write(damping_command)
                loop_rate.wait()
            _logger.info("Left the robot damping.")


def run_link(config: LinkConfig, channel: socket.socket) -> None:
    """Run the link until the controller closes `channel` or a stop signal arrives."""
    stop = StopSignal()
    with acquire_role_lock(LOCK_NAME, config.dds_domain):
        config = dataclasses.replace(config, interface=dds.find_interface(config.interface, config.interface_wait_s))
        with contextlib.suppress(PermissionError):  # Needs an rtprio limit. The DDS threads inherit the priority.
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(REAL_TIME_PRIORITY))
        bus = dds.Participant(config.dds_domain, config.interface)
        link = MotorLink(config, time.monotonic())
        start_listener_thread(bus, link.monitor, lambda: not link.is_armed and link.has_fresh_state(time.monotonic()))
        _run_loop(link, bus, channel, stop, config.dry_run)


def main() -> None:
    """Run the link process."""
    # A separate thread writes the log, so that a blocked terminal cannot delay the commands.
    log_queue: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    log_listener = logging.handlers.QueueListener(log_queue, logging.StreamHandler())
    logging.basicConfig(
        level=logging.INFO,
        format="[%(levelname)s] [%(name)s]: %(message)s",
        handlers=[logging.handlers.QueueHandler(log_queue)],
    )
    log_listener.start()
    exit_status = 0
    try:
        run_link(LinkConfig(**msgspec.json.decode(sys.argv[2])), socket.socket(fileno=int(sys.argv[1])))
    except CapError as error:
        _logger.error("%s", error)
        exit_status = EXIT_BAD_INPUT
    except Exception:
        _logger.exception("The motor link failed.")
        exit_status = 1
    log_listener.stop()
    dds.exit_process(exit_status)


if __name__ == "__main__":
    main()
