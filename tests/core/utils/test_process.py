import pytest

from cap_core.utils import process


class FakeClock:
    now_s = 100.003

    def monotonic(self):
        return self.now_s

    def sleep(self, duration_s):
        self.now_s += duration_s


@pytest.mark.parametrize(("backlog_s", "immediate_cycles"), [(0.0, 1), (0.025, 4), (1.0, 5)])
def test_loop_rate_keeps_phase_and_limits_backlog(monkeypatch, backlog_s, immediate_cycles):
    clock = FakeClock()
    monkeypatch.setattr(process, "time", clock)
    loop_rate = process.LoopRate(0.01, phase_s=0.001, max_backlog_s=backlog_s)
    loop_rate.wait()
    assert clock.now_s == pytest.approx(100.011)
    clock.sleep(0.054)
    wake_times_s = [loop_rate.wait() or clock.now_s for _ in range(immediate_cycles + 2)]
    assert wake_times_s == pytest.approx([100.065] * immediate_cycles + [100.071, 100.081])
