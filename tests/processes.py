"""Child processes with captured output, and a list on which a test can wait."""

import os
import signal
import subprocess
import threading
import time

import psutil

TIMEOUT_S = 60


class MessageLog(list):
    """A list to which other threads append while a test waits for an item."""

    def __init__(self):
        super().__init__()
        self._condition = threading.Condition()

    def put(self, item):
        with self._condition:
            self.append(item)
            self._condition.notify_all()

    def wait_for(self, predicate=lambda _: True, start=0):
        """Return the first item at index `start` or later that satisfies `predicate`."""
        deadline_s, index = time.monotonic() + TIMEOUT_S, start
        with self._condition:
            while index >= len(self) or not predicate(self[index]):
                if index < len(self):
                    index += 1
                elif not self._condition.wait(deadline_s - time.monotonic()):
                    raise TimeoutError(f"No item matched within {TIMEOUT_S} s. Last items: {self[-8:]}")
            return self[index]

    def wait_for_next(self, predicate=lambda _: True):
        """Return the first item that arrives after this call and satisfies `predicate`."""
        return self.wait_for(predicate, len(self))


def _collect_lines(pipe, lines):
    for line in pipe:
        lines.put(line)


class ChildProcess:
    """A process in a new session. `stdout` collects the lines of its standard output, and `log` those of stderr."""

    def __init__(self, command, environment):
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.stdout, self.log = MessageLog(), MessageLog()
        self._reader_threads = [
            threading.Thread(target=_collect_lines, args=arguments, daemon=True)
            for arguments in ((self.process.stdout, self.stdout), (self.process.stderr, self.log))
        ]
        for thread in self._reader_threads:
            thread.start()

    def wait_for_log(self, text):
        return self.log.wait_for(lambda line: text in line)

    def get_warnings_and_errors(self):
        return [line for line in self.log if line.startswith(("[WARN", "[ERROR", "cap:", "Traceback"))]

    def find_descendant(self, module):
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        (match,) = (descendant for descendant in descendants if module in descendant.cmdline())
        return match

    def wait(self):
        """Return the exit status, once every descendant has closed the output pipes too."""
        exit_status = self.process.wait(TIMEOUT_S)
        for thread in self._reader_threads:
            thread.join(TIMEOUT_S)
            assert not thread.is_alive(), "A descendant process is still running."
        return exit_status

    def stop(self, signal_number=signal.SIGINT):
        """Signal the whole process group, as a terminal does, and return the exit status."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGCONT)
            os.killpg(self.process.pid, signal_number)
        return self.wait()
