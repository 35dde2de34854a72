"""The install scripts refuse bad input before they install anything, and install the versions that are tested."""

import importlib.metadata
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["setup-robot.sh", "--cuda"], "Unknown option --cuda"),
        (["setup-isaac-gym.sh", "gym"], "No Isaac Gym in {}/gym"),
    ],
)
def test_bad_input_error_names_cause(command, cause, tmp_path):
    result = subprocess.run([SCRIPTS / command[0], *command[1:]], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert cause.format(tmp_path) in result.stderr
    assert not result.stdout


def read_python_38_pins(path):
    pins = [Requirement(line) for line in path.read_text().splitlines() if not line.startswith("#")]
    applicable = [pin for pin in pins if not pin.marker or pin.marker.evaluate({"python_version": "3.8"})]
    return {canonicalize_name(pin.name): pin.specifier for pin in applicable}


@pytest.mark.parametrize(
    ("name", "untested"), [("robot", {"colcon-bash", "colcon-core", "colcon-ros"}), ("isaac-gym", {"numpy"})]
)
def test_python_38_pins_match_installed_versions(name, untested):
    tested = read_python_38_pins(SCRIPTS.parent / ".ci" / "python38.txt")
    installed = read_python_38_pins(SCRIPTS / f"constraints-{name}.txt")
    assert {package for package, pin in installed.items() if tested.get(package) != pin} == untested


def test_interpreter_matches_python_version_file():
    assert (SCRIPTS.parent / ".python-version").read_text() == f"{sys.version_info.major}.{sys.version_info.minor}\n"


def test_installed_packages_match_constraints():
    lines = (SCRIPTS.parent / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(pin.name): pin.specifier for pin in (Requirement(x) for x in lines if x[0] != "#")}
    installed = {canonicalize_name(package.name): package.version for package in importlib.metadata.distributions()}
    assert pins.keys() - installed.keys() == {"py-rattler", "uv"}
    assert [name for name in pins.keys() & installed.keys() if installed[name] not in pins[name]] == []


def test_make_venv_ignores_python_version_file(tmp_path):
    """As pyenv's does, when the version in .python-version is not among its own."""
    shim = tmp_path / "python3"
    shim.write_text(f'#!/bin/sh\n[ -e .python-version ] && exit 127\nexec {shlex.quote(sys.executable)} "$@"\n')
    shim.chmod(0o755)
    script = 'source "$0"; apt_install() { :; }; pip_install() { :; }; venv=$1; make_venv 10 99 "Too old."'
    environment = {"PATH": f"{tmp_path}:{os.defpath}"}
    subprocess.run(
        ["bash", "-c", script, SCRIPTS / "lib" / "common.sh", tmp_path / "venv"], env=environment, check=True
    )
    assert (tmp_path / "venv" / "bin" / "python").samefile(sys.executable)


@pytest.mark.parametrize(("distribution", "expected"), [("foxy", False), ("humble", True)])
def test_humble_gets_mcap_plugin(distribution, expected):
    script = 'source "$0"; grep() { :; }; apt_install() { echo "$@"; }; install_ros "$1"'
    packages = subprocess.check_output(["bash", "-c", script, SCRIPTS / "lib" / "ros.sh", distribution], text=True)
    assert (f"ros-{distribution}-rosbag2-storage-mcap" in packages.split()) == expected
