import pytest

from cap_bag.io.reader import open_bag
from cap_bag.io.writer import BagWriter
from cap_cli.commands.sim import SimCommand
from cap_core.bundle.storage import Bundle

_ONNX_SESSIONS = {}


@pytest.fixture(scope="session")
def sample_bag(tmp_path_factory):
    """The recording of `cap sim --terrain stair`, which the manual uses as its example."""
    path = tmp_path_factory.mktemp("bags") / "sample"
    assert SimCommand(terrain="stair", record_directory=str(path)).run().data["successes"] == 1
    return path


@pytest.fixture(scope="session")
def copy_bag():
    """A function that copies a bag without its bundle. `transform(message, time_s)` returns each one's replacements."""

    def write_copy(source_path, path, transform=lambda message, time_s: [message], label=None):
        with open_bag(source_path) as bag, BagWriter(path, bag.message_counts, label or bag.label) as writer:
            for message in bag.read_messages(bag.message_counts):
                for replacement in transform(message, message.time_ns / 1e9):
                    writer.write(replacement)
        return path

    return write_copy


@pytest.fixture(scope="session")
def excerpt_bag(sample_bag, copy_bag, tmp_path_factory):
    """Two seconds of `sample_bag`. Like a snapshot, it starts while the robot is walking."""
    path = tmp_path_factory.mktemp("bags") / "excerpt"
    return copy_bag(sample_bag, path, lambda message, time_s: [message] if 7.03 <= time_s < 9.0 else [])


@pytest.fixture(autouse=True)
def _cache_onnx_sessions(monkeypatch):
    """ONNX sessions are stateless, and opening them takes longer than replaying a short bag."""
    open_session = Bundle.open_session

    def open_cached_session(bundle, graph, provider="cpu"):
        key = (bundle.identity, graph.name, provider)
        if key not in _ONNX_SESSIONS:
            _ONNX_SESSIONS[key] = open_session(bundle, graph, provider)
        return _ONNX_SESSIONS[key]

    monkeypatch.setattr(Bundle, "open_session", open_cached_session)
