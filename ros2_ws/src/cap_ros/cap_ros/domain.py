"""Selects the ROS domain, which must differ from Unitree's DDS domain."""

from __future__ import annotations

from typing import Mapping

from cap_core.errors import CapError
from cap_ros.parameter_file import parse_integer

DOMAIN_VARIABLE = "ROS_DOMAIN_ID"
DEFAULT_ROS_DOMAIN = 76
"""ROS's own default is 0, which is the DDS domain of a real G1."""

_MAX_RTPS_DOMAIN = 232
"""The UDP ports of a higher domain exceed 65535."""


def get_ros_domain(environment: Mapping[str, str]) -> int:
    """Return `ROS_DOMAIN_ID` from `environment`, or `DEFAULT_ROS_DOMAIN` if it is unset or empty.

    Raises:
        CapError: The variable is not a valid domain ID.
    """
    text = environment.get(DOMAIN_VARIABLE, "").strip()
    ros_domain = parse_integer(text) if text else DEFAULT_ROS_DOMAIN
    if ros_domain is None or not 0 <= ros_domain <= _MAX_RTPS_DOMAIN:
        raise CapError(
            f"{DOMAIN_VARIABLE} is '{text}'. Set it to an integer from 0 to {_MAX_RTPS_DOMAIN}, "
            f"or unset it for domain {DEFAULT_ROS_DOMAIN}."
        )
    return ros_domain


def require_separate_domains(ros_domain: int, dds_domain: int) -> None:
    """Raise `CapError` if ROS would share a domain with Unitree's DDS."""
    if ros_domain == dds_domain:
        raise CapError(
            f"The ROS domain and `dds_domain` are both {dds_domain}, and Unitree's DDS discovery data can crash ROS "
            f"nodes. Select another ROS domain with `ros_domain` or {DOMAIN_VARIABLE}, and give your other nodes the "
            f"same {DOMAIN_VARIABLE}."
        )
