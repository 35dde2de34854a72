"""Test drives: maneuvers commanded through `cmd_vel` in closed loop, and measured from the simulator's ground truth."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any, Callable, Dict, NamedTuple, Sequence

import numpy as np

from cap_control.controller.command_source import Velocity
from cap_core.bundle.session import Provider
from cap_core.bundle.storage import Bundle
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.utils.rotation import compute_heading_rad, wrap_angle
from cap_evaluation.closed_loop import ClosedLoop
from cap_evaluation.gait import GaitSample, analyze_gait, sample_gait
from cap_evaluation.parallel import run_parallel
from cap_evaluation.summary import summarize_drives
from cap_sim.config import SceneConfig
from cap_sim.terrains import PAPER_TERRAINS, TerrainName
from cap_sim.terrains.courses import GOAL_X_M
from cap_sim.trial import TRIAL_TIMEOUT_S

Metrics = Dict[str, float]
"""The measurements of one drive, under their `--json` keys."""

STAND_DURATION_S, SETTLE_DURATION_S, MEASUREMENT_DURATION_S, PAUSE_DURATION_S = 60.0, 2.0, 6.0, 3.0
TURN_RATE_RAD_S, SLOW_SPEED_M_S, FORWARD_SPEEDS_M_S = 0.6, 0.3, (0.3, 0.5, 0.8, 1.0)
_PAUSE_X_RANGE_M = (1.5, 8.0)
_HANDOVER_DURATION_S = 0.3
"""Time for the operator to hand control over to `cmd_vel` after the robot starts to walk."""


class PelvisMotion(NamedTuple):
    """The motion of the pelvis under one velocity command."""

    velocity: Velocity
    """Mean velocity in the heading frame."""
    max_displacement_m: float
    """Largest horizontal distance from the initial position."""


class _FallError(Exception):
    """The robot fell, which ends the drive."""


class Drive:
    """A simulated robot under `cmd_vel` control. It starts standing at the beginning of its course."""

    def __init__(self, bundle: Bundle, provider: Provider, scene: SceneConfig) -> None:
        self.scene = scene
        self._loop = ClosedLoop(bundle, scene, provider, operator_mode="cmd_vel")
        self._robot = self._loop.simulation.robot
        self._loop.run_until_walking()
        for _ in range(round(_HANDOVER_DURATION_S / CONTROL_PERIOD_S)):
            self._loop.step()

    @property
    def x_m(self) -> float:
        """The position of the pelvis along the course."""
        return float(self._robot.position_m[0])

    def align_with_course(self) -> None:
        """Cancel the episode's initial heading offset, so that the target heading points along the course."""
        self.hold_command(Velocity(yaw_rate_rad_s=-self._loop.simulation.episode.start_heading_rad), 1.0)

    def hold_command(self, command: Velocity, duration_s: float, until_x_m: float = math.inf) -> PelvisMotion:
        """Send `command` at every control step, for `duration_s` or until the pelvis reaches `until_x_m`."""
        poses = [self._get_pose()]
        for _ in range(round(duration_s / CONTROL_PERIOD_S)):
            self._loop.controller.command_source.on_cmd_vel(self._robot.time_s, command)
            self._loop.step()
            if self._loop.simulation.has_fallen:
                raise _FallError
            poses.append(self._get_pose())
            if self.x_m >= until_x_m:
                break
        return measure_motion(np.array(poses))

    def measure_gait(self, command: Velocity, duration_s: float, until_x_m: float = math.inf) -> Metrics:
        """Run `hold_command`, and return the gait metrics. If a foot never swings, there is only a cadence of 0."""
        samples: list[GaitSample] = []
        self._loop.on_physics_step = lambda: samples.append(sample_gait(self._robot))
        self.hold_command(command, duration_s, until_x_m)
        gait = analyze_gait(samples)
        return {"cadence_hz": 0.0} if gait is None else gait.to_document()

    def _get_pose(self) -> tuple[float, float, float]:
        x_m, y_m, _ = self._robot.position_m.tolist()
        return (x_m, y_m, compute_heading_rad(self._robot.quat_wxyz.tolist()))


def measure_motion(poses: np.ndarray) -> PelvisMotion:
    """Compute the motion from `poses` [T, 3]: x (m), y (m) and heading (rad) in the world frame, per control step."""
    position_m, duration_s = poses[:, 0] + 1j * poses[:, 1], (len(poses) - 1) * CONTROL_PERIOD_S
    velocity_m_s = (np.diff(position_m) * np.exp(-1j * poses[:-1, 2])).sum().item() / duration_s
    heading_change_rad = sum(map(wrap_angle, np.diff(poses[:, 2]).tolist()))
    velocity = Velocity(velocity_m_s.real, velocity_m_s.imag, heading_change_rad / duration_s)
    return PelvisMotion(velocity, float(np.abs(position_m - position_m[0]).max()))


def _run_stand(drive: Drive) -> Metrics:
    drive.hold_command(Velocity(), SETTLE_DURATION_S)
    return {"drift_m": drive.hold_command(Velocity(), STAND_DURATION_S).max_displacement_m}


