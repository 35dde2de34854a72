import numpy as np

from cap_control.motor_link.protocol import JointTargets, LinkReport
from cap_control.safety.responses import Diagnostic, Response
from cap_core.messages import SafetyCondition


def test_targets_round_trip():
    targets = JointTargets(1.5, 3, np.arange(87, dtype=np.float32).reshape(3, 29), damping_requested=True)
    np.testing.assert_equal(JointTargets.decode(targets.encode()), targets)


def test_report_round_trip():
    diagnostics = [Diagnostic(SafetyCondition.BATTERY, Response.WARN, "low", "Replace it.")]
    report = LinkReport(-np.inf, b"state", 4, True, diagnostics, None, (1.0, "cause"), {"rate_hz": 500.0})
    assert LinkReport.decode(report.encode()) == report
    assert LinkReport.decode(report.encode()).diagnostics[0].condition is SafetyCondition.BATTERY
