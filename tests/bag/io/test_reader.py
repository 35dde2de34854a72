"""Every storage format gives the same network input, and an unreadable bag gives an error with its cause."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from cap_core.errors import CapError
from foreign_bags import (
    NUM_TICKS,
    RAW_STREAM,
    SCENE_M,
    START_NS,
    CameraStream,
    assert_replays_scene,
    make_color_stream,
    run_replay,
    write_bag,
)


@pytest.mark.parametrize(
    ("name", "storage", "compression"),
    [
        ("bag", "MCAP", None),
        ("bag", "MCAP", "STORAGE"),
        ("bag", "MCAP", "FILE"),
        ("bag", "MCAP", "MESSAGE"),
        ("bag", "SQLITE3", None),
        ("bag", "SQLITE3", "FILE"),
        ("bag", "SQLITE3", "MESSAGE"),
        ("ros1.bag", None, None),
        ("ros1.bag", None, "BZ2"),
        ("ros1.bag", None, "LZ4"),
    ],
)
def test_reads_every_format_as_bag_or_renamed_file(tmp_path, name, storage, compression):
    bag = write_bag(
        tmp_path / name, RAW_STREAM, make_color_stream(RAW_STREAM), storage=storage, compression=compression
    )
    result = assert_replays_scene(bag, tmp_path)
    assert (result["body"], result["warnings"]) == ("standing", [])
    assert "a standing robot is assumed" in result["text"]
    assert "a standing robot is assumed" in Path(result["report"]).read_text()
    (file,) = [bag] if bag.is_file() else bag.glob("bag.*")
    assert_replays_scene(shutil.copy(file, tmp_path / "fall #2? 100% ü"), tmp_path)


@pytest.mark.parametrize(("storage", "suffix"), [("MCAP", ".mcap"), ("SQLITE3", ".db3"), (None, ".bag")])
def test_reads_split_bag_in_time_order(tmp_path, storage, suffix):
    (tmp_path / "split").mkdir()
    for part, file_number in enumerate((8, 9, 10)):
        path = tmp_path / (f"{part}" if storage else f"{part}.bag")
        write_bag(
            path,
            RAW_STREAM,
            storage=storage,
            time_filter=lambda time_ns, part=part: (time_ns - START_NS) // (2 * 10**8) == part,
        )
        (path / f"{part}{suffix}" if storage else path).rename(tmp_path / "split" / f"run_{file_number}{suffix}")
    (tmp_path / "split" / f"._run_8{suffix}").write_bytes(b"\0\5\26\7 AppleDouble file")
    assert assert_replays_scene(tmp_path / "split", tmp_path)["warnings"] == []


def test_reads_wal_of_killed_foxy_recorder(tmp_path):
    """Such a bag has no message definitions and no metadata, and its messages are in the write-ahead log."""
    source = write_bag(tmp_path / "source", RAW_STREAM, storage="SQLITE3") / "source.db3"
    database = sqlite3.connect(tmp_path / "open.db3")
    database.executescript(f"""
        PRAGMA journal_mode=WAL; ATTACH '{source}' AS source;
        CREATE TABLE topics AS SELECT id, name, type, serialization_format, offered_qos_profiles FROM source.topics;
        CREATE TABLE messages AS SELECT * FROM source.messages;
    """)
    (tmp_path / "killed").mkdir()
    for suffix in ("", "-wal"):
        shutil.copy(tmp_path / f"open.db3{suffix}", tmp_path / "killed" / f"run_0.db3{suffix}")
    database.close()
    original_files = {path.name: path.read_bytes() for path in (tmp_path / "killed").iterdir()}
    assert_replays_scene(tmp_path / "killed", tmp_path)
    assert {path.name: path.read_bytes() for path in (tmp_path / "killed").iterdir()} == original_files


@pytest.mark.parametrize(
    ("name", "storage", "compression"),
    [("bag", "MCAP", None), ("bag", "SQLITE3", None), ("bag", "SQLITE3", "FILE"), ("ros1.bag", None, None)],
)
@pytest.mark.parametrize("kept_fraction", [0, 0.001, 0.5])
def test_rejects_truncated_file(tmp_path, name, storage, compression, kept_fraction):
    bag = write_bag(tmp_path / name, RAW_STREAM, storage=storage, compression=compression)
    (file,) = [bag] if bag.is_file() else bag.glob("bag.*")
    file.write_bytes(file.read_bytes()[: int(kept_fraction * file.stat().st_size)])
    with pytest.raises(CapError, match="truncated"):
        run_replay(bag, tmp_path)


def test_reads_complete_chunks_of_truncated_mcap_and_detects_damage(tmp_path):
    bag = write_bag(tmp_path / "bag", CameraStream(duration_s=2.0), compression="STORAGE")
    content = (bag / "bag.mcap").read_bytes()
    (bag / "bag.mcap").write_bytes(content[: len(content) // 2])
    result = run_replay(bag, tmp_path)
    assert "bag.mcap is truncated. Its first" in result["warnings"][0]
    np.testing.assert_array_equal(result["arrays"]["depth"][:NUM_TICKS], SCENE_M)
    (bag / "bag.mcap").write_bytes(content[:200] + bytes(4000) + content[4200:])
    with pytest.raises(CapError, match="truncated or damaged"):
        run_replay(bag, tmp_path)


def test_rejects_paths_that_are_not_bags(tmp_path):
    write_bag(tmp_path / "monday", RAW_STREAM)
    (tmp_path / "notes.txt").write_text("The robot fell.")
    for name, message in [("missing", "No bag at"), ("notes.txt", "is not an MCAP"), (".", "bags in it: monday")]:
        with pytest.raises(CapError, match=message):
            run_replay(tmp_path / name, tmp_path)
    assert_replays_scene(tmp_path / "monday" / "metadata.yaml", tmp_path)
