"""Which directories the size budget of the snapshots may delete."""

import shutil

import pytest

from cap_bag.recorder.config import RecorderConfig
from cap_bag.recorder.snapshot_store import MARKER_FILENAME, SnapshotStore
from cap_core.errors import CapError

SNAPSHOT_BYTES = 10_000


def create_snapshot(store, name):
    directory = store.create_directory(name)
    (directory / f"{directory.name}_0.mcap").write_bytes(bytes(SNAPSHOT_BYTES))
    return directory


def test_deletes_in_order_of_creation_except_open_and_newest(tmp_path):
    store = SnapshotStore(tmp_path / "trips", 2.5 * SNAPSHOT_BYTES)
    first, second, third, newest = (create_snapshot(store, name) for name in ("2027", "1970", "2027", "1969"))
    assert SnapshotStore(tmp_path / "trips", 0).enforce_budget() == []
    assert store.enforce_budget([first]) == [second, third]
    assert SnapshotStore(tmp_path / "trips", 1).enforce_budget() == [first]
    assert list((tmp_path / "trips").iterdir()) == [newest]


def test_never_deletes_or_counts_unmarked_renamed_extended_or_linked_bags(tmp_path):
    directory = tmp_path / "trips"
    store = SnapshotStore(directory, 2.5 * SNAPSHOT_BYTES)
    (create_snapshot(store, "2026-01-01_00-00-00_damping") / MARKER_FILENAME).unlink()
    (create_snapshot(store, "damaged_marker") / MARKER_FILENAME).write_text("[")
    (create_snapshot(store, "extended") / "notes.txt").write_text("The left foot slipped.")
    create_snapshot(store, "original").rename(directory / "renamed")
    (directory / "linked").symlink_to(create_snapshot(store, "linked").rename(tmp_path / "linked"))
    (directory / "single.mcap").write_bytes(bytes(SNAPSHOT_BYTES))
    oldest = create_snapshot(store, "oldest")
    shutil.copytree(oldest, directory / "copied")
    create_snapshot(store, "newest")
    expected = {path for path in tmp_path.rglob("*") if oldest not in (path, path.parent)}
    assert store.enforce_budget() == []
    assert SnapshotStore(directory, 1).enforce_budget() == [oldest]
    assert set(tmp_path.rglob("*")) == expected


def test_budget_defaults_to_2_gb_and_rejects_negative_values():
    assert RecorderConfig().snapshot_budget_gb == 2
    with pytest.raises(CapError, match="trips_max_gb is -1"):
        RecorderConfig(snapshot_budget_gb=-1)
