import errno
import os
from pathlib import Path

import pytest

from cap_core.errors import CapError
from cap_core.utils.files import atomic_write, require_writable


def read_tree(directory):
    """Map each path under `directory` to its text, or to None if it is a directory."""
    return {
        str(path.relative_to(directory)): None if path.is_dir() else path.read_text() for path in directory.rglob("*")
    }


def write_file(path, text, **options):
    with atomic_write(path, **options) as staging_path:
        staging_path.write_text(text)


def write_directory(path, filename, **options):
    with atomic_write(path, **options) as staging_path:
        staging_path.mkdir()
        (staging_path / filename).write_text("content")


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("exclusive", [False, True])
def test_file_is_replaced_only_after_block(tmp_path, exclusive):
    path = tmp_path / "parent" / "file"
    write_file(path, "old", exclusive=exclusive)
    with atomic_write(path, exclusive=exclusive) as staging_path:
        staging_path.write_text("new")
        assert (staging_path.name, path.read_text()) == ("file", "old")
    assert read_tree(tmp_path) == {"parent": None, "parent/file": "new"}


@pytest.mark.parametrize(
    ("error", "expected"), [(OSError, CapError), (ValueError, ValueError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_exception_keeps_old_file_and_deletes_staging(tmp_path, error, expected):
    write_file(tmp_path / "file", "old")
    with pytest.raises(expected), atomic_write(tmp_path / "file") as staging_path:  # noqa: PT012
        staging_path.write_text("new")
        raise error
    assert read_tree(tmp_path) == {"file": "old"}


def test_error_names_path_cause_and_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(CapError, match=r"Cannot write .*file \(No space left on device\)\. Free some space\.$"):
        write_file(tmp_path / "file", "new", fsync=True, remedy="Free some space.")
    assert read_tree(tmp_path) == {}


def test_missing_parent_raises_os_error_without_remedy(tmp_path):
    with pytest.raises(FileNotFoundError):
        write_file(tmp_path / "missing" / "file", "new", create_parents=False, remedy=None)


@pytest.mark.parametrize(("fsync", "expected_count"), [(False, 0), (True, 1)])
@pytest.mark.parametrize("write", [write_file, write_directory])
def test_fsync_precedes_rename(tmp_path, monkeypatch, write, fsync, expected_count):
    path, existed_at_fsync = tmp_path / "output", []
    monkeypatch.setattr(os, "fsync", lambda _: existed_at_fsync.append(path.exists()))
    write(path, "content", fsync=fsync)
    assert existed_at_fsync == [False] * expected_count


def test_directory_is_replaced_only_on_request(tmp_path):
    write_directory(tmp_path / "bundle", "old", replace_directory=True)
    with pytest.raises(CapError, match="Cannot write"):
        write_directory(tmp_path / "bundle", "new")
    assert read_tree(tmp_path) == {"bundle": None, "bundle/old": "content"}
    write_directory(tmp_path / "bundle", "new", replace_directory=True)
    assert read_tree(tmp_path) == {"bundle": None, "bundle/new": "content"}


def test_failed_rename_restores_old_directory(tmp_path):
    write_directory(tmp_path / "bundle", "old")
    with pytest.raises(CapError, match="Cannot write"), atomic_write(tmp_path / "bundle", replace_directory=True):
        pass  # Nothing is staged, so the second rename fails.
    assert read_tree(tmp_path) == {"bundle": None, "bundle/old": "content"}


def test_exclusive_write_deletes_stale_staging(tmp_path):
    with atomic_write(tmp_path / "file", exclusive=True) as staging_path:
        staging_path.write_text("old")
    staging_path.mkdir(parents=True)
    write_file(tmp_path / "file", "new", exclusive=True)
    assert read_tree(tmp_path) == {"file": "new"}


@pytest.mark.parametrize(("exclusive", "expected_target"), [(False, "new"), (True, "old")])
def test_symlink_is_followed_unless_exclusive(tmp_path, exclusive, expected_target):
    write_file(tmp_path / "target", "old")
    (tmp_path / "link").symlink_to("target")
    write_file(tmp_path / "link", "new", exclusive=exclusive)
    assert read_tree(tmp_path) == {"link": "new", "target": expected_target}


def test_require_writable_checks_nearest_ancestor(tmp_path):
    require_writable(tmp_path / "missing" / "nested")
    assert read_tree(tmp_path) == {}
    with pytest.raises(CapError, match="Cannot write"):
        require_writable(Path(__file__) / "output")
