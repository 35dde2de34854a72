"""`cap stop`."""

from __future__ import annotations

import os
from dataclasses import dataclass

from cap_bringup.options import RosOptions
from cap_bringup.preflight.computer import require_ros
from cap_core.errors import CapError
from cap_core.utils.cli import Command, CommandResult
from cap_core.utils.settings import setting

SERVICE_TIMEOUT_S = 10.0
RETRY_PERIOD_S = 0.2


@dataclass(frozen=True)
class StopCommand(Command, RosOptions):
    """Make the robot stand until A is pressed on the remote.

    Discovering the controller takes a second or more, so use the remote in an emergency.
    """

    damp: bool = setting(False, "Damp the motors instead of standing. A robot that is not on a gantry collapses.")

    def run(self) -> CommandResult:
        """Call the controller's stop or damp service."""
        require_ros()
        # Imported lazily, so that the other commands work without ROS.
        import rclpy
        from std_srvs.srv import Trigger

        from cap_ros import topics
        from cap_ros.node_runner import open_temporary_node

        os.environ.update(self.get_ros_environment())
        service_name = topics.DAMP_SERVICE if self.damp else topics.STOP_SERVICE
        with open_temporary_node("cap_stop") as node:
            client = node.create_client(Trigger, service_name)
            # A request or its response can be lost during discovery, so the call is repeated.
            for _ in range(round(SERVICE_TIMEOUT_S / RETRY_PERIOD_S)):
                future = client.call_async(Trigger.Request())
                rclpy.spin_until_future_complete(node, future, timeout_sec=RETRY_PERIOD_S)
                if future.done():
                    message = future.result().message
                    return CommandResult({"message": message}, message)
        raise CapError(
            f"No controller responded on {service_name} within {SERVICE_TIMEOUT_S:g} s, in ROS domain "
            f"{self.resolve_ros_domain()}. Use the remote. Pass the launch's --ros-domain, or --sim for a simulation."
        )
