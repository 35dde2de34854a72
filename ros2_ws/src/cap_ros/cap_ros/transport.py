"""The environment variables that set a node's ROS domain, discovery range and transport."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from cap_core.utils.process import DISCOVERY_VARIABLE, get_localhost_environment
from cap_ros.domain import DOMAIN_VARIABLE, get_ros_domain

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_DISCOVERY_OVERRIDES = (*_PROFILE_VARIABLES, "ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI")
"""Each overrides or widens ROS's localhost setting. Unitree's ROS setup points the last at the robot's network."""


def build_dds_environment(current: Mapping[str, str], rmw: str, shared_memory: bool) -> dict[str, str]:
    """Return the complete environment for creating a process's first node, which is when DDS reads it.

    Args:
        current: The process's environment.
        rmw: The identifier of the RMW implementation.
        shared_memory: Whether Fast DDS may use its shared-memory transport.
    """
    environment = dict(current)
    on_localhost = current.get(DISCOVERY_VARIABLE) != "network"
    if on_localhost:
        environment = {name: value for name, value in current.items() if name not in _DISCOVERY_OVERRIDES}
        # Fast DDS also looks for profiles in the working directory.
        environment.update(get_localhost_environment(current), SKIP_DEFAULT_XML_FILE="1")
    environment[DOMAIN_VARIABLE] = str(get_ros_domain(current))
    if shared_memory or "fastrtps" not in rmw:
        return environment
    environment["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"
    if on_localhost:  # The profile replaces ROS's localhost setting, which would add the shared-memory transport.
        profile = str(Path(__file__).with_name("loopback_udp.xml").resolve(strict=True))
        environment.update(dict.fromkeys(_PROFILE_VARIABLES, profile), ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT")
        environment.pop("ROS_LOCALHOST_ONLY", None)
    return environment
