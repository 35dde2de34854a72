"""The `player` node: publishes a bag's depth on the camera topics, and its robot state on loopback for a dry run.

No other topic of the bag is published, so a recorded `/lowcmd` or `/cmd_vel` cannot reach a robot.
"""

from __future__ import annotations

import time

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Joy

from cap_bag.io.depth_stream import find_depth_stream
from cap_bag.io.reader import open_bag
from cap_bag.replay.config import PlayerConfig
from cap_bag.replay.kinematic_model import apply_proprio
from cap_bag.replay.source import EventSource, RecordedFrame
from cap_core.bundle.storage import Bundle
from cap_core.messages import ControlRecord
from cap_core.unitree import dds
from cap_core.unitree.remote import Remote
from cap_core.utils.process import LoopRate, StopSignal, acquire_role_lock
from cap_ros import qos, topics
from cap_ros.depth_publisher import DepthPublisher
from cap_ros.node_runner import get_clock_offset_s, run_node, spin_in_background
from cap_sim.emulator.dds_port import ROBOT_ROLE, RobotPort
from cap_sim.emulator.firmware import Firmware

STATE_PERIOD_S = 0.002
MAX_WAIT_S, MAX_LAG_S = 10.0, 0.2
"""If the next event is further ahead or behind, the player resets its time origin instead of waiting or catching up."""


class _Player:
    def __init__(self, node: Node, config: PlayerConfig, stop: StopSignal) -> None:
        self.manifest = Bundle.load(config.bundle).manifest
        self._playback_rate, self._stop = config.rate, stop
        self._firmware = Firmware(self.manifest.mode_machines[0])
        self._firmware.factory_mode = ""
        self._remote: Remote | None = None
        self._port, self._depth_publisher = RobotPort(config.dds_domain, self._firmware), DepthPublisher(node)
        self._loop_rate = LoopRate(STATE_PERIOD_S)
        self._latent_count = 0
        node.create_subscription(Joy, topics.LATENT, self._on_latent, qos.make_best_effort_profile(1), raw=True)

    def wait_for_nodes(self, source: EventSource) -> None:
        """Publish the first robot state until the world model has answered a request from the controller."""
        first_record = next((event for event in source.iter_events() if isinstance(event, ControlRecord)), None)
        if first_record:
            self._remote = apply_proprio(self._firmware.state, first_record.proprio, self.manifest)
        while not (self._stop.requested or (self._latent_count and self._depth_publisher.has_subscribers())):
            self._publish_periodic_state()

    def play_bag(self, source: EventSource) -> None:
        """Play the bag once. Messages are restamped with the local clock."""
        origin_s, rate = -np.inf, self._playback_rate
        for event in source.iter_events():
            if not isinstance(event, (RecordedFrame, ControlRecord)):
                continue
            pixels = event.load_pixels() if isinstance(event, RecordedFrame) else None
            offset_s = (event.log_time_s if isinstance(event, RecordedFrame) else event.stamp_s) / rate
            if not -MAX_LAG_S / min(rate, 1) < origin_s + offset_s - time.monotonic() < MAX_WAIT_S:
                origin_s = time.monotonic() - offset_s
            while time.monotonic() < origin_s + offset_s and not self._stop.requested:
                self._publish_periodic_state()
            if self._stop.requested:
                return
            if isinstance(event, ControlRecord):
                self._remote = apply_proprio(self._firmware.state, event.proprio, self.manifest)
                self._port.publish_state(self._firmware.encode_state(time.monotonic(), self._remote))
            elif pixels is not None:
                stamp_s = origin_s + event.capture_time_s / rate + get_clock_offset_s()
                self._depth_publisher.publish(pixels, event.intrinsics, stamp_s)

    def _publish_periodic_state(self) -> None:
        """Wait for the next state period, then publish the current state."""
        self._loop_rate.wait()
        if self._remote:
            self._port.publish_state(self._firmware.encode_state(time.monotonic(), self._remote))

    def _on_latent(self, _: bytes) -> None:
        self._latent_count += 1


def _run_player(node: Node, config: PlayerConfig, stop: StopSignal) -> None:
    with acquire_role_lock(ROBOT_ROLE, config.dds_domain), open_bag(config.bag) as bag:
        player = _Player(node, config, stop)
        source = EventSource(bag, find_depth_stream(bag, config), player.manifest)
        for warning in (*bag.warnings, *source.get_warnings()):
            node.get_logger().warning(warning)
        with spin_in_background(node, stop):
            player.wait_for_nodes(source)
            while not stop.requested:
                node.get_logger().info(f"Playing {source.clock.duration_s:.1f} s at {config.rate:g}× speed.")
                player.play_bag(source)
                if not config.loop:
                    break


def main() -> None:
    """Run the node."""
    run_node("player", PlayerConfig, _run_player)
    dds.exit_process(0)


if __name__ == "__main__":
    main()
