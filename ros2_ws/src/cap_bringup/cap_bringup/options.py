"""The options that the launch files and the `cap` commands have in common, and the node parameters that they set."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass
from typing import Any, Literal, Mapping, Optional

from cap_bag.recorder.config import RecorderConfig, RecorderNodeConfig
from cap_bringup.parameters import read_parameter_file
from cap_control.controller.config import ControllerConfig
from cap_core.bundle.session import Provider
from cap_core.errors import CapError
from cap_core.unitree import dds
from cap_core.utils.process import DISCOVERY_VARIABLE, get_localhost_environment
from cap_core.utils.public_keys import get_key
from cap_core.utils.settings import parse_settings, require_range, setting
from cap_perception.camera.config import CameraConfig
from cap_perception.world_model.config import WorldModelConfig
from cap_ros.builtin_parameters import USE_SIM_TIME, check_use_sim_time
from cap_ros.domain import DEFAULT_ROS_DOMAIN, DOMAIN_VARIABLE, get_ros_domain, require_separate_domains
from cap_sim.config import SIM_DDS_DOMAIN

SIM_ROS_DOMAIN = 77

_NODE_CONFIG_TYPES = {
    "camera": CameraConfig,
    "world_model": WorldModelConfig,
    "controller": ControllerConfig,
    "recorder": RecorderConfig,
}
_COPIED_RECORDER_KEYS = sorted(
    set(map(get_key, dataclasses.fields(RecorderNodeConfig))) - set(map(get_key, dataclasses.fields(RecorderConfig)))
)
"""The recorder's parameters that a launch copies from the world model. `ros2 param dump` writes them too."""


@dataclass(frozen=True)
class RosOptions:
    """The ROS domain and discovery range of a stack."""

    sim: bool = setting(False, "Use the simulated G1, on loopback.")
    ros_domain: Optional[int] = setting(
        None,
        f"ROS domain ID, up to {dds.MAX_DOMAIN} and not the DDS domain; "
        f"unset for ROS_DOMAIN_ID or else {DEFAULT_ROS_DOMAIN}, and {SIM_ROS_DOMAIN} in simulation.",
    )
    discovery: Literal["localhost", "network"] = setting(
        "localhost", "ROS discovery range: localhost, or network to reach other computers (not in simulation)."
    )

    def __post_init__(self) -> None:
        if self.ros_domain is not None:
            require_range("ros_domain", self.ros_domain, int(self.sim), dds.MAX_DOMAIN)
        if self.sim and self.discovery != "localhost":
            raise CapError(f"`discovery` is '{self.discovery}', but a simulation stays on loopback. Omit `discovery`.")

    def resolve_ros_domain(self) -> int:
        """Return the ROS domain. A simulation ignores `ROS_DOMAIN_ID`, which may be that of a real robot's stack."""
        if self.ros_domain is not None:
            return self.ros_domain
        return SIM_ROS_DOMAIN if self.sim else get_ros_domain(os.environ)

    def get_ros_environment(self) -> dict[str, str]:
        """Return the environment variables that give a process this domain and discovery range."""
        environment: dict[str, str] = {
            DISCOVERY_VARIABLE: self.discovery,
            DOMAIN_VARIABLE: str(self.resolve_ros_domain()),
        }
        if self.discovery == "localhost":
            environment.update(get_localhost_environment(os.environ))
        return environment


@dataclass(frozen=True)
class StackOptions(RosOptions):
    """Options that select a stack. One that is set overrides the node parameters that have the same public key."""

    parameter_file: str = setting("", "ROS 2 parameter file; config/cap.yaml lists every parameter.", key="params")
    bundle: str = setting("", "Bundle directory; unset for the default bundle.")
    provider: Optional[Provider] = setting(
        None, "ONNX Runtime execution provider: cpu, cuda or tensorrt; unset for cpu."
    )
    interface: str = setting("", "Network interface connected to the robot; unset for the one on 192.168.123.0/24.")
    dds_domain: Optional[int] = setting(
        None,
        f"Unitree DDS domain ID, from 0 to {dds.MAX_DOMAIN} (from 1 in simulation); "
        f"unset for 0, or {SIM_DDS_DOMAIN} in simulation.",
    )
    use_realsense: bool = setting(
        True, "Open the RealSense camera. Disable this if another driver publishes the depth images.", key="camera"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sim and self.interface not in ("", dds.LOOPBACK):
            raise CapError(f"`interface` is '{self.interface}', but a simulation stays on loopback. Omit `interface`.")
        if self.sim and self.dds_domain is not None:
            require_range("A simulation's dds_domain", self.dds_domain, 1, dds.MAX_DOMAIN)

    @property
    def opens_camera(self) -> bool:
        """Whether CAP opens the camera device. Otherwise the simulator or another driver publishes the depth."""
        return self.use_realsense and not self.sim


def resolve_node_configs(options: StackOptions) -> dict[str, Any]:
    """Merge `options` over its parameter file, and return the config of each node of a real robot, by node name."""
    if options.parameter_file:
        parameters = read_parameter_file(options.parameter_file, _NODE_CONFIG_TYPES)
    else:
        parameters = {node_name: {} for node_name in _NODE_CONFIG_TYPES}
    if options.sim:  # A robot's parameter file is valid in simulation too, but must not lead to a real robot.
        parameters["controller"].update(interface=dds.LOOPBACK, dds_domain=SIM_DDS_DOMAIN)
    option_values = {get_key(field): getattr(options, field.name) for field in dataclasses.fields(options)}
    for node_name, config_type in _NODE_CONFIG_TYPES.items():
        for key in map(get_key, dataclasses.fields(config_type)):
            value = option_values.get(key)
            if value not in (None, "") and value is not False:  # An omitted flag does not override `true` in the file.
                parameters[node_name][key] = value
    configs = {node_name: _parse_node_config(node_name, values) for node_name, values in parameters.items()}
    require_separate_domains(options.resolve_ros_domain(), configs["controller"].dds_domain)
    for node_name, values in parameters.items():
        check_use_sim_time(node_name, values, configs["controller"].interface)
    for key in _COPIED_RECORDER_KEYS:
        expected = getattr(configs["world_model"], key)
        actual = parameters["recorder"].get(key, expected)
        if actual != expected and not option_values.get(key):
            raise CapError(
                f"The recorder parameter '{key}' is {actual!r}, but the world model's is {expected!r}. "
                "Set it under `world_model` only: the recorder uses that value."
            )
    return configs


def _parse_node_config(node_name: str, parameters: Mapping[str, Any]) -> Any:
    excluded_keys = [USE_SIM_TIME, *(_COPIED_RECORDER_KEYS if node_name == "recorder" else ())]
    values = {key: value for key, value in parameters.items() if key not in excluded_keys}
    return parse_settings(_NODE_CONFIG_TYPES[node_name], values, f"{node_name} parameter")


def get_field_values(instance: Any, base_type: type) -> dict[str, Any]:
    """Return the fields that the dataclass `instance` has from `base_type`, as constructor keyword arguments."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(base_type)}
