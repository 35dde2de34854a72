import pytest
import torch

from cap_training.algorithms.config import WorldModelConfig
from cap_training.algorithms.world_model_learner import WorldModelLearner
from cap_training.config import DeviceConfig
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.networks.model import Model
from cap_training.networks.scaling import scale_depth
from cap_training.storage.replay_buffer import ReplayBuffer
from training_rig import make_env, make_seeded_course, make_transition, place_robots

CPU = Device(DeviceConfig(kind="cpu"))


@pytest.mark.long
def test_learns_to_denoise_fixed_scenes():
    """Eight scenes, each with new noise in every frame. The scenes differ, so a constant prediction fails."""
    torch.manual_seed(0)
    courses = [make_seeded_course(terrain, seed=seed) for terrain in ("gap", "platform") for seed in range(4)]
    env = make_env(courses, profile="degraded", noise_level=3)
    place_robots(env, (1.5, 0, 0.8))
    model, replay_buffer = Model(), ReplayBuffer(30, 8, CPU)

    def render_images():
        env.state.noise_seed.numpy()[:] += 1
        env.render_depth()
        return scale_depth(env.depth_m), scale_depth(env.target_depth_m)

    for _ in range(30):
        image, target = render_images()
        replay_buffer.add(make_transition(8, image=image, target_image=target))
    config = WorldModelConfig(updates=300, batch_size=16, sequence_length=1, learning_rate=1e-3)
    WorldModelLearner(config, model, replay_buffer, CPU, ProcessGroup()).update()

    (image, target), zeros = render_images(), make_transition(8)
    deter, state = model.rssm.eval()(*zeros[:4], model.rssm.embed_observation(image, zeros.proprio), zeros.has_frame)
    denoised_error, input_error, mean_image_error = (
        (prediction - target).square().mean().sqrt()
        for prediction in (model.heads.decode_depth(deter, state.stoch), image, target.mean(0))
    )
    assert denoised_error < input_error / 3
    assert denoised_error < mean_image_error / 1.5
    assert model.harmony.log_scales[0] > 0
