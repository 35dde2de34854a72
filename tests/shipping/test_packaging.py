"""The package as users install it: in a venv that reuses the installed dependencies but not the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def run_process(*command, directory=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    return subprocess.check_output(list(map(str, command)), cwd=directory, env=environment, text=True)


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run_process(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", directory=ROOT
    ).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (ROOT / name).copy(copy / name, preserve_metadata=True)
    settings = ("user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false", "core.compression=0")
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for step in (["init", "--quiet"], ["add", "."], ["commit", "--message", "All"]):
        run_process(*git, *step, directory=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the sdist."""
    directory = tmp_path_factory.mktemp("dist")
    run_process(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, repository)
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="module")
def venv_directory(wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("venv")
    venv.create(directory, symlinks=True)
    run_process(*PIP, "--python", directory / "bin" / "python", "install", *OFFLINE, "--no-compile", wheel)
    (packages,) = directory.glob("lib/python*/site-packages")
    # A directory named here has its own .pth files ignored, and one of those leads to the checkout.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory


@pytest.fixture
def run_installed(venv_directory, tmp_path):
    return lambda program, *arguments: json.loads(
        run_process(venv_directory / "bin" / program, *arguments, "--json", directory=tmp_path)
    )


def test_git_url_and_sdist_build_identical_wheels(repository, wheel, tmp_path):
    run_process(*PIP, "wheel", *OFFLINE, "--no-cache-dir", "--wheel-dir", tmp_path, f"git+{repository.as_uri()}")
    assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()


def test_wheel_contains_every_package_file(repository, venv_directory):
    (packages,) = venv_directory.glob("lib/python*/site-packages")
    for source in (*repository.glob("ros2_ws/src/*/cap_*"), repository / "training" / "cap_training"):
        assert list_files(packages / source.name) == list_files(source)
    assert list_files(venv_directory / "share/cap_bringup/config") == list_files(
        repository / "ros2_ws/src/cap_bringup/config"
    )


def test_installed_sim_and_replay_run(run_installed, venv_directory, tmp_path):
    assert venv_directory in Path(run_installed("cap", "bundle")["path"]).parents
    assert run_installed("cap", "sim", "--terrain", "flat", "--record", "bag")["successes"] == 1
    assert run_installed("cap", "replay", "bag", "--report", "report", "--no-video")["reproduced"]
    assert "<svg" in (tmp_path / "report" / "report.html").read_text()


def test_installed_trainer_exports_bundle(run_installed):
    small = ("--worlds", 4, "--samples", 1, "--world-model.updates", 1, "--monitor.evaluation-trials", 0)
    run_installed("cap-train", "--preset", "debug", "--out", "run", *small)
    assert run_installed("cap", "bundle", "run/bundle")["identity"] != run_installed("cap", "bundle")["identity"]
