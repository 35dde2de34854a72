"""The entry point of the `cap` command."""

from __future__ import annotations

import sys

from cap_core.utils.cli import CommandResult, PackageExtra, run_cli

_COMMON_MODULES = ("onnxruntime", "warp", "imageio_ffmpeg", "tqdm")
_CPU_EXTRA = PackageExtra("cpu", "Running a policy", ("onnxruntime",), min_python="3.8")
_SIM_EXTRA = PackageExtra("sim", "Simulation", (*_COMMON_MODULES, "mujoco"))
_REPLAY_EXTRA = PackageExtra(
    "replay", "Reading bags", (*_COMMON_MODULES, "jinja2", "pyrealsense2", "mcap", "rosbags", "zstandard")
)
_EXTRAS_BY_SUBCOMMAND = {
    "sim": _SIM_EXTRA,
    "drive": _SIM_EXTRA,
    "replay": _REPLAY_EXTRA,
    "corrupt": _REPLAY_EXTRA,
    "play": _REPLAY_EXTRA,
}


def _run_command() -> CommandResult:
    # Imported inside `run_cli`, which reports a missing module with the extra that installs it.
    from cap_cli.parser import parse_command

    return parse_command(sys.argv[1:]).run()


def main() -> None:
    """Run the subcommand in `sys.argv`, print its result, and exit."""
    subcommand = "sim" if "--sim" in sys.argv else "".join(sys.argv[1:2])
    run_cli("cap", _run_command, _EXTRAS_BY_SUBCOMMAND.get(subcommand, _CPU_EXTRA))


if __name__ == "__main__":
    main()
