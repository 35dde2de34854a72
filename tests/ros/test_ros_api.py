"""The source uses only the ROS 2 API that exists in every distribution from Foxy to Jazzy."""

import ast
import importlib
import inspect

import pytest
import yaml
from rosbags.typesys import Stores, get_typestore

from sources import ROOT, ROS_PACKAGES, find_imports, find_message_types, parse_package

ALLOWED_API = yaml.safe_load((ROOT / "tests" / "data" / "ros_api.yaml").read_text())
LIBRARIES = ("ament_index_python", "launch", "launch_ros", "rclpy")
CLASSES = {name.rpartition(".")[0] for name in ALLOWED_API if name.split(".")[-2][0].isupper()}
"""The classes whose members are in `ALLOWED_API`."""
LAUNCH_VARIABLES = {"context": "launch.LaunchContext", "event": "launch.events.process.ProcessExited"}


def import_object(name):
    module, _, member = name.rpartition(".")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return getattr(import_object(module), member)


def get_keywords(api_object):
    """Return the accepted keywords. A class may forward them to its bases or, like QoSProfile, to its properties."""
    if not inspect.isclass(api_object):
        return set(inspect.signature(api_object).parameters)
    methods = (method for base in api_object.__mro__ for method in (base.__new__, base.__init__))
    properties = {name for name, member in vars(api_object).items() if isinstance(member, property)}
    return properties.union(*(get_keywords(method) for method in methods if inspect.isfunction(method)))


def resolve_ros_names(node, imports):
    """Return the qualified ROS names that an expression may refer to. Instance members are matched by name only."""
    if isinstance(node, ast.Name):
        return [imports[node.id]] if imports.get(node.id, "").split(".")[0] in LIBRARIES else []
    if not isinstance(node, ast.Attribute):
        return []
    root = node.value
    while isinstance(root, ast.Attribute):
        root = root.value
    root = getattr(root, "id", None)
    if root in imports:
        return [f"{owner}.{node.attr}" for owner in resolve_ros_names(node.value, imports)]
    if root in LAUNCH_VARIABLES and any(name.startswith("launch") for name in imports.values()):
        return [f"{LAUNCH_VARIABLES[root]}.{node.attr}"]
    return [
        f"{name}.{node.attr}"
        for name in CLASSES
        if name.startswith("rclpy") and hasattr(import_object(name), node.attr)
    ]


def find_disallowed_api(tree):
    imports, violations = find_imports(tree), set()
    if not any(name.split(".")[0] in LIBRARIES for name in imports.values()):
        return violations
    owners = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    calls = {
        node.func: {keyword.arg for keyword in node.keywords} for node in ast.walk(tree) if isinstance(node, ast.Call)
    }
    for node in set(ast.walk(tree)) - owners:
        names, keywords = resolve_ros_names(node, imports), calls.get(node, set())
        if names and not any(name in ALLOWED_API and keywords <= set(ALLOWED_API[name]) for name in names):
            violations.add(min(names))
    return violations


@pytest.mark.parametrize("package", ROS_PACKAGES)
def test_source_uses_only_allowed_api(package):
    assert set().union(*map(find_disallowed_api, parse_package(package))) == set()


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import rclpy; rclpy.init(domain_id=1)", "rclpy.init"),
        ("import rclpy; rclpy.init(**options)", "rclpy.init"),
        ("from rclpy.signals import SignalHandlerOptions as S; S.NO", "rclpy.signals.SignalHandlerOptions.NO"),
        ("import rclpy; self._node.create_timer(1, tick, autostart=False)", "rclpy.node.Node.create_timer"),
        ("import rclpy; images.wait_for_all_acked()", "rclpy.publisher.Publisher.wait_for_all_acked"),
        ("from launch.actions import ExecuteProcess as E; E(respawn_max_retries=1)", "launch.actions.ExecuteProcess"),
        ("import launch; context.environment", "launch.LaunchContext.environment"),
    ],
)
def test_detects_api_missing_from_foxy(code, name):
    assert find_disallowed_api(ast.parse(code)) == {name}


@pytest.mark.parametrize("module", ["rclpy.node", "launch.actions"])
def test_installed_ros_provides_allowed_api(module):
    pytest.importorskip(module)
    for name in (name for name in ALLOWED_API if name.startswith(module.split(".")[0])):
        api_object = import_object(name)
        assert [keyword for keyword in ALLOWED_API[name] if keyword not in get_keywords(api_object)] == [], name


def test_message_definitions_match_across_distributions():
    names = {*find_message_types("cap_ros"), "geometry_msgs/msg/Twist"}
    stores = (get_typestore(store) for store in (Stores.ROS2_FOXY, Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY))
    foxy, humble, jazzy = ({name: store.hash_rihs01(name) for name in names} for store in stores)
    assert "sensor_msgs/msg/Joy" in names
    assert foxy == humble == jazzy
