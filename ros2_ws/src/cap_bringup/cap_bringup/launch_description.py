"""Converts an options dataclass and its process graph to a ROS 2 launch description. Only launch files import this."""

from __future__ import annotations

import dataclasses
import sys
from pathlib import Path
from typing import Any, Callable

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited

from cap_bringup.graph import RESPAWN_DELAY_S, NodeProcess, ProcessGraph
from cap_core.utils.public_keys import get_key
from cap_core.utils.settings import parse_settings, require_known


def create_launch_description(
    launch_file: str, options_type: type, create_graph: Callable[[Any], ProcessGraph]
) -> LaunchDescription:
    """Declare one launch argument per field of `options_type`, and start the graph that `create_graph` returns."""
    fields = {get_key(field): field for field in dataclasses.fields(options_type)}

    def create_actions(context: LaunchContext) -> list[Action]:
        # Unknown arguments are errors, because a misspelled `sim` would address the real robot. The check is skipped
        # when another launch file includes this one, because the command line then holds that file's arguments.
        if any(Path(argument).name == Path(launch_file).name for argument in sys.argv):
            require_known("launch argument", [argument.partition(":=")[0] for argument in context.argv], fields)
        values = {key: context.launch_configurations[key] for key in fields if context.launch_configurations[key]}
        graph = create_graph(parse_settings(options_type, values, "launch argument"))
        return [_create_process_action(process, graph.environment) for process in graph.processes]

    declarations = [
        DeclareLaunchArgument(
            key,
            default_value="" if field.default is None else str(field.default).lower(),
            description=field.metadata["help"],
        )
        for key, field in fields.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=create_actions)])


def _create_process_action(process: NodeProcess, environment: dict[str, str]) -> Action:
    def on_exit(event: ProcessExited, context: LaunchContext) -> Action | None:
        should_shut_down = process.should_end_launch(event.returncode) and not context.is_shutdown
        return Shutdown(reason=f"{process.name} exited") if should_shut_down else None

    return ExecuteProcess(
        cmd=process.command,
        name=process.name,
        additional_env=environment,
        output="screen",
        on_exit=on_exit,
        respawn=not process.is_required,
        respawn_delay=RESPAWN_DELAY_S,
    )
