"""Parameters of the controller node and of the motor link that it starts."""

from __future__ import annotations

from dataclasses import dataclass

from cap_core.bundle.storage import BundleConfig
from cap_core.errors import CapError
from cap_core.robot.observation import PLAYBACK_RATE_RANGE
from cap_core.unitree.dds import MAX_DOMAIN, ROBOT_DOMAIN
from cap_core.utils.settings import require_range, setting


@dataclass(frozen=True)
class ControllerConfig(BundleConfig):
    """Parameters of the node `controller`."""

    interface: str = setting("auto", "Network interface to the robot; auto selects the one on 192.168.123.0/24.")
    interface_wait_s: float = setting(5.0, "Timeout for the network interface to come up.")
    dds_domain: int = setting(ROBOT_DOMAIN, "Unitree DDS domain. A real G1 is on 0.")
    link_timeout_s: float = setting(0.08, "Age of the robot state, or of the targets, at which the link damps.")
    stand_up_s: float = setting(2.0, "Minimum time to stand up. It is extended for joints far from their pose.")
    cmd_vel_timeout_s: float = setting(0.5, "Time without a cmd_vel message after which the robot stands.")
    dry_run: bool = setting(False, "Run the policy on the robot's sensors, and send nothing to the robot.")
    rate: float = setting(1.0, "Playback speed of a bag. It must be 1 unless dry_run is set.")

    def __post_init__(self) -> None:
        require_range("interface_wait_s", self.interface_wait_s, 0, 120)
        require_range("dds_domain", self.dds_domain, 0, MAX_DOMAIN)
        require_range("link_timeout_s", self.link_timeout_s, 0.04, 0.5)
        require_range("stand_up_s", self.stand_up_s, 1, 30)
        require_range("cmd_vel_timeout_s", self.cmd_vel_timeout_s, 0.05, 2)
        require_range("rate", self.rate, *PLAYBACK_RATE_RANGE)
        if self.rate != 1 and not self.dry_run:
            raise CapError(f"The controller's `rate` is {self.rate}, but it is only for bag playback. Set it to 1.")
