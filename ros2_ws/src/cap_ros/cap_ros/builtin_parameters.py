"""The parameters that ROS declares on every node, and that `ros2 param dump` therefore writes."""

from __future__ import annotations

from typing import Any, Mapping

from cap_core.errors import CapError
from cap_core.unitree.dds import LOOPBACK

USE_SIM_TIME = "use_sim_time"


def is_builtin_parameter(name: str) -> bool:
    """Return whether ROS declares the parameter `name` itself."""
    return name in (USE_SIM_TIME, "start_type_description_service") or name.startswith("qos_overrides.")


def check_use_sim_time(node_name: str, parameters: Mapping[str, Any], interface: str) -> None:
    """Raise `CapError` if `use_sim_time` is not a boolean, or is true with an `interface` that can reach a robot.

    The parameter has no effect: watchdogs use the monotonic clock, and stamps use the system clock.
    """
    value = parameters.get(USE_SIM_TIME, False)
    if not isinstance(value, bool):
        raise CapError(f"The {node_name} parameter '{USE_SIM_TIME}' is {value!r}. Set it to true or false, unquoted.")
    if value and interface != LOOPBACK:
        raise CapError(
            f"The {node_name} parameter '{USE_SIM_TIME}' is true, but `interface` is '{interface}', which is for a "
            "real robot. Set it to false, or launch with `sim`."
        )
