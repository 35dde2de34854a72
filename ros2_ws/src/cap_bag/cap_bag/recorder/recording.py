"""A bag that a background thread writes, so that a slow disk does not block the subscriptions."""

from __future__ import annotations

import contextlib
import errno
import os
import queue
import shutil
import threading
import time
from pathlib import Path
from typing import Sequence

from cap_bag.io.entries import BagMessage, RecordingLabel
from cap_bag.io.writer import BagWriter
from cap_bag.recorder.contents import embed_bundle, get_recorded_topics
from cap_core.bundle.storage import Bundle
from cap_core.errors import CapError

FLUSH_PERIOD_S = 0.5
MIN_FREE_BYTES, MIN_FREE_FRACTION = 500 * 2**20, 0.05
"""The smaller of these stays free on the disk, for other processes."""
MAX_QUEUED_MESSAGES = 5000
"""About 20 s of messages."""
WRITER_NICENESS = 10


class Recording:
    """A bag in progress, which starts with `initial_messages`. A full or failing disk stops it and leaves it intact.

    Attributes:
        error: The reason why the recording stopped early, if it did.
        dropped_count: The number of messages dropped because the queue was full.
    """

    def __init__(
        self, directory: Path, label: RecordingLabel, bundle: Bundle, initial_messages: Sequence[BagMessage] = ()
    ) -> None:
        self.directory = directory
        self.error: str | None = None
        self.dropped_count = 0
        self._queue: queue.SimpleQueue[BagMessage | None] = queue.SimpleQueue()
        for message in initial_messages:
            self._queue.put(message)
        self._max_queue_size = len(initial_messages) + MAX_QUEUED_MESSAGES
        self._thread = threading.Thread(target=self._run_writer, args=(label, bundle))
        self._thread.start()

    @property
    def is_running(self) -> bool:
        """Whether the writer thread is still alive."""
        return self._thread.is_alive()

    def enqueue_message(self, message: BagMessage) -> None:
        """Queue `message` for writing, or drop it if the queue is full. This never blocks."""
        if self.error is None and self._queue.qsize() < self._max_queue_size:
            self._queue.put(message)
        elif self.error is None:
            self.dropped_count += 1

    def request_finish(self) -> None:
        """Make the writer thread close the bag after the messages queued so far."""
        self._queue.put(None)

    def join(self) -> None:
        """Block until the writer thread has closed the bag."""
        self._thread.join()

    def _run_writer(self, label: RecordingLabel, bundle: Bundle) -> None:
        os.nice(WRITER_NICENESS)  # On Linux, this affects only the calling thread.
        try:
            with BagWriter(self.directory, get_recorded_topics(label).values(), label) as writer:
                has_more = self._write_until_flush(writer)
                with contextlib.suppress(CapError):  # The messages take priority. The label still names the bundle.
                    embed_bundle(bundle, self.directory)
                while has_more and self._has_free_space():
                    has_more = self._write_until_flush(writer)
            if has_more:
                self.error = os.strerror(errno.ENOSPC)
        except Exception as error:  # After any failure, the recorder must not report the bag as saved.
            self.error = getattr(error, "strerror", None) or repr(error)
        self._queue = queue.SimpleQueue()

    def _write_until_flush(self, writer: BagWriter) -> bool:
        """Write queued messages for `FLUSH_PERIOD_S`, then flush. Returns False once the recording is finished."""
        deadline_s = time.monotonic() + FLUSH_PERIOD_S
        with contextlib.suppress(queue.Empty):
            while (remaining_s := deadline_s - time.monotonic()) > 0:
                message = self._queue.get(timeout=remaining_s)
                if message is None:
                    return False
                writer.write(message)
        writer.flush()
        return True

    def _has_free_space(self) -> bool:
        usage = shutil.disk_usage(self.directory)
        return usage.free >= min(MIN_FREE_BYTES, MIN_FREE_FRACTION * usage.total)
