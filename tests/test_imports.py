"""Each package.xml lists its imports, and no process loads a library that it must not depend on."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from sources import ROS_PACKAGES, find_imported_modules, find_message_types, get_package_directory

ROSDEP_KEYS = {
    **{name: name for name in (*ROS_PACKAGES, "builtin_interfaces", "launch", "rcl_interfaces", "rclpy", "std_srvs")},
    **{name: name for name in ("diagnostic_msgs", "geometry_msgs", "sensor_msgs", "std_msgs")},
    **{name: f"python3-{name}" for name in ("jinja2", "numpy", "psutil", "setuptools", "tqdm", "yaml")},
    "cv2": "python3-opencv",
    "typing_extensions": "python3-typing-extensions",
}
"""By module name. ros/rosdistro maps each key to an apt package for Foxy, Humble and Jazzy."""


@pytest.mark.parametrize("package", ROS_PACKAGES)
def test_package_xml_lists_every_import(package):
    modules = find_imported_modules(package) - sys.stdlib_module_names
    if package == "cap_ros":  # `conversion` imports messages by name.
        modules |= {name.split("/")[0] for name in find_message_types(package)}
    manifest = (get_package_directory(package) / "package.xml").read_text()
    keys = {element.text for element in ElementTree.fromstring(manifest) if element.tag.endswith("depend")}
    assert keys - {"ros2launch"} == {ROSDEP_KEYS[name] for name in modules if name in ROSDEP_KEYS}
    pip_modules = "".join(re.findall(r"pip installs them:([^>]*)-->", manifest))
    assert set(re.findall(r"\w+", pip_modules)) == modules - ROSDEP_KEYS.keys()


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("cap_cli.parser", {"mujoco", "warp", "rclpy", "torch", "rosbags"}),
        ("cap_evaluation.closed_loop", {"rclpy", "cyclonedds"}),
        ("cap_bag.report.writer", {"rclpy", "sensor_msgs", "cyclonedds", "mujoco", "warp", "torch"}),
        ("cap_bag.corruption.bag_copy", {"rclpy", "sensor_msgs", "cyclonedds", "mujoco", "torch"}),
        ("cap_bag.recorder.node", {"cyclonedds", "mujoco", "warp", "jinja2", "tqdm"}),
        ("cap_bag.replay.player", {"mujoco", "warp", "jinja2", "tqdm"}),
        ("cap_control.motor_link.process", {"rclpy", "onnxruntime", "cv2"}),
        ("cap_control.controller.node", {"cyclonedds", "mujoco"}),
        ("cap_training.commands.train", {"torch", "mujoco"}),
        ("cap_training.runners.runner", {"rclpy", "cyclonedds"}),
    ],
)
def test_process_avoids_forbidden_imports(module, forbidden):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not forbidden & set(loaded.split())
