"""Measures the latency of the controller, the world model and the real motor-link process.

Each runs at its deployed rate, so the times include the effect of cold caches.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import time
from collections import defaultdict
from typing import Any, Sequence

import numpy as np
import psutil

from cap_control.controller.config import ControllerConfig
from cap_control.controller.state_machine import Controller
from cap_control.motor_link.client import LinkClient, LinkExitedError
from cap_control.motor_link.link import TICK_PHASE_S
from cap_core.bundle.session import Provider
from cap_core.bundle.storage import Bundle
from cap_core.camera.intrinsics import Intrinsics
from cap_core.errors import CapError
from cap_core.messages import ControllerState
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.unitree import dds
from cap_core.utils.process import LoopRate
from cap_evaluation.mock_robot import start_mock_robot
from cap_perception.world_model.inference import WorldModel

START_TIMEOUT_S = 40.0
"""Wall-clock time within which the mock robot must start to walk."""
D435_480X270 = Intrinsics(480, 270, fx=239.3, fy=239.3, cx=240.6, cy=132.4)


def compute_percentiles(values: Sequence[float] | np.ndarray) -> dict[str, float]:
    """Return the median, 99th percentile and maximum of `values` [N], rounded to 4 decimals."""
    return dict(zip(("p50", "p99", "max"), np.percentile(values, (50, 99, 100)).round(4).tolist()))


class _TimedStack:
    """Runs and times the work of the controller node and the world-model node, in one thread and without ROS."""

    def __init__(self, bundle: Bundle, config: ControllerConfig) -> None:
        self.controller = Controller(bundle, config, session=0)
        self.durations_ms: dict[str, list[float]] = defaultdict(list)
        """By `--json` key."""
        self._world_model = WorldModel(bundle, config.provider)
        self._images_mm = itertools.cycle(np.random.default_rng(0).integers(300, 3000, (8, 270, 480), np.uint16))
        self._loop_rate = LoopRate(CONTROL_PERIOD_S, TICK_PHASE_S)

    def step(self, link: LinkClient) -> None:
        self._loop_rate.wait()
        start_s = time.perf_counter()
        report = link.receive()
        output = self.controller.tick(time.monotonic(), report)
        link.send(output.targets)
        start_s = self._record_duration("policy_ms", start_s, time.perf_counter())
        if output.request:
            self._world_model.on_frame(output.request.stamp_s, time.monotonic(), next(self._images_mm), D435_480X270)
            start_s = self._record_duration("depth_ms", start_s, time.perf_counter())
            self.controller.latent_exchange.on_latent(self._world_model.step(output.request).latent)
            self._record_duration("world_model_ms", start_s, time.perf_counter())

    def require_walking(self) -> None:
        if self.controller.state is not ControllerState.WALKING:
            last_message = " ".join(event.message for event in self.controller.log_events.drain()[-1:])
            raise CapError(f"The mock robot is not walking. Run again on an idle computer. {last_message}")

    def _record_duration(self, key: str, start_s: float, end_s: float) -> float:
        """Store one duration, and return the start time of the next, which excludes this call."""
        self.durations_ms[key].append(1000 * (end_s - start_s))
        return time.perf_counter()


def measure_latency(bundle: Bundle, provider: Provider, duration_s: float) -> dict[str, Any]:
    """Bring a mock robot into the walking state, then measure for `duration_s`. Returns `cap bench --json`."""
    with start_mock_robot(bundle.manifest) as robot:
        config = ControllerConfig(provider=provider, interface=dds.LOOPBACK, dds_domain=robot.dds_domain)
        stack = _TimedStack(bundle, config)
        gc.freeze()
        try:
            with contextlib.closing(LinkClient(stack.controller.link_config)) as link:
                deadline_s = time.monotonic() + START_TIMEOUT_S
                while stack.controller.state is not ControllerState.WALKING and time.monotonic() < deadline_s:
                    stack.step(link)
                # Reset all three measurements, so that they exclude the start-up.
                robot.read_statistics()
                stack.durations_ms.clear()
                link_process = psutil.Process(link.pid)
                link_process.cpu_percent()
                for _ in range(round(duration_s / CONTROL_PERIOD_S)):
                    stack.require_walking()
                    stack.step(link)
                link_cpu_percent, topic_statistics = link_process.cpu_percent(), robot.read_statistics()
                has_real_time_priority = os.sched_getscheduler(link.pid) == os.SCHED_FIFO
        except LinkExitedError as error:
            raise CapError(str(error)) from None
    return {
        **{key: compute_percentiles(durations_ms) for key, durations_ms in stack.durations_ms.items()},
        "lowcmd_period_ms": compute_percentiles(topic_statistics.command_periods_ms),
        "link_cpu_percent": link_cpu_percent,
        "link_real_time": has_real_time_priority,
        "state_rate_hz": round(topic_statistics.state_rate_hz, 1),
        "provider": provider,
        "seconds": duration_s,
    }
