"""Parameters of the `recorder` node."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from cap_core.utils.settings import require_range, setting


@dataclass(frozen=True)
class RecorderConfig:
    """The parameters that the user sets."""

    record: str = setting("", "Directory in which to record the whole run.")
    snapshot_directory: str = setting(
        "", "Directory for the bags saved at fault events. Defaults to cap/trips in ROS_HOME (~/.ros).", key="trips"
    )
    snapshot_duration_s: float = setting(
        30.0, "Seconds to save from before a fault event. 0 disables these bags.", key="trip_s"
    )
    snapshot_budget_gb: float = setting(
        2.0, "Total size of these bags in GB, above which the oldest are deleted. 0 keeps all.", key="trips_max_gb"
    )

    def __post_init__(self) -> None:
        require_range("trip_s", self.snapshot_duration_s, 0, 120)
        require_range("trips_max_gb", self.snapshot_budget_gb, 0, 100_000)

    def resolve_snapshot_directory(self) -> Path:
        """Return the directory in which each snapshot gets a subdirectory."""
        default_directory = Path(os.environ.get("ROS_HOME") or "~/.ros", "cap", "trips")
        return Path(self.snapshot_directory or default_directory).expanduser()


@dataclass(frozen=True)
class RecorderNodeConfig(RecorderConfig):
    """All parameters of the node. A launch copies the additional ones from the world model's parameters."""

    bundle: str = setting("", "The bundle that the stack runs. It is copied into each bag.")
    depth_topic: str = setting("", "Depth image topic that the world model reads. Detected if unset.")
    camera_info_topic: str = setting("", "Camera info topic of the depth images. Detected if unset.")
