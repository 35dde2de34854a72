"""The table of `cap` subcommands, and their parser."""

from __future__ import annotations

from typing import Any, Sequence

from cap_cli.commands.bench import BenchCommand
from cap_cli.commands.bundle import BundleCommand
from cap_cli.commands.corrupt import CorruptCommand
from cap_cli.commands.doctor import DoctorCommand
from cap_cli.commands.drive import DriveCommand
from cap_cli.commands.play import PlayCommand
from cap_cli.commands.replay import ReplayCommand
from cap_cli.commands.sim import SimCommand
from cap_cli.commands.stop import StopCommand
from cap_cli.commands.up import UpCommand
from cap_core.utils.cli import parse_subcommand

COMMANDS: dict[str, type] = {
    "up": UpCommand,
    "doctor": DoctorCommand,
    "stop": StopCommand,
    "sim": SimCommand,
    "drive": DriveCommand,
    "replay": ReplayCommand,
    "corrupt": CorruptCommand,
    "play": PlayCommand,
    "bundle": BundleCommand,
    "bench": BenchCommand,
}
"""Each is a frozen dataclass whose fields are its options, and whose `run` method returns a `CommandResult`."""


def parse_command(arguments: Sequence[str]) -> Any:
    """Return the instance of one of `COMMANDS` that the command-line `arguments` describe."""
    return parse_subcommand(COMMANDS, arguments, prog="cap", description="CAP on the Unitree G1.")
