import numpy as np
import pytest

from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.messages import DepthStatus, StepRequest
from cap_perception.world_model.depth_health import classify_depth
from cap_perception.world_model.inference import WorldModel
from cap_sim.depth_noise.corruption import corrupt_depth
from cap_sim.depth_noise.profiles import interpolate_severity
from cap_sim.emulator.faults import FaultInjector
from rig import render_floor_depth

SHAPE = (48, 64)
FLOOR_M = np.minimum(render_floor_depth(), 2.5)


def classify_stream(bundle, make_image, tick_count=20):
    """Return the status of `make_image(tick)` for a standing robot, at each tick after the initial reset."""
    model, deter, proprio, statuses = WorldModel(bundle), np.zeros(512), np.zeros(45), []
    proprio[5], proprio[9:21] = -1, bundle.manifest.control.default_pose
    for tick in range(tick_count):
        model.on_frame(tick / 10, tick / 10, np.float32(make_image(tick)), NETWORK_CAMERA)
        result = model.step(StepRequest(0, tick, tick / 10, tick == 0, deter, proprio, np.zeros((5, 12))))
        deter = result.latent.deter
        statuses.append(model.assess_depth(result).depth_health.status)
    return statuses[1:]


def test_health_known_values():
    """The reconstruction has ground in range in the lower four of six rows of tiles."""
    denoised_m = np.repeat(np.float32([2.5, 2.5, 1.8, 1.6, 1.4, 1.2]), 8)[:, None] * np.ones(64, np.float32)
    depth_m = denoised_m + np.random.default_rng(0).uniform(0, 0.01, SHAPE).astype(np.float32)
    assert classify_depth(depth_m, denoised_m, 2.5) == (DepthStatus.CLEAR, 1)
    depth_m[:16], depth_m[:, :32] = 0, 0
    assert classify_depth(depth_m, denoised_m, 2.5) == (DepthStatus.CLEAR, 0.5)
    assert classify_depth(depth_m, None, 2.5) == (DepthStatus.CLEAR, pytest.approx(1 / 3))
    assert classify_depth(depth_m - 1.2 * (depth_m > 0), denoised_m, 2.5)[0] is not DepthStatus.CLEAR
    depth_m[:, :56] = 0
    assert classify_depth(depth_m, denoised_m, 2.5) == (DepthStatus.COVERED, 0.125)


@pytest.mark.parametrize("seed", range(6))
def test_highest_trained_noise_level_is_clear(bundle, seed):
    severity = interpolate_severity("degraded", 9)._replace(failure_ratio=0)
    statuses = classify_stream(bundle, lambda tick: corrupt_depth(FLOOR_M[None], [severity], [seed], [tick / 10])[0])
    assert statuses.count(DepthStatus.CLEAR) >= len(statuses) - 2


def make_covered_camera():
    injector = FaultInjector(0)
    injector.active_fault = "cover"
    return lambda _: injector.filter_frame(np.zeros(SHAPE, np.uint16)) / 1000


RNG = np.random.default_rng(0)
STREAMS_WITHOUT_GROUND = {
    "sparse speckle": make_covered_camera(),
    "hand at 0.2 m": lambda _: RNG.normal(0.2, 0.02, SHAPE),
    "board at 0.45 m": lambda _: RNG.normal(0.45, 0.01, SHAPE),
    "no depth": lambda _: np.full(SHAPE, np.nan),
    "changing fill value": lambda tick: np.full(SHAPE, 1.5 + tick / 100),
    "random depth": lambda _: RNG.uniform(0.2, 2.5, SHAPE),
    "dense speckle": lambda _: RNG.uniform(0.1, 4, SHAPE) * (RNG.uniform(size=SHAPE) < 0.3),
    "ceiling": lambda _: RNG.normal(4, 0.05, SHAPE),
    "narrow slit": lambda _: (FLOOR_M + RNG.normal(0, 0.01, SHAPE)) * (np.arange(64) < 6),
}


@pytest.mark.parametrize("name", STREAMS_WITHOUT_GROUND)
def test_image_without_ground_is_not_clear(bundle, name):
    assert classify_stream(bundle, STREAMS_WITHOUT_GROUND[name]).count(DepthStatus.CLEAR) <= 2
