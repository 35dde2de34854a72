import pytest
import torch

from cap_training.config import DeviceConfig
from cap_training.device import Device
from cap_training.storage.replay_buffer import ReplayBuffer
from training_rig import make_transition


@pytest.mark.parametrize("write_count", [3, 5, 12])
def test_samples_consecutive_ticks_of_one_env_after_wraparound(write_count):
    torch.manual_seed(0)
    replay_buffer = ReplayBuffer(5, 2, Device(DeviceConfig(kind="cpu")))
    for tick in range(write_count):
        label = torch.tensor([[tick], [tick + 100.0]])
        transition = make_transition(
            2,
            proprio=label.expand(2, 45),
            deter=label.expand(2, 512),
            stoch=torch.eye(32)[tick].repeat(2, 32),
            image=torch.full((2, 48, 64), 0.123),
        )
        replay_buffer.add(transition)
    batch = replay_buffer.sample(200, 3)
    labels = batch.proprio[..., 0]
    assert (labels.diff(dim=0) == 1).all()
    first_ticks = range(max(write_count - 5, 0), write_count - 2)
    assert set(labels[0].tolist()) == {tick + env_offset for tick in first_ticks for env_offset in (0, 100)}
    assert torch.equal(batch.deter[:, 0], labels[0])
    assert torch.equal(batch.stoch[:, :32].argmax(1), labels[0].long() % 100)
    assert (batch.image - 0.123).abs().max() < 0.5 / 255
