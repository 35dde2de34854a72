"""Parameters of the `player` node."""

from __future__ import annotations

from dataclasses import dataclass

from cap_bag.io.options import DepthStreamOptions
from cap_core.errors import CapError
from cap_core.robot.observation import PLAYBACK_RATE_RANGE
from cap_core.unitree import dds
from cap_core.utils.settings import require_range, setting

REPLAY_DDS_DOMAIN = 2


@dataclass(frozen=True)
class PlayerConfig(DepthStreamOptions):
    """Parameters of the `player` node, which always uses the loopback interface."""

    bag: str = setting("", "Directory or file of the bag.")
    rate: float = setting(1.0, "Playback speed, as a multiple of real time.")
    loop: bool = setting(False, "Restart playback at the end of the bag.")
    bundle: str = setting("", "Bundle directory. If unset, the bundle embedded in the bag, or else the default one.")
    dds_domain: int = setting(REPLAY_DDS_DOMAIN, "Unitree DDS domain, on loopback. Not 0, which real robots use.")

    def __post_init__(self) -> None:
        if not self.bag:
            raise CapError("The `bag` argument is required, as in bag:=DIRECTORY.")
        require_range("rate", self.rate, *PLAYBACK_RATE_RANGE)
        require_range("A replay's dds_domain", self.dds_domain, 1, dds.MAX_DOMAIN)
