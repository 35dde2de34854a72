"""`cap corrupt`."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from typing_extensions import Annotated
from tyro.conf import Positional, arg

from cap_bag.corruption.options import DEFAULT_PROFILE, CorruptionOptions
from cap_bag.io.options import DepthStreamOptions
from cap_bag.io.output_paths import require_new_output
from cap_cli.arguments import BagArgument
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.settings import require_python_310, setting
from cap_sim.depth_noise.profiles import Profile


@dataclass(frozen=True)
class _PositionalArguments(BagArgument):
    output_path: Annotated[Positional[Path], arg(metavar="OUT")] = field(
        metadata={"help": "New directory or .mcap file for the copy; for a ROS 1 bag, a new .bag file.", "key": "out"}
    )


@dataclass(frozen=True)
class CorruptCommand(Command, DepthStreamOptions, CorruptionOptions, _PositionalArguments):
    """Copy a bag and corrupt its depth images. Without options, the profile is degraded and the level is 8."""

    profile: Optional[Profile] = setting(None, "Corruption profile from the paper's Table A5; unset for degraded.")
    level: Optional[float] = setting(None, "Corruption level, from 0 to 10; unset for 8.")

    def run(self) -> CommandResult:
        """Write the copy, and count the images by what happened to them."""
        require_python_310("Corrupting a bag")
        # Imported lazily, so that the other commands work without the bag libraries.
        from cap_bag.corruption.bag_copy import write_corrupted_bag
        from cap_bag.io.bag_clock import STAMPS_WARNING, BagClock
        from cap_bag.io.depth_stream import find_depth_stream
        from cap_bag.io.reader import open_bag

        corruption = self.make_corruption(self.profile, self.level) or self.make_corruption(DEFAULT_PROFILE, None)
        assert corruption is not None
        output_path = self.output_path.expanduser()
        require_new_output(output_path)
        with open_bag(self.bag) as bag:
            stream = find_depth_stream(bag, self)
            clock = BagClock(bag, stream)
            corruption.require_within_duration(clock.duration_s)
            counter = write_corrupted_bag(bag, stream, clock, corruption, output_path)
        image_counts = {key: counter[key] for key in ("changed", "dropped", "unchanged", "unreadable")}
        warnings, depth_topic = list(bag.warnings), stream.image_topic.name
        if clock.uses_stamps:
            warnings.append(STAMPS_WARNING)
        if not (image_counts["changed"] or image_counts["dropped"]):
            warnings.append("No fault was sampled within this bag. Try another --seed, --level or --channels.")
        data = {
            "out": str(output_path),
            "depth_topic": depth_topic,
            "corruption": str(corruption),
            "warnings": warnings,
            **image_counts,
        }
        formatted_counts = ", ".join(f"{count} {key}" for key, count in image_counts.items() if count)
        summary = f"{output_path}: {corruption}. Images on {depth_topic}: {formatted_counts}."
        return CommandResult(data, "\n".join([summary, *warnings]))
