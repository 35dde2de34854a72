from cap_core.diagnostics import RateMeter


def test_rate_meter_reports_and_resets_window():
    meter = RateMeter("tick", "time", now_s=10.0)
    for duration_s in (0.001, 0.004, 0.002):
        meter.record(duration_s)
    assert meter.collect_metrics(10.5) == {"tick_rate_hz": 6, "tick_time_p50_ms": 2, "tick_time_max_ms": 4}
    assert meter.collect_metrics(11.0) == {"tick_rate_hz": 0}
