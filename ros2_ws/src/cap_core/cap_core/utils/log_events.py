"""Log messages from classes that do no I/O themselves."""

from __future__ import annotations

import logging
from typing import NamedTuple


class LogEvent(NamedTuple):
    """One log line, at a `logging` level."""

    level: int
    message: str


class LogEventQueue:
    """Buffers log events until the owning process prints them."""

    def __init__(self) -> None:
        self._pending: list[LogEvent] = []
        self.active_fault: str | None = None
        """The message of the last `set_fault`, until `clear_fault`."""

    def info(self, message: str) -> None:
        """Log a normal event."""
        self._pending.append(LogEvent(logging.INFO, message))

    def warn(self, message: str) -> None:
        """Log a rejected request or a fault."""
        self._pending.append(LogEvent(logging.WARNING, message))

    def set_fault(self, message: str) -> None:
        """Log a persistent fault as a warning, unless it is already the active fault."""
        if message != self.active_fault:
            self.active_fault = message
            self.warn(message)

    def clear_fault(self, message: str) -> None:
        """Clear the active fault and log `message`. Without an active fault, do nothing."""
        if self.active_fault is not None:
            self.active_fault = None
            self.info(message)

    def drain(self) -> list[LogEvent]:
        """Remove and return all buffered events, oldest first."""
        pending, self._pending = self._pending, []
        return pending
