"""`cap play`."""

from __future__ import annotations

from dataclasses import dataclass

from typing_extensions import Annotated
from tyro.conf import Positional, arg

from cap_bringup.replay_graph import PlayOptions, create_replay_graph
from cap_bringup.supervisor import run_graph
from cap_cli.results import make_launch_result
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.settings import setting


@dataclass(frozen=True)
class PlayCommand(Command, PlayOptions):
    """Play a bag through the live nodes, without sending motor commands. It starts the nodes of replay.launch.py."""

    bag: Annotated[Positional[str], arg(metavar="BAG")] = setting("", "Bag directory, or an .mcap, .db3 or .bag file.")

    def run(self) -> CommandResult:
        """Run until the bag ends, or until Ctrl-C."""
        return make_launch_result(run_graph(create_replay_graph(self)))
