"""The process graph of the running stack. `g1_cap.launch.py` and `cap up` both start this one description."""

from __future__ import annotations

import dataclasses
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Optional

import yaml

from cap_bag.io.output_paths import require_new_output
from cap_bag.recorder.config import RecorderConfig, RecorderNodeConfig
from cap_bringup.options import StackOptions, get_field_values, resolve_node_configs
from cap_bringup.preflight import computer
from cap_core.errors import EXIT_BAD_INPUT, CapError
from cap_core.utils.process import LAUNCHER_VARIABLE
from cap_core.utils.public_keys import get_key
from cap_core.utils.settings import setting
from cap_sim.config import PilotedSceneConfig, SimRobotConfig

RESPAWN_DELAY_S = 0.5

_NODE_MODULES = {
    "camera": "cap_perception.camera.node",
    "world_model": "cap_perception.world_model.node",
    "controller": "cap_control.controller.node",
    "recorder": "cap_bag.recorder.node",
    "sim_robot": "cap_sim.emulator.node",
    "player": "cap_bag.replay.player",
}
_REQUIRED_NODES = ("controller", "sim_robot", "player")


@dataclass(frozen=True)
class GraphOptions(StackOptions, PilotedSceneConfig):
    """The launch arguments of `g1_cap.launch.py`."""

    dry_run: bool = setting(False, "Run the policy on the robot's sensor data without sending motor commands.")
    record_directory: str = setting("", "Record the whole run as a bag in this new directory.", key="record")
    snapshot_directory: str = setting(
        "", "Directory for the snapshot bags of fault events; unset for ~/.ros/cap/trips.", key="trips"
    )
    snapshot_duration_s: Optional[float] = setting(
        None,
        "Time before a fault event that its snapshot covers, from 0 to 120 s; unset for 30. 0 disables snapshots.",
        key="trip_s",
    )

    def __post_init__(self) -> None:
        PilotedSceneConfig.__post_init__(self)
        StackOptions.__post_init__(self)
        if self.sim:
            return
        for field in dataclasses.fields(PilotedSceneConfig):
            if getattr(self, field.name) != field.default:
                raise CapError(f"`{get_key(field)}` applies only to the simulated robot. Add `sim`, or omit it.")


@dataclass(frozen=True)
class NodeProcess:
    """The process of one node. It is respawned when it exits, unless that ends the launch."""

    name: str
    command: list[str]
    is_required: bool
    """Whether any exit of this process ends the launch."""

    def should_end_launch(self, exit_code: int) -> bool:
        """Return whether `exit_code` ends the launch.

        Bad input ends it too, except in the recorder: a failed recording must not make the robot collapse.
        """
        return self.is_required or (exit_code == EXIT_BAD_INPUT and self.name != "recorder")


@dataclass(frozen=True)
class ProcessGraph:
    """The processes of a launch. The motor link is not among them, because the controller starts it."""

    processes: list[NodeProcess]
    environment: dict[str, str]
    """Variables to add to each process's environment."""


def create_stack_graph(options: GraphOptions, report_directory: str = "") -> ProcessGraph:
    """Run every check that is possible before the launch, and return the graph for this process to start.

    With `report_directory`, the simulated robot writes its trial's results there and then ends the launch.
    """
    configs = resolve_node_configs(options)
    world_model_config, controller_config = configs["world_model"], configs["controller"]
    if report_directory and controller_config.dry_run:
        raise CapError("With `dry_run` the robot never walks, so there is no trial. Omit --once and --video.")
    if world_model_config.rate != 1 or controller_config.rate != 1:
        raise CapError("The parameter `rate` is only for bag playback. Leave it at 1, or use replay.launch.py.")
    recorder_config = configs.pop("recorder")
    if recorder_config.record:
        require_new_output(Path(recorder_config.record).expanduser())
    if recorder_config.record or recorder_config.snapshot_duration_s:
        computer.require_bag_libraries()
        configs["recorder"] = RecorderNodeConfig(
            **get_field_values(recorder_config, RecorderConfig),
            bundle=world_model_config.bundle,
            depth_topic=world_model_config.depth_topic,
            camera_info_topic=world_model_config.camera_info_topic,
        )
    if options.sim:
        configs["sim_robot"] = SimRobotConfig(
            **get_field_values(options, PilotedSceneConfig),
            bundle=controller_config.bundle,
            dds_domain=controller_config.dds_domain,
            report_dir=report_directory,
        )
    if not options.opens_camera:
        del configs["camera"]

    computer.check_versions()
    computer.BundleSessions(controller_config, world_model_config).check_inference_time()
    return build_graph(configs, options.get_ros_environment())


def build_graph(configs: Mapping[str, Any], ros_environment: Mapping[str, str]) -> ProcessGraph:
    """Return a graph with one process per entry of `configs`, which maps node names to config dataclasses."""
    processes = [
        NodeProcess(name, _build_node_command(_NODE_MODULES[name], config), name in _REQUIRED_NODES)
        for name, config in configs.items()
    ]
    environment = {"OPENBLAS_NUM_THREADS": "1", LAUNCHER_VARIABLE: str(os.getpid()), **ros_environment}
    return ProcessGraph(processes, environment)


def _build_node_command(module: str, config: Any) -> list[str]:
    """Return the command line that runs `module`, with `-p key:=value` for each field that is not at its default."""
    command = [sys.executable, "-m", module, "--ros-args"]
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if value != field.default:
            # ROS parses each value as YAML, so a string is quoted to keep its type.
            quote_style = '"' if isinstance(value, str) else None
            yaml_value = yaml.safe_dump(value, default_style=quote_style, width=sys.maxsize).splitlines()[0]
            command += ["-p", f"{get_key(field)}:={yaml_value}"]
    return command
