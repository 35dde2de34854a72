"""Plays `bag:=PATH` through the live nodes, without sending motor commands. `--show-args` lists the arguments."""

from launch import LaunchDescription

from cap_bringup.launch_description import create_launch_description
from cap_bringup.replay_graph import PlayOptions, create_replay_graph


def generate_launch_description() -> LaunchDescription:
    """Describe the same process graph as `cap play`."""
    return create_launch_description(__file__, PlayOptions, create_replay_graph)
