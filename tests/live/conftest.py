"""These tests run the colcon-installed nodes as separate processes, over real rclpy and Cyclone DDS on loopback."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor

from cap_evaluation.live.harness import ROS_DOMAIN, open_robot_port
from cap_ros import qos
from processes import ChildProcess, MessageLog

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def install_directory(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("ros2_ws")
    shutil.copytree(ROOT / "ros2_ws" / "src", workspace / "src", ignore=shutil.ignore_patterns("__pycache__"))
    python = tmp_path_factory.mktemp("python") / "venv"
    python.symlink_to(sys.prefix)  # colcon's scripts break if the interpreter's path has a space.
    subprocess.run([python / "bin" / "python", "-m", "colcon", "build"], cwd=workspace, check=True)
    return workspace / "install"


@pytest.fixture(scope="session")
def environment(install_directory, ros_home):
    setup_path, script = install_directory / "setup.bash", "import json, os; print(json.dumps(dict(os.environ)))"
    command = ["bash", "-c", 'source "$0" && exec "$1" -c "$2"', setup_path, sys.executable, script]
    return {**json.loads(subprocess.check_output(command)), "ROS_DOMAIN_ID": str(ROS_DOMAIN)}


@pytest.fixture
def start_process(install_directory, environment):
    """Return a function that starts `cap ARGUMENTS`, or the node `PACKAGE EXECUTABLE` with ROS parameters."""
    children = []

    def start(program, *arguments, python_path=None, variables=(), **parameters):
        if program == "cap":
            command = [install_directory / "cap_cli" / "bin" / "cap", *arguments]
        else:
            command = [install_directory / program / "lib" / program / arguments[0], "--ros-args"]
            for name, value in parameters.items():
                command += ["-p", f"{name}:={value}"]
        python_variables = {"PYTHONPATH": f"{python_path}:{environment['PYTHONPATH']}"} if python_path else {}
        children.append(ChildProcess(command, {**environment, **python_variables, **dict(variables)}))
        return children[-1]

    yield start
    for child in children:
        child.stop()
        print(child.process.args, "".join(child.log))


@pytest.fixture(scope="session")
def robot_port():
    with open_robot_port() as port:
        yield port


@pytest.fixture
def node(monkeypatch):
    """A spinning node with two extra methods: `collect_messages(type, topic)` and `call_periodically`, at 30 Hz."""
    monkeypatch.setenv("ROS_DOMAIN_ID", str(ROS_DOMAIN))  # Foxy's `init` takes no domain.
    context = rclpy.Context()
    rclpy.init(context=context)
    test_node = rclpy.create_node("test", context=context)

    def collect_messages(message_type, topic):
        messages = MessageLog()
        test_node.create_subscription(message_type, topic, messages.put, qos.make_best_effort_profile(200))
        return messages

    test_node.collect_messages = collect_messages
    test_node.call_periodically = lambda callback: test_node.create_timer(1 / 30, callback)
    executor, stop_event = SingleThreadedExecutor(context=context), threading.Event()
    executor.add_node(test_node)

    def spin():
        while not stop_event.is_set():
            executor.spin_once(0.1)

    thread = threading.Thread(target=spin)
    thread.start()
    yield test_node
    stop_event.set()
    thread.join()
    test_node.destroy_node()
    context.shutdown()
