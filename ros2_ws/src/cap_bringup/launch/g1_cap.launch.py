"""Starts CAP on a G1, or on the simulated G1 with `sim:=true`. `--show-args` lists the arguments."""

from launch import LaunchDescription

from cap_bringup.graph import GraphOptions, create_stack_graph
from cap_bringup.launch_description import create_launch_description


def generate_launch_description() -> LaunchDescription:
    """Describe the same process graph as `cap up`."""
    return create_launch_description(__file__, GraphOptions, create_stack_graph)
