"""Guards on each motor: angle, speed, torque, fault code and temperature.

To add one, add a `MotorRule` to `MOTOR_RULES`. The docstring of `cap_control.safety` lists the other steps.
"""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from cap_control.safety.responses import Diagnostic, Response
from cap_core.messages import SafetyCondition
from cap_core.robot import g1
from cap_core.unitree.motor_status import MotorStatus, describe_motor_status
from cap_core.unitree.serialization import LowState

RANGE_MARGIN_RAD = 0.3
"""A joint that exceeds its range by this much is broken, or reports a wrong angle."""
MAX_SPEED_RATIO, MAX_TORQUE_RATIO = 1.25, 0.9
"""Relative to the motor's rating."""
CASING_LIMITS_C, WINDING_LIMITS_C = (75, 80, 85), (100, 110, 120)
"""Thresholds for WARN, STAND and DAMP. Those for DAMP are Unitree's limits."""
COMMUNICATION_WARNING_BITS = MotorStatus.COMMAND_TIMEOUT | MotorStatus.COMMUNICATION_CHECKSUM_ERROR
"""These only warn. Working robots report both (0x40040000), and a motor has no commands until the link is armed."""
POSITION_FAULT_BITS = (
    MotorStatus.MOTOR_DISCONNECTED
    | MotorStatus.OUTPUT_ENCODER_ERROR
    | MotorStatus.ROTOR_ENCODER_1_ERROR
    | MotorStatus.ROTOR_ENCODER_2_ERROR
)
"""With any of these, the joint angle is invalid."""

_OTHER_FAULT_BITS = 0xFFFF_FFFF ^ COMMUNICATION_WARNING_BITS
_ARM_MASK = np.arange(g1.NUM_MOTORS) >= g1.NUM_TRUNK_MOTORS
_MAX_TIME_STEP_S = 0.03
"""Limits how much a single late update can add to `violation_s`."""

MotorPredicate = Callable[[LowState, g1.Variant], np.ndarray]
"""Returns a bool array [29] that is True for each motor that violates a limit."""


class MotorRule(NamedTuple):
    """A debounced limit on each motor. Use one rule for each response.

    A timer counts up while `predicate` is True and down while it is False. The rule becomes active when the timer
    reaches `debounce_s`, and inactive when it is back at zero.
    """

    condition: SafetyCondition
    response: Response
    debounce_s: float
    """Must be positive. The rules are evaluated every 20 ms."""
    predicate: MotorPredicate
    cause: str
    """Follows the joint's name. It may format the motor's `q`, `dq`, `tau`, `casing`, `winding`, `code` and `status`.

    `status` is `code` with the names of its bits.
    """
    remedy: str


def _is_out_of_range(state: LowState, _: g1.Variant) -> np.ndarray:
    return np.maximum(state.q_rad - g1.UPPER_RAD, g1.LOWER_RAD - state.q_rad) > RANGE_MARGIN_RAD


def _is_too_fast(state: LowState, variant: g1.Variant) -> np.ndarray:
    return np.abs(state.dq_rad_s) > MAX_SPEED_RATIO * variant.speed_rad_s


def _is_torque_saturated(state: LowState, variant: g1.Variant) -> np.ndarray:
    # The arms are exempt, because a wrist can be at its torque limit in normal use.
    return (np.abs(state.tau_nm) >= MAX_TORQUE_RATIO * variant.torque_nm) & ~_ARM_MASK


def _make_fault_code_predicate(bits: int) -> MotorPredicate:
    return lambda state, _: state.fault_code & np.uint32(bits) != 0


def _make_temperature_predicate(casing_c: int, winding_c: int) -> MotorPredicate:
    return lambda state, _: (state.casing_c >= casing_c) | (state.winding_c >= winding_c)


