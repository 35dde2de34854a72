import numpy as np
import pytest

from cap_core.bundle.session import WORLD_MODEL
from cap_core.camera.intrinsics import NETWORK_CAMERA, Intrinsics
from cap_core.messages import StepRequest
from cap_perception.world_model.inference import WorldModel


def make_image(value):
    return np.full((48, 64), value, np.float32)


@pytest.mark.parametrize(
    ("stamp_s", "depth_m", "depth_valid"),
    [(5.0, 1.0, 1), (5.1, 0.0, 0), (6.0, 0.0, 1)],
    ids=["frame", "dropped", "outage"],
)
def test_network_inputs_for_each_frame_use(bundle, stamp_s, depth_m, depth_valid):
    model, rng = WorldModel(bundle), np.random.default_rng(0)
    inputs = {"deter": rng.uniform(-1, 1, 512), "proprio": rng.normal(size=45), "actions": rng.normal(size=(5, 12))}
    model.on_frame(5.0, 5.0, make_image(1.0), NETWORK_CAMERA)
    latent = model.step(StepRequest(1, 2, stamp_s, False, **inputs)).latent
    expected = bundle.open_session(WORLD_MODEL)(**inputs, depth=make_image(depth_m), depth_valid=depth_valid, reset=0)
    np.testing.assert_array_equal(latent.deter, expected["next_deter"])
    assert (latent.session, latent.tick, latent.bundle_tag) == (1, 2, bundle.tag)


def test_narrow_field_of_view_is_logged_once(bundle):
    model = WorldModel(bundle)
    for index in range(3):
        model.on_frame(index, index, make_image(index), Intrinsics(64, 48, 85.4, 85.4, 31.5, 23.5))
    (event,) = model.log_events.drain()
    assert "25%" in event.message
