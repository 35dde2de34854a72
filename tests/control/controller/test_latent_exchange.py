import dataclasses

import numpy as np
import pytest

from cap_core.messages import ControllerState
from rig import Rig


def test_outage_holds_latent_for_two_ticks_then_resets(bundle):
    rig = Rig(bundle).start_walking()
    while rig.controller.latent_exchange.step % 5:
        rig.step()
    rig.world_model_enabled = False
    rig.step(25)
    assert [record.deter_valid for record in rig.records[-25:]] == [True] * 15 + [False] * 10
    assert all(record.deter is rig.records[-25].deter for record in rig.records[-25:])
    rig.world_model_enabled = True
    rig.step(11)
    assert [request.reset for request in rig.requests[-2:]] == [True, False]
    assert rig.records[-1].deter_valid
    assert rig.state is ControllerState.WALKING


@pytest.mark.parametrize(
    "changes",
    [{"session": 8}, {"tick": 1}, {"bundle_tag": 1}, {"deter": np.full(512, np.nan)}, {"deter": np.zeros(4)}],
)
def test_rejects_invalid_latent_and_accepts_late_one(bundle, changes):
    rig = Rig(bundle).start_walking()
    rig.world_model_enabled = False
    rig.step(7)
    exchange, latent = rig.controller.latent_exchange, rig.world_model.step(rig.requests[-1]).latent
    previous_deter = exchange.deter
    exchange.on_latent(dataclasses.replace(latent, **changes))
    assert exchange.deter is previous_deter
    exchange.on_latent(latent)
    assert exchange.deter is latent.deter