def _run_turn(drive: Drive) -> Metrics:
    """Turn in place through one revolution. The parity of the seed selects the direction."""
    command = Velocity(yaw_rate_rad_s=TURN_RATE_RAD_S * (-1) ** drive.scene.seed)
    drive.hold_command(command, SETTLE_DURATION_S)
    motion = drive.hold_command(command, math.tau / TURN_RATE_RAD_S)
    rate_error_rad_s = abs(motion.velocity.yaw_rate_rad_s - command.yaw_rate_rad_s)
    return {"rate_error_rad_s": rate_error_rad_s, "drift_m": motion.max_displacement_m}


def _run_walk(vx_m_s: float, vy_m_s: float, drive: Drive) -> Metrics:
    """Walk at a constant velocity, then stop. The parity of the seed selects the sign of `vy_m_s`."""
    command = Velocity(vx_m_s, vy_m_s * (-1) ** drive.scene.seed)
    drive.hold_command(command, SETTLE_DURATION_S)
    speed_error_m_s = math.dist(drive.hold_command(command, MEASUREMENT_DURATION_S).velocity[:2], command[:2])
    stopping_distance_m = drive.hold_command(Velocity(), SETTLE_DURATION_S).max_displacement_m
    return {"speed_error_m_s": speed_error_m_s, "stopping_m": stopping_distance_m}


def _run_pause(drive: Drive) -> Metrics:
    """Stop at a random position, which may be in the middle of an obstacle, then walk on to the goal."""
    forward_command = Velocity(drive.scene.speed)
    drive.align_with_course()
    pause_x_m = np.random.default_rng(drive.scene.seed).uniform(*_PAUSE_X_RANGE_M)
    drive.hold_command(forward_command, TRIAL_TIMEOUT_S, pause_x_m)
    stopping_distance_m = drive.hold_command(Velocity(), PAUSE_DURATION_S).max_displacement_m
    drift_m = drive.hold_command(Velocity(), 1.0).max_displacement_m
    drive.hold_command(forward_command, TRIAL_TIMEOUT_S, GOAL_X_M)
    return {"stopping_m": stopping_distance_m, "drift_m": drift_m, "reached_goal": float(drive.x_m >= GOAL_X_M)}


def _run_gait(drive: Drive) -> Metrics:
    forward_command = Velocity(drive.scene.speed)
    drive.align_with_course()
    drive.hold_command(forward_command, 1.0)
    return drive.measure_gait(forward_command, TRIAL_TIMEOUT_S, GOAL_X_M)


class Maneuver(NamedTuple):
    """A command sequence and the terrain that it runs on."""

    terrain: TerrainName
    run: Callable[[Drive], Metrics]


def _make_walk_maneuver(vx_m_s: float, vy_m_s: float) -> Maneuver:
    return Maneuver("flat", functools.partial(_run_walk, vx_m_s, vy_m_s))


MANEUVERS = {
    "stand": Maneuver("flat", _run_stand),
    "turn": Maneuver("flat", _run_turn),
    "backwards": _make_walk_maneuver(-SLOW_SPEED_M_S, 0.0),
    "sideways": _make_walk_maneuver(0.0, SLOW_SPEED_M_S),
    **{f"forwards_{speed_m_s}": _make_walk_maneuver(speed_m_s, 0.0) for speed_m_s in FORWARD_SPEEDS_M_S},
    **{f"pause_{terrain}": Maneuver(terrain, _run_pause) for terrain in (*PAPER_TERRAINS, "slope", "rough")},
    **{f"gait_{terrain}": Maneuver(terrain, _run_gait) for terrain in ("flat", *PAPER_TERRAINS)},
}
"""The keys are public: they are the values of `cap drive --only` and the keys of its `--json` result."""


def run_drive(bundle: Bundle, provider: Provider, maneuver_name: str, scene: SceneConfig) -> Metrics | None:
    """Run one maneuver on its terrain, which replaces that of `scene`. Returns None if the robot fell."""
    maneuver = MANEUVERS[maneuver_name]
    try:
        return maneuver.run(Drive(bundle, provider, replace(scene, terrain=maneuver.terrain)))
    except _FallError:
        return None


def run_maneuvers(
    bundle: Bundle,
    provider: Provider,
    maneuver_names: Sequence[str],
    scenes: Sequence[SceneConfig],
    num_jobs: int | None,
) -> dict[str, dict[str, Any]]:
    """Run each distinct maneuver once per scene, and return its `summarize_drives` by name."""
    names, num_scenes = list(dict.fromkeys(maneuver_names)), len(scenes)
    argument_lists = [(name, scene) for name in names for scene in scenes]
    results = run_parallel(functools.partial(run_drive, bundle, provider), argument_lists, num_jobs)
    return {
        name: summarize_drives(results[index * num_scenes : (index + 1) * num_scenes])
        for index, name in enumerate(names)
    }
