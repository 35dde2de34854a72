"""Gait metrics and hardware loads, from the simulator's contact forces and motor torques."""

from __future__ import annotations

import itertools
from typing import NamedTuple, Sequence

import mujoco
import numpy as np

from cap_core.robot import g1
from cap_core.robot.kinematics import FEET
from cap_sim.scene.builder import PHYSICS_STEP_S
from cap_sim.scene.robot import SimulatedG1

_CONTACT_THRESHOLD_N = 10.0
_MIN_SWING_DURATION_S, _MIN_BOUNCE_HEIGHT_M = 0.06, 0.003
"""An air phase shorter than a swing counts as a bounce if the foot rises above this height, and else is ignored."""
_FORCE_WINDOW_S = 0.02
"""Length of the moving average over the contact forces."""
_LANDING_DURATION_S = 0.1
_BOX_CORNER_SIGNS = np.array(list(itertools.product((-1, 1), repeat=3)))


class GaitSample(NamedTuple):
    """Measurements of one physics step, or of T steps stacked along a leading axis. Feet are ordered left, right."""

    contact_force_n: np.ndarray
    """[2] Vertical contact force on each foot, positive upward."""
    sole_height_m: np.ndarray
    """[2] World z of each sole's lowest corner."""
    foot_x_m: np.ndarray
    """[2] World x of each sole, along the course."""
    torque_nm: np.ndarray
    """[12] Torque of each leg motor."""


class GaitMetrics(NamedTuple):
    """Statistics of a gait. Clearance and step length are meaningful only on level ground, along the course."""

    cadence_hz: float
    """Steps per second, counting both feet."""
    clearance_m: float
    """Median of the swings' peak heights."""
    swing_asymmetry: float
    """|left − right| of the mean swing durations, divided by their mean."""
    step_length_asymmetry: float
    """The same ratio for the mean step lengths."""
    flight_fraction: float
    """Fraction of the time with neither foot in contact."""
    bounces_per_step: float
    touchdown_speed_m_s: float
    """Median downward speed of the sole at touchdown."""
    landing_force_n: float
    """Median of the landings' peak contact forces, averaged over 20 ms."""
    peak_force_n: float
    """Largest contact force on a foot, averaged over 20 ms."""
    peak_torque_nm: dict[str, float]
    """Largest absolute torque over both legs, by joint name without the side."""

    def to_document(self) -> dict[str, float]:
        """Return the metrics under their `--json` keys."""
        return {
            **{f"{joint_name}_nm": torque_nm for joint_name, torque_nm in self.peak_torque_nm.items()},
            "cadence_hz": self.cadence_hz,
            "clearance_m": self.clearance_m,
            "swing_asymmetry": self.swing_asymmetry,
            "step_length_asymmetry": self.step_length_asymmetry,
            "flight_share": self.flight_fraction,
            "bounces_per_step": self.bounces_per_step,
            "touchdown_m_s": self.touchdown_speed_m_s,
            "landing_force_n": self.landing_force_n,
            "peak_force_n": self.peak_force_n,
        }


class _AirPhase(NamedTuple):
    """One foot's interval between liftoff and touchdown."""

    duration_s: float
    height_m: float
    step_length_m: float
    touchdown_speed_m_s: float
    landing_force_n: float


def sample_gait(robot: SimulatedG1) -> GaitSample:
    """Measure `robot` after its last physics step. It must use the built-in model, whose soles are box geoms."""
    model, data = robot.model, robot.data
    mujoco.mj_rnePostConstraint(model, data)
    foot_ids = [model.body(name).id for name in FEET]
    sole_ids = model.body_geomadr[foot_ids]
    corner_z_m = (data.geom_xmat[sole_ids, None, 6:] * _BOX_CORNER_SIGNS * model.geom_size[sole_ids, None]).sum(-1)
    return GaitSample(
        contact_force_n=data.cfrc_ext[foot_ids, 5],
        sole_height_m=data.geom_xpos[sole_ids, 2] + corner_z_m.min(1),
        foot_x_m=data.geom_xpos[sole_ids, 0],
        torque_nm=robot.firmware.state.tau_nm[: g1.NUM_LEG_MOTORS].copy(),
    )


