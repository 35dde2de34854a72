"""Guards: checks that make the robot warn, stand or damp.

A guard reports a `Diagnostic` for as long as its condition holds. The diagnostic's `Response` alone decides what
happens: the motor link logs it and damps on DAMP, the controller stands on STAND, and both levels prevent arming.

To add a guard:

1. Append a member to `cap_core.messages.SafetyCondition`, with the next unused number. The numbers are published, so
   never change an existing one.
2. Evaluate the condition. Neither the motor link nor the controller needs an edit.
   - A threshold on each motor: add a `MotorRule` to `MOTOR_RULES` in `motor_guards.py`.
   - Anything else in the robot state: append a `Diagnostic` in `RobotMonitor.evaluate_guards` in `robot_monitor.py`.
3. Assign the member to a check of `cap doctor`, which otherwise omits it. In `cap_bringup/preflight/robot.py`, add it
   to `_MOTOR_CONDITIONS`, or to the conditions of another `_summarize_guards` call.
4. Add one case on each side of the threshold to `test_guard_response` in `tests/control/safety/test_guards.py`.
5. Record the new number with `CAP_UPDATE_SNAPSHOT=1 pytest tests/test_public_interface.py -k published_numbers`, and
   document it. `docs/how-to/add-guard.md` has a worked example.

The motor link has no depth images. A guard that needs them runs in the controller, as `depth_monitor.py` does, and can
only stand. Faults that must damp in the cycle in which they occur (timeouts, tilt, non-finite values) have no
`SafetyCondition`: `MotorLink` checks them itself.
"""
