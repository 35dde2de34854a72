"""Positional arguments that several subcommands have in common."""

from __future__ import annotations

from dataclasses import dataclass, field

from typing_extensions import Annotated
from tyro.conf import Positional, arg


@dataclass(frozen=True)
class BagArgument:
    """The input bag. List this base class last, because a dataclass field without a default must come first."""

    bag: Annotated[Positional[str], arg(metavar="BAG")] = field(
        metadata={"help": "Bag directory, or an .mcap, .db3 or .bag file."}
    )
