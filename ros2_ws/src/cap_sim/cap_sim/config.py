"""Simulation settings. This module imports neither MuJoCo nor Warp, so the robot's computer can import it too."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Optional

from cap_core.errors import CapError
from cap_core.robot import g1
from cap_core.unitree.dds import MAX_DOMAIN
from cap_core.utils.settings import require_range, setting
from cap_sim.terrains import TerrainName

DepthCondition = Literal["clean", "noisy", "cover"]
FaultName = Literal["none", "cover", "freeze", "unplug", "remote", "battery", "heat", "encoder", "state", "packet_loss"]
OperatorMode = Literal["course", "cmd_vel", "none"]

SIM_DDS_DOMAIN = 1
MAX_ANGLE_DEG, MAX_EXTRA_DELAY_S, MAX_GYRO_BIAS_RAD_S = 30.0, 0.1, 0.5
OUTCOME_FILE, FRAMES_FILE = "outcome.json", "footage.npz"


@dataclass(frozen=True)
class ConditionsConfig:
    """Test conditions that apply to any terrain. `seed` determines the course, the robot, the camera and the noise."""

    depth: DepthCondition = setting("clean", "Simulated depth quality: the paper's Clean, Noisy or Full failure.")
    seed: int = setting(0, "Seed of the simulated trial.")
    difficulty: Optional[float] = setting(None, "Obstacle size, 0 to 1. If unset, sampled from the paper's 0.8 to 1.")
    speed: float = setting(0.8, "Forward velocity command of the simulated operator, in m/s.")
    angle: float = setting(0.0, "Yaw of the obstacles, in degrees counterclockwise.")
    clutter: bool = setting(False, "Add a wall and crates beside the path.")
    d435: bool = setting(False, "Add D435 artifacts: holes along edges, an invalid left band, and glare.")
    weak_ankles: bool = setting(False, "Limit the ankles and the waist to 35 N·m and 30 rad/s, instead of 50 and 37.")
    extra_delay: float = setting(0.0, "Additional delay of the motor commands, in s.")
    gyro_bias: float = setting(0.0, "Gyroscope bias on each axis, in rad/s. The seed determines the signs.")
    randomize: bool = setting(False, "Randomize the robot and the camera, and apply disturbances (Tables A4 and A6).")
    blind_walk: bool = setting(False, "The simulated operator holds R1, so that a blind robot keeps walking.")
    mode_machine: int = setting(5, "Simulated G1 variant: 5 has 29 joints, 4 has 23, and 6 has a locked waist.")

    def __post_init__(self) -> None:
        require_range("seed", self.seed, 0, 2**31 - 1)
        require_range("speed", self.speed, 0, 5)
        require_range("angle", self.angle, -MAX_ANGLE_DEG, MAX_ANGLE_DEG)
        require_range("extra_delay", self.extra_delay, 0, MAX_EXTRA_DELAY_S)
        require_range("gyro_bias", self.gyro_bias, 0, MAX_GYRO_BIAS_RAD_S)
        if self.difficulty is not None:
            require_range("difficulty", self.difficulty, 0, 1)
        g1.get_variant(self.mode_machine)


@dataclass(frozen=True)
class SceneConfig(ConditionsConfig):
    """Settings of one trial, which follows the protocol of the paper's B.1."""

    terrain: TerrainName = setting("gap", "Terrain of the simulated course.")
    mjcf: str = setting("", "MuJoCo model of the G1, such as Unitree's, to simulate instead of the built-in one.")
    viewer: bool = setting(False, "Show the simulation in a window.")
    fault: FaultName = setting("none", "Fault to inject during the walk. It stays active.")
    fault_distance: float = setting(1.5, "Distance from the fault to the first obstacle, in m; negative is past it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("fault_distance", self.fault_distance, -7, 2.5)
        if self.mjcf and not Path(self.mjcf).expanduser().is_file():
            raise CapError(
                f"No MuJoCo model at {self.mjcf}. Set mjcf to a G1's XML file, or omit it to use the built-in model."
            )


@dataclass(frozen=True)
class PilotedSceneConfig(SceneConfig):
    """Settings of a scene for the ROS graph."""

    pilot: OperatorMode = setting(
        "course", "The simulated operator drives the course, hands over to cmd_vel, or leaves the remote idle."
    )


@dataclass(frozen=True)
class SimRobotConfig(PilotedSceneConfig):
    """Parameters of the node `sim_robot`, which always uses the loopback interface."""

    bundle: str = setting("", "The controller's bundle, whose command ranges scale the operator's sticks.")
    dds_domain: int = setting(SIM_DDS_DOMAIN, "Unitree DDS domain. It cannot be 0, which real robots use.")
    report_dir: str = setting(
        "", "If set, the node writes the outcome and the video frames to this directory, and exits after the trial."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("A simulation's dds_domain", self.dds_domain, 1, MAX_DOMAIN)
