"""The recorder's logic: routes messages to the full recording or to snapshots around fault events."""

from __future__ import annotations

import contextlib
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Sequence

from cap_bag.io.entries import BagMessage, deserialize_message
from cap_bag.recorder.config import RecorderConfig
from cap_bag.recorder.recording import Recording
from cap_bag.recorder.snapshot_policy import SnapshotEvent, SnapshotPolicy
from cap_bag.recorder.snapshot_store import SnapshotStore
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_core.errors import CapError
from cap_core.utils.log_events import LogEventQueue
from cap_ros import conversion, topics

POST_TRIGGER_NS = 3 * 10**9
"""How long a snapshot continues after the last fault event. It covers a complete fall."""
MAX_BUFFER_BYTES = 2**30


class Recorder:
    """Buffers recent messages in memory and saves them at a fault event, unless the whole run is being recorded.

    `start_recording` opens a bag in the given directory, starting with the given messages.
    """

    def __init__(
        self, config: RecorderConfig, start_recording: Callable[[Path, Sequence[BagMessage]], Recording]
    ) -> None:
        self.log_events = LogEventQueue()
        self._config, self._start_recording = config, start_recording
        self._buffer: deque[BagMessage] = deque()
        self._buffer_bytes = 0
        self._evicted_camera_info: BagMessage | None = None
        """The last camera info that left `_buffer`. Some drivers publish only one."""
        self._policy = SnapshotPolicy()
        self._store = SnapshotStore(config.resolve_snapshot_directory(), 1e9 * config.snapshot_budget_gb)
        self._deletion_executor = ThreadPoolExecutor(1)
        """Deletes old snapshots, so that a slow disk does not block the subscriptions."""
        self._deletions: deque[Future[list[Path]]] = deque()
        self._full_recording = start_recording(Path(config.record).expanduser(), ()) if config.record else None
        self._snapshot: Recording | None = None
        self._snapshot_end_ns = 0
        self._pending_recordings = [self._full_recording] if self._full_recording else []
        """The recordings whose result has not been logged yet."""
        self._last_saved_directory = "none"
        if self._full_recording:
            self.log_events.info(f"Recording into {self._full_recording.directory}.")

    def on_message(self, message: BagMessage) -> None:
        """Record or buffer `message`, and start a snapshot if it shows a fault event."""
        for recording in filter(None, (self._full_recording, self._snapshot)):
            recording.enqueue_message(message)
        if not self._config.snapshot_duration_s or (self._full_recording and not self._full_recording.error):
            return
        self._buffer_message(message)
        with contextlib.suppress(CapError):
            if message.topic.name == topics.CONTROL:
                record = conversion.record_from_message(deserialize_message(message))
                self._trigger_snapshot(self._policy.on_control_record(message.time_ns, record))
            elif message.topic.name == topics.DIAGNOSTICS and self._policy.undecided_event:
                statuses = conversion.diagnostics_from_message(deserialize_message(message))
                self._trigger_snapshot(self._policy.on_diagnostics(message.time_ns, statuses))

    def on_timer(self, now_ns: int) -> None:
        """Detect a controller timeout, end a completed snapshot and log results. Call it several times a second."""
        self._trigger_snapshot(self._policy.on_timer(now_ns))
        if self._snapshot and now_ns >= self._snapshot_end_ns:
            self._snapshot.request_finish()
            self._snapshot = None
        self._log_results()
        self._log_deletions()

    def close(self, now_ns: int) -> None:
        """Finish all bags and deletions."""
        self._trigger_snapshot(self._policy.on_shutdown(now_ns))
        for recording in self._pending_recordings:
            recording.request_finish()
        for recording in self._pending_recordings:
            recording.join()
        self._log_results()
        self._deletion_executor.shutdown()
        self._log_deletions()

    def get_status(self) -> DiagnosticStatus:
        """Return the recorder's status for `/diagnostics`."""
        values: dict[str, float | str] = {
            "last_saved": self._last_saved_directory,
            "memory_mb": self._buffer_bytes / 2**20,
        }
        if self.log_events.active_fault:
            return DiagnosticStatus("recorder", Level.WARN, self.log_events.active_fault, values)
        summary = "Recording." if self._pending_recordings else "Waiting for a fault event."
        return DiagnosticStatus("recorder", Level.OK, summary, values)

    def _buffer_message(self, message: BagMessage) -> None:
        self._buffer.append(message)
        self._buffer_bytes += len(message.data)
        cutoff_ns = (self._policy.undecided_event or message).time_ns - 1e9 * self._config.snapshot_duration_s
        while self._buffer and (self._buffer[0].time_ns < cutoff_ns or self._buffer_bytes > MAX_BUFFER_BYTES):
            evicted = self._buffer.popleft()
            self._buffer_bytes -= len(evicted.data)
            if evicted.topic.type == conversion.CAMERA_INFO:
                self._evicted_camera_info = evicted

    def _trigger_snapshot(self, event: SnapshotEvent | None) -> None:
        """Start a snapshot for `event`, if there is one, or extend the current snapshot."""
        if event is None:
            return
        self._snapshot_end_ns = max(self._snapshot_end_ns, event.time_ns + POST_TRIGGER_NS)
        if self._snapshot is None:
            timestamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(event.time_ns / 1e9))
            messages = list(self._buffer)
            if self._evicted_camera_info and messages:
                messages.insert(0, self._evicted_camera_info._replace(time_ns=messages[0].time_ns))
            directory = self._store.create_directory(f"{timestamp}_{event.name}")
            self._snapshot = self._start_recording(directory, messages)
            self._pending_recordings.append(self._snapshot)

    def _log_results(self) -> None:
        for recording in list(self._pending_recordings):
            if recording.dropped_count:
                self.log_events.set_fault(f"The disk is too slow: messages were dropped from {recording.directory}.")
            if recording.is_running:
                continue
            self._pending_recordings.remove(recording)
            if recording is not self._full_recording:
                open_directories = [pending.directory for pending in self._pending_recordings]
                self._deletions.append(self._deletion_executor.submit(self._store.enforce_budget, open_directories))
            if recording.error:
                self.log_events.set_fault(
                    f"Recording into {recording.directory} has stopped ({recording.error}). The data written so far "
                    "is intact, and the robot is not affected. Free disk space, or choose another directory."
                )
            else:
                self._last_saved_directory = str(recording.directory)
                self.log_events.info(f"Saved {recording.directory}. View it with `cap replay`.")

    def _log_deletions(self) -> None:
        budget = f"trips_max_gb={self._config.snapshot_budget_gb:g}"
        while self._deletions and self._deletions[0].done():
            try:
                for directory in self._deletions.popleft().result():
                    self.log_events.info(f"Deleted the oldest snapshot, {directory}, to stay within {budget}.")
            except OSError as error:
                self.log_events.set_fault(
                    f"The snapshots exceed {budget}, but the oldest cannot be deleted ({error}). Delete it manually."
                )
