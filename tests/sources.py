"""Static analysis of the packages' source code."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROS_PACKAGES = sorted(path.parent.name for path in ROOT.glob("ros2_ws/src/*/package.xml"))


def get_package_directory(package):
    return ROOT / "training" if package == "cap_training" else ROOT / "ros2_ws" / "src" / package


def parse_package(package):
    """Return the AST of each module. Syntax that Python 3.8 lacks raises `SyntaxError`."""
    return [
        ast.parse(path.read_text(), feature_version=(3, 8)) for path in get_package_directory(package).rglob("*.py")
    ]


def find_imports(tree):
    """Map each name that an import binds to its fully qualified name."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names.update({alias.asname or alias.name: prefix + alias.name for alias in node.names})
    return names


def find_imported_modules(package):
    """Return the top-level modules that `package` imports, except itself."""
    return {name.split(".")[0] for tree in parse_package(package) for name in find_imports(tree).values()} - {package}


def find_message_types(package):
    """Return the ROS message types in the string literals of `package`, such as `sensor_msgs/msg/Joy`."""
    texts = (node.value for tree in parse_package(package) for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {text for text in texts if isinstance(text, str) and re.fullmatch(r"\w+/msg/\w+", text)}