def analyze_gait(samples: Sequence[GaitSample]) -> GaitMetrics | None:
    """Compute the metrics from the samples of consecutive physics steps. Returns None if either foot never swings."""
    series = GaitSample(*map(np.array, zip(*samples)))
    window_size = round(_FORCE_WINDOW_S / PHYSICS_STEP_S)
    kernel = np.ones(window_size) / window_size
    filtered_force_n = np.stack([np.convolve(force_n, kernel, "same") for force_n in series.contact_force_n.T], 1)
    phases_by_foot = [_find_air_phases(series, filtered_force_n, foot_index) for foot_index in range(2)]
    left_swings, right_swings = (
        np.array([phase for phase in phases if phase.duration_s >= _MIN_SWING_DURATION_S]) for phases in phases_by_foot
    )
    if not (len(left_swings) and len(right_swings)):
        return None
    median = _AirPhase(*np.median(np.concatenate([left_swings, right_swings]), 0).tolist())
    means = np.stack([left_swings.mean(0), right_swings.mean(0)])
    asymmetry = _AirPhase(*(np.ptp(means, axis=0) / np.maximum(np.abs(means).mean(0), 1e-9)).tolist())
    short_phases = [phase for phases in phases_by_foot for phase in phases if phase.duration_s < _MIN_SWING_DURATION_S]
    step_count = len(left_swings) + len(right_swings)
    peak_torques_nm = np.abs(series.torque_nm).max(0).reshape(2, -1).max(0).tolist()
    return GaitMetrics(
        cadence_hz=step_count / (len(samples) * PHYSICS_STEP_S),
        clearance_m=median.height_m,
        swing_asymmetry=asymmetry.duration_s,
        step_length_asymmetry=asymmetry.step_length_m,
        flight_fraction=float((series.contact_force_n < _CONTACT_THRESHOLD_N).all(1).mean()),
        bounces_per_step=sum(phase.height_m > _MIN_BOUNCE_HEIGHT_M for phase in short_phases) / step_count,
        touchdown_speed_m_s=median.touchdown_speed_m_s,
        landing_force_n=median.landing_force_n,
        peak_force_n=float(filtered_force_n.max()),
        peak_torque_nm={joint.name[len("left_") :]: peak_nm for joint, peak_nm in zip(g1.JOINTS, peak_torques_nm)},
    )


def _find_air_phases(series: GaitSample, filtered_force_n: np.ndarray, foot_index: int) -> list[_AirPhase]:
    """Return one foot's complete air phases. `series` holds T steps, and `filtered_force_n` is [T, 2]."""
    transitions = np.diff((series.contact_force_n[:, foot_index] < _CONTACT_THRESHOLD_N).astype(int))
    liftoffs, touchdowns = (np.flatnonzero(transitions == direction) + 1 for direction in (1, -1))
    height_m, landing_steps = series.sole_height_m[:, foot_index], round(_LANDING_DURATION_S / PHYSICS_STEP_S)
    return [
        _AirPhase(
            duration_s=(touchdown - liftoff) * PHYSICS_STEP_S,
            height_m=height_m[liftoff:touchdown].max() - height_m[liftoff - 1],
            step_length_m=series.foot_x_m[touchdown, foot_index] - series.foot_x_m[touchdown, 1 - foot_index],
            touchdown_speed_m_s=(height_m[touchdown - 2] - height_m[touchdown - 1]) / PHYSICS_STEP_S,
            landing_force_n=filtered_force_n[touchdown : touchdown + landing_steps, foot_index].max(),
        )
        for liftoff, touchdown in zip(liftoffs, touchdowns[touchdowns > liftoffs.min(initial=len(transitions))])
    ]