_RESTART_REMEDY = "Restart the robot, and have the motor serviced if that does not clear the fault."
MOTOR_RULES = (
    MotorRule(
        SafetyCondition.JOINT_RANGE,
        Response.DAMP,
        debounce_s=0.05,
        predicate=_is_out_of_range,
        cause="is beyond its range ({q:.2f} rad)",
        remedy="Check the joint, and calibrate it in Unitree's app.",
    ),
    MotorRule(
        SafetyCondition.JOINT_SPEED,
        Response.DAMP,
        debounce_s=0.035,
        predicate=_is_too_fast,
        cause="is too fast ({dq:.0f} rad/s)",
        remedy="Check the joint and its gains.",
    ),
    *(
        MotorRule(
            SafetyCondition.TORQUE,
            response,
            debounce_s=debounce_s,
            predicate=_is_torque_saturated,
            cause="has been at its torque limit ({tau:.0f} N·m)",
            remedy="Free the joint, or reduce the load on the robot.",
        )
        for response, debounce_s in ((Response.STAND, 1.0), (Response.DAMP, 3.0))
    ),
    MotorRule(
        SafetyCondition.MOTOR_FAULT,
        Response.WARN,
        debounce_s=0.5,
        predicate=_make_fault_code_predicate(COMMUNICATION_WARNING_BITS),
        cause="reports a communication warning (code {status})",
        remedy="Working robots report this too. If the joint does not follow its targets, restart the robot.",
    ),
    MotorRule(
        SafetyCondition.MOTOR_FAULT,
        Response.STAND,
        debounce_s=0.09,
        predicate=_make_fault_code_predicate(_OTHER_FAULT_BITS),
        cause="has the fault code {status}",
        remedy=_RESTART_REMEDY,
    ),
    MotorRule(
        SafetyCondition.MOTOR_FAULT,
        Response.DAMP,
        debounce_s=0.05,
        predicate=_make_fault_code_predicate(POSITION_FAULT_BITS),
        cause="has no position feedback (code {status})",
        remedy=_RESTART_REMEDY,
    ),
    *(
        MotorRule(
            SafetyCondition.TEMPERATURE,
            response,
            debounce_s=0.5,
            predicate=_make_temperature_predicate(casing_c, winding_c),
            cause="is hot (casing {casing} °C, winding {winding} °C)",
            remedy="Suspend the robot, and let it cool.",
        )
        for response, casing_c, winding_c in zip(Response, CASING_LIMITS_C, WINDING_LIMITS_C)
    ),
)


class MotorGuards:
    """Evaluates `MOTOR_RULES`. A fault in an arm causes at most a stand, because the robot balances without it."""

    def __init__(self) -> None:
        self._debounce_s = np.array([[rule.debounce_s] for rule in MOTOR_RULES])
        self.violation_s = np.zeros((len(MOTOR_RULES), g1.NUM_MOTORS))
        """The debounce timers [rule, motor], each in [0, debounce_s]."""
        self._is_active = np.zeros(self.violation_s.shape, bool)

    def update(self, state: LowState, variant: g1.Variant, elapsed_s: float) -> list[Diagnostic]:
        """Advance the timers. Call this at about 50 Hz.

        Returns:
            One diagnostic for each active rule, about the motor with the lowest index. Legs precede arms.
        """
        violations = np.array([rule.predicate(state, variant) for rule in MOTOR_RULES]) & variant.present
        if not (violations.any() or self.violation_s.any()):
            return []
        step_s = min(elapsed_s, _MAX_TIME_STEP_S)
        self.violation_s = np.clip(self.violation_s + np.where(violations, step_s, -step_s), 0, self._debounce_s)
        self._is_active = (self.violation_s >= self._debounce_s) | (self._is_active & (self.violation_s > 0))
        return [
            _make_diagnostic(rule, int(motor_mask.argmax()), state)
            for rule, motor_mask in zip(MOTOR_RULES, self._is_active)
            if motor_mask.any()
        ]


def _make_diagnostic(rule: MotorRule, motor_index: int, state: LowState) -> Diagnostic:
    cause = rule.cause.format(
        q=state.q_rad[motor_index],
        dq=state.dq_rad_s[motor_index],
        tau=state.tau_nm[motor_index],
        code=state.fault_code[motor_index],
        status=describe_motor_status(int(state.fault_code[motor_index])),
        casing=state.casing_c[motor_index],
        winding=state.winding_c[motor_index],
    )
    response = min(rule.response, Response.STAND) if _ARM_MASK[motor_index] else rule.response
    return Diagnostic(rule.condition, response, f"{g1.JOINTS[motor_index].name} {cause}", rule.remedy)
