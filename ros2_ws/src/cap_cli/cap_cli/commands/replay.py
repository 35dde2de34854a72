"""`cap replay`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from cap_bag.corruption.options import CorruptionOptions, parse_profile_and_level
from cap_bag.io.options import DepthStreamOptions
from cap_bag.io.output_paths import find_unused_path
from cap_cli.arguments import BagArgument
from cap_core.bundle.session import Provider
from cap_core.errors import CapError
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.settings import setting


@dataclass(frozen=True)
class ReplayCommand(Command, DepthStreamOptions, CorruptionOptions, BagArgument):
    """Run a bag through the stack, without ROS, and write an HTML report and a video of the robot's depth input."""

    corrupt: str = setting(
        "", "Corrupt the depth by PROFILE:LEVEL, as in degraded:8, and compare the result with the clean run."
    )
    bundle: str = setting("", "Bundle directory; unset for the bundle stored in the bag, or else the default bundle.")
    provider: Provider = setting("cpu", "ONNX Runtime execution provider.")
    report_directory: Optional[Path] = setting(
        None, "Directory for the report and the video; unset for a new one named after the bag.", key="report"
    )
    write_video: bool = setting(True, "Write the video.", key="video")
    dump_path: Optional[Path] = setting(None, "Save the networks' inputs and outputs to this .npz file.", key="dump")

    def run(self) -> CommandResult:
        """Replay the bag, write the report, and return its summary."""
        # Imported lazily, so that the other commands start faster.
        from cap_bag.io.reader import open_bag
        from cap_bag.recorder.contents import select_bundle
        from cap_bag.replay.session import ReplaySession
        from cap_bag.report.writer import REPORT_FILENAME, VIDEO_FILENAME, write_report

        corruption = self.make_corruption(*parse_profile_and_level(self.corrupt))
        dump_path = self.dump_path and self.dump_path.expanduser()
        if dump_path and (dump_path.suffix != ".npz" or dump_path.is_dir()):
            raise CapError(f"--dump is {dump_path}; it must be a file that ends in .npz.")
        with open_bag(self.bag) as bag:
            session = ReplaySession(bag, self, select_bundle(bag, self.bundle), self.provider, corruption)
            output_directory = self._resolve_report_directory(bag.path)
            data, rows = write_report(session, output_directory, self.write_video, dump_path)
        output_paths = {
            "report": output_directory / REPORT_FILENAME,
            "video": output_directory / VIDEO_FILENAME if self.write_video else None,
            "dump": dump_path,
        }
        data.update({key: path and str(path) for key, path in output_paths.items()})
        rows = rows + [(key, str(path)) for key, path in output_paths.items() if path]
        return CommandResult(data, "\n".join(f"{heading:<12}{text}" for heading, text in rows))

    def _resolve_report_directory(self, bag_path: Path) -> Path:
        if self.report_directory:
            return self.report_directory.expanduser()
        resolved_path = bag_path.resolve()
        bag_name = resolved_path.name if bag_path.is_dir() else resolved_path.stem
        return find_unused_path(Path(f"{bag_name}-report"))
