"""The process graph of bag playback, which `replay.launch.py` and `cap play` both start.

No option can connect it to a robot.
"""

from __future__ import annotations

from dataclasses import dataclass

from cap_bag.replay.config import PlayerConfig
from cap_bringup.graph import ProcessGraph, build_graph
from cap_bringup.options import RosOptions, get_field_values
from cap_bringup.preflight import computer
from cap_control.controller.config import ControllerConfig
from cap_core.bundle.session import Provider
from cap_core.unitree import dds
from cap_core.utils.settings import setting
from cap_perception.world_model.config import WorldModelConfig
from cap_ros.domain import require_separate_domains

REPLAY_ROS_DOMAIN = 78
LINK_TIMEOUT_S = 0.5
"""The maximum `link_timeout_s`, because no motor is commanded and the player pauses while it reads the bag."""


@dataclass(frozen=True)
class PlayOptions(PlayerConfig):
    """The launch arguments of `replay.launch.py`."""

    provider: Provider = setting("cpu", "ONNX Runtime execution provider: cpu, cuda or tensorrt.")
    ros_domain: int = setting(REPLAY_ROS_DOMAIN, f"ROS domain ID on localhost, from 1 to {dds.MAX_DOMAIN}.")


def create_replay_graph(options: PlayOptions) -> ProcessGraph:
    """Check the bag and the bundle, and return the graph for this process to start."""
    # Imported lazily, so that `cap` starts without the bag libraries.
    from cap_bag.io.depth_stream import find_depth_stream
    from cap_bag.io.reader import open_bag
    from cap_bag.recorder.contents import select_bundle

    environment = RosOptions(sim=True, ros_domain=options.ros_domain).get_ros_environment()
    require_separate_domains(options.ros_domain, options.dds_domain)
    with open_bag(options.bag) as bag:
        find_depth_stream(bag, options)
        bundle_path = str(select_bundle(bag, options.bundle).path)
    world_model_config = WorldModelConfig(bundle=bundle_path, provider=options.provider, rate=options.rate)
    controller_config = ControllerConfig(
        bundle=bundle_path,
        provider=options.provider,
        interface=dds.LOOPBACK,
        dds_domain=options.dds_domain,
        link_timeout_s=LINK_TIMEOUT_S,
        dry_run=True,
        rate=options.rate,
    )
    computer.check_versions()
    computer.BundleSessions(controller_config, world_model_config)  # Verifies each graph on its provider.
    player_config = PlayerConfig(**{**get_field_values(options, PlayerConfig), "bundle": bundle_path})
    configs = {"world_model": world_model_config, "controller": controller_config, "player": player_config}
    return build_graph(configs, environment)
