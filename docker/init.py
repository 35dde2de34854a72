"""A container's PID 1. It runs a command, and exits only after all other processes have exited.

When PID 1 exits, the kernel kills all other processes. An ordinary init exits with its command, so the motor link of a
crashed launch, or of one started with `docker exec`, would be killed before it had damped the robot.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time

from cap_core.utils.process import StopSignal

POLL_PERIOD_S = 0.02
ALL_OTHER_PROCESSES = -1


def run_command(command: list[str]) -> int:
    """Run `command` until it exits or a signal arrives, terminate all other processes, and return its exit code."""
    stop_signal = StopSignal()
    child = os.posix_spawnp(command[0], command, os.environ, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ])
    statuses: dict[int, int] = {}
    while child not in statuses and not stop_signal.requested:
        _reap_children(statuses)
    with contextlib.suppress(ProcessLookupError):
        os.kill(ALL_OTHER_PROCESSES, signal.SIGTERM)
        while True:
            _reap_children(statuses)
            os.kill(ALL_OTHER_PROCESSES, signal.SIGCONT)  # A suspended process would not handle SIGTERM.
    status = statuses[child]
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _reap_children(statuses: dict[int, int]) -> None:
    time.sleep(POLL_PERIOD_S)
    with contextlib.suppress(ChildProcessError):
        while (result := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[result[0]] = result[1]


def main() -> None:
    """Entry point."""
    if os.getpid() != 1:
        sys.exit("This must be the container's first process. Leave out --init and --pid.")
    try:
        sys.exit(run_command(sys.argv[1:]))
    except (FileNotFoundError, PermissionError) as error:
        sys.exit(f"Cannot run {sys.argv[1]}: {error.strerror}.")


if __name__ == "__main__":
    main()
