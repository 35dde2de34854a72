"""The containers' init process, run in a PID namespace without Docker, and the compose settings."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from cap_control.motor_link.process import REAL_TIME_PRIORITY
from processes import ChildProcess

ROOT = Path(__file__).parents[2]
INIT = (sys.executable, ROOT / "docker" / "init.py")
NAMESPACE = ("unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child")
SERVICES = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]


@pytest.fixture
def start_container():
    if subprocess.run([*NAMESPACE, "true"]).returncode:
        pytest.skip("This user may not make a PID namespace.")
    children = []

    def start(*command):
        children.append(ChildProcess([*NAMESPACE, *INIT, *command], os.environ))
        return children[-1]

    yield start
    for child in children:
        child.stop(signal.SIGKILL)
        print("".join(child.log))


def get_init_process(container):
    (init,) = psutil.Process(container.process.pid).children()
    return init


@pytest.mark.real_time
@pytest.mark.parametrize(("stop_method", "status"), [("docker stop", 0), ("killed launch", 128 + signal.SIGKILL)])
def test_container_exits_after_link_damps(start_container, tmp_path, stop_method, status):
    (tmp_path / "params.yaml").write_text("controller: {ros__parameters: {link_timeout_s: 0.5}}")
    options = ["--dds-domain", 47, "--ros-domain", 67, "--trip-s", 0, "--params", tmp_path / "params.yaml"]
    container = start_container(sys.executable, "-m", "cap_cli.main", "up", "--sim", "--terrain", "flat", *options)
    container.wait_for_log("Standing up")
    if stop_method == "docker stop":
        get_init_process(container).terminate()
    else:
        (launch,) = get_init_process(container).children()
        launch.kill()
    assert container.wait() == status
    assert "Left the robot damping" in "".join(container.log)


def test_sigterm_reaches_suspended_grandchild(start_container):
    inner = (
        "trap 'echo ended; exit' TERM; (until grep -q stopped /proc/$$/status; do :; done; echo ready) & kill -STOP $$"
    )
    container = start_container("sh", "-c", 'sh -c "$0"; :', inner)
    container.stdout.wait_for()
    get_init_process(container).terminate()
    assert container.wait() == 128 + signal.SIGTERM
    assert container.stdout == ["ready\n", "ended\n"]


def test_container_returns_command_exit_code(start_container):
    assert start_container("sh", "-c", "exit 3").wait() == 3
    misspelled = start_container("no-such-command")
    assert misspelled.wait() == 1
    assert misspelled.log == ["Cannot run no-such-command: No such file or directory.\n"]


def test_init_requires_pid_1(start_container):
    container = start_container(*INIT, "echo", "started")
    assert container.wait() == 1
    assert not container.stdout
    assert "first process" in container.log[0]


@pytest.mark.parametrize("name", SERVICES)
def test_service_has_profile_and_data_volume(name):
    service = SERVICES[name]
    assert service["profiles"]
    assert service["restart"] == "no"
    assert any(volume.endswith(":/data") for volume in service["volumes"])
    assert "WORKDIR /data\n" in (ROOT / service["build"]["dockerfile"]).read_text()


def test_only_robot_services_use_host_network():
    robots = {name for name, service in SERVICES.items() if service.get("network_mode") == "host"}
    assert robots == {"jetpack5", "jetpack6"}
    assert SERVICES["sim"]["network_mode"] == "none"
    for name in robots:
        assert SERVICES[name]["ulimits"]["rtprio"] >= REAL_TIME_PRIORITY
