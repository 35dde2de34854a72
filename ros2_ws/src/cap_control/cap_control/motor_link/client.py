"""The controller's side of the motor link: starts the process, exchanges packets, and replaces it after a failure."""

from __future__ import annotations

import dataclasses
import os
import signal
import socket
import subprocess
import sys

import msgspec

from cap_control.motor_link.channel import receive_latest, send_or_drop
from cap_control.motor_link.link import LinkConfig
from cap_control.motor_link.protocol import JointTargets, LinkReport
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.unitree.serialization import LowState
from cap_core.utils.log_events import LogEventQueue

WATCHDOG_MARGIN_S = 0.1
"""A link that sends no report for `timeout_s` plus this margin has hung. The robot still applies its last command."""


class LinkExitedError(Exception):
    """The link process exited with `exit_status`. The cause has already been logged."""

    def __init__(self, exit_status: int) -> None:
        super().__init__(f"The motor link exited with status {exit_status}.")
        self.exit_status = exit_status


class LinkClient:
    """Owns one motor link process. If the client is closed or its process dies, the link damps and exits."""

    def __init__(self, config: LinkConfig) -> None:
        self.log_events = LogEventQueue()
        self._config = config
        self.report: LinkReport | None = None
        self._steps_without_report: int | None
        self._start_process(config)

    @property
    def pid(self) -> int:
        """The process ID of the link."""
        return self._process.pid

    def receive(self) -> LinkReport | None:
        """Return the latest report. Call this once in each control step."""
        try:
            packet = receive_latest(self._channel)
        except ConnectionError:
            self._replace_process()
        else:
            self._update_watchdog(packet)
        return self.report

    def send(self, targets: JointTargets) -> None:
        """Send new targets to the link."""
        try:
            send_or_drop(self._channel, targets.encode())
        except ConnectionError:
            self._replace_process()

    def close(self) -> None:
        """Close the channel, and wait until the link has damped the robot and exited."""
        self._channel.close()
        self._process.send_signal(signal.SIGCONT)  # A stopped process would never exit.
        self._process.wait()

    def _update_watchdog(self, packet: bytes | None) -> None:
        """Count control steps instead of seconds, so that a stall of the whole computer does not kill the link."""
        if packet:
            self.report, self._steps_without_report = LinkReport.decode(packet), 0
        elif self._steps_without_report is not None and self.report and not self.report.is_silent:
            self._steps_without_report += 1
            if self._steps_without_report * CONTROL_PERIOD_S > self._config.timeout_s + WATCHDOG_MARGIN_S:
                self._process.kill()
                self._replace_process()

    def _start_process(self, config: LinkConfig) -> None:
        self._steps_without_report = None  # Start-up is slow, so the watchdog is off until the first report.
        self._channel, link_socket = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with link_socket:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "cap_control.motor_link.process",
                    str(link_socket.fileno()),
                    msgspec.json.encode(config),
                ],
                pass_fds=[link_socket.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # The SDK prints each failed call; the link reports them itself.
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-Z stops the terminal's processes, and the link must then damp.
            )

    def _replace_process(self) -> None:
        """Start a damping-only link if a signal killed one that was sending commands. Otherwise raise."""
        self.close()
        exit_status, report = self._process.returncode, self.report
        if exit_status >= 0:
            raise LinkExitedError(exit_status)
        if report is None or report.is_silent:
            self.log_events.warn("The motor link was killed before it had sent a command. Restart the launch.")
            raise LinkExitedError(1)
        if self._config.fallback_mode_machine is None:
            state = LowState()
            state.restore_snapshot(report.state_snapshot)
            self._config = dataclasses.replace(self._config, fallback_mode_machine=state.mode_machine)
        self.report = report._replace(arming_id=0)
        self._start_process(self._config)
        self.log_events.warn(
            "The motor link was killed or hung. A new one damps the robot; restart the launch to continue."
        )
