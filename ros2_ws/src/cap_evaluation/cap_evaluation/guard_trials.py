"""Closed-loop trials that measure the safety guards: their reaction times, their false positives and their margins."""

from __future__ import annotations

import logging
from typing import NamedTuple

import numpy as np

from cap_control.safety.motor_guards import MOTOR_RULES
from cap_core.bundle.storage import Bundle
from cap_core.messages import SafetyCondition
from cap_core.robot import g1
from cap_core.robot.kinematics import FEET
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.utils.rotation import compute_tilt_rad
from cap_evaluation.closed_loop import ClosedLoop
from cap_sim.config import SceneConfig
from cap_sim.terrains import TerrainName
from cap_sim.trial import TrialOutcome

PARKOUR_TERRAINS: tuple[TerrainName, ...] = ("stair", "platform", "gap", "hurdle", "mixed")
"""The terrains on which no guard may trigger without a fault."""

_TOE_OFFSET_M = 0.14
"""Forward distance from the origin of a foot link to its toe."""
_MIN_BLANK_DURATION_S = 1.1
"""A stand is a false positive unless the camera has delivered only blank images for at least this long."""
_SLOWDOWN_GRACE_S = 0.3
"""A speed limit is a false positive if the last blank image is older than this."""
_TORQUE_RULE_INDEX = max(index for index, rule in enumerate(MOTOR_RULES) if rule.condition is SafetyCondition.TORQUE)


class GuardTrial(NamedTuple):
    """Ground-truth measurements from the start of the walk until the trial terminates.

    A blank image is one that was dropped, or whose pixels all have the same value.
    """

    outcome: TrialOutcome
    warnings: list[str]
    """Warnings and errors of the motor link and the controller, except those about the operator's own stop."""
    peaks: dict[str, float]
    """Maximum of each guarded quantity, by a label that includes its unit."""
    reaction_time_s: float
    """Time from the fault to the first forced stand; NaN if either is missing."""
    toe_margin_m: float
    """Smallest distance from a toe to the first obstacle; negative if a toe passed its edge."""
    has_false_stop: bool
    """Whether a stand began less than 1.1 s after an image that was not blank."""
    false_slowdown_s: float
    """Total time with a speed limit more than 0.3 s after the last blank image."""


def run_guard_trial(scene: SceneConfig, kill_world_model: bool = False) -> GuardTrial:
    """Run one trial with the default bundle. With `kill_world_model`, the world model stops at the scene's fault."""
    loop = ClosedLoop(Bundle.load(), scene)
    simulation, robot, state = loop.simulation, loop.simulation.robot, loop.simulation.robot.firmware.state
    state_samples: list[tuple[np.ndarray, np.ndarray, float]] = []
    toe_positions_m = []
    fault_time_s, stand_time_s, has_false_stop = np.nan, np.nan, False
    last_valid_image_s = last_blank_image_s = max_torque_violation_s = false_slowdown_s = 0.0

    def sample_state() -> None:
        state_samples.append((state.q_rad.copy(), state.dq_rad_s.copy(), compute_tilt_rad(state.gravity)))

    def classify_image(depth_mm: np.ndarray | None) -> None:
        nonlocal last_valid_image_s, last_blank_image_s
        if depth_mm is not None and depth_mm.min() < depth_mm.max():
            last_valid_image_s = robot.time_s
        else:
            last_blank_image_s = robot.time_s

    loop.run_until_walking()
    loop.on_physics_step, loop.on_capture = sample_state, classify_image
    while simulation.outcome is None:
        previous_stop_reason, record = loop.controller.velocity_limiter.stop_reason, loop.step()
        if simulation.fault_injector.active_fault != "none":
            fault_time_s = np.fmin(fault_time_s, robot.time_s)
            loop.world_model_enabled = not kill_world_model
        if record.stop_reason and not previous_stop_reason:
            stand_time_s = np.fmin(stand_time_s, robot.time_s)
            has_false_stop = has_false_stop or robot.time_s - last_valid_image_s < _MIN_BLANK_DURATION_S
        is_speed_limited = loop.controller.depth_monitor.speed_limit_m_s < np.inf
        if is_speed_limited and robot.time_s - last_blank_image_s > _SLOWDOWN_GRACE_S:
            false_slowdown_s += CONTROL_PERIOD_S
        toe_positions_m.append(max(robot.data.body(foot).xpos[0] for foot in FEET) + _TOE_OFFSET_M)
        torque_violation_s = loop.link.monitor.motor_guards.violation_s[_TORQUE_RULE_INDEX].max()
        max_torque_violation_s = max(max_torque_violation_s, torque_violation_s)

    q_rad, dq_rad_s, tilts_rad = map(np.array, zip(*state_samples))
    return GuardTrial(
        outcome=simulation.outcome,
        warnings=[
            event.message
            for event in loop.drain_log_events()
            if event.level >= logging.WARNING and "requested on the remote" not in event.message
        ],
        peaks={
            "tilt, rad": tilts_rad.max(),
            "joint range excess, rad": np.maximum(q_rad - g1.UPPER_RAD, g1.LOWER_RAD - q_rad).max(),
            "joint speed, fraction of the rating": (np.abs(dq_rad_s) / robot.firmware.variant.speed_rad_s).max(),
            "time at the torque limit, s": max_torque_violation_s,
        },
        reaction_time_s=stand_time_s - fault_time_s,
        toe_margin_m=simulation.episode.course.first_obstacle_x_m - max(toe_positions_m),
        has_false_stop=has_false_stop,
        false_slowdown_s=false_slowdown_s,
    )
