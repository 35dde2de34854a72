"""Exported bundles, and the agreement between the trainer and the ROS stack that runs them."""

import numpy as np
import onnx
import pytest
import torch

from cap_core.bundle.manifest import Provenance
from cap_core.bundle.session import POLICY, WORLD_MODEL
from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.errors import CapError
from cap_core.robot import observation
from cap_core.unitree import remote
from cap_core.unitree.remote import Remote
from cap_training.checkpoints.export import copy_for_deployment, export_bundle
from cap_training.checkpoints.weights import read_weights
from cap_training.envs.config import TerrainWeights
from cap_training.envs.specs import CAMERA, CONTROL, compute_command_ranges
from cap_training.evaluation.agents import make_onnx_agent, make_torch_agent
from cap_training.networks.model import Model
from cap_training.presets import EVALUATION_TASK
from cap_training.runners.collector import RolloutCollector
from rig import Rig
from training_rig import load_default_weights, make_tiny_config, make_trainer, place_robots, replace_nested

PROVENANCE = Provenance("", "", {}, 7, {})
COMMAND_RANGES = compute_command_ranges(EVALUATION_TASK)


class MistracedModel(Model):
    """Its exported policy graph differs from its eager outputs."""

    def run_policy(self, *inputs):
        action, gate = super().run_policy(*inputs)
        return action + 1 if torch.jit.is_tracing() else action, gate


def record_episode(trainer, step_count):
    """Return the sensor values before each step, the frames and the actions of environment 0, without exploration."""
    trainer.model.load_state_dict(copy_for_deployment(trainer.model).state_dict())
    trainer.model.eval().actor.log_std.data.fill_(-30)
    env, sensors, frames_m, actions = trainer.env, [], [], []
    step, render_depth = env.step, env.render_depth

    def record_and_step():
        sensors.append((np.roll(env.robot_state.root_pose.numpy()[0, 3:], 1), env.proprio[0].numpy().copy()))
        actions.append(env.action[0].numpy().copy())
        step()
        assert not env.termination_reason[0]

    def render_and_record():
        render_depth()
        frames_m.append(env.depth_m[0].numpy().copy())

    env.step, env.render_depth = record_and_step, render_and_record
    collector = RolloutCollector(
        env, trainer.model, trainer.storage, trainer.replay_buffer, trainer.config.faults, trainer.device
    )
    for first_step in range(0, step_count, trainer.config.ppo.steps):
        collector.collect_rollout(first_step)
    return sensors, frames_m, actions


def test_controller_reproduces_trainer_actions(tmp_path):
    """The controller computes the gravity vector and the heading error itself, from the orientation."""
    task = replace_nested(
        EVALUATION_TASK,
        sensors__gravity_noise=0.0,
        curriculum__terrains=TerrainWeights.from_dict({"gap": 1.0}),
        curriculum__variant_count=1,
    )
    config = make_tiny_config(task=task, ppo__steps=24, faults__dropped_frames=0.0, faults__late_latents=0.0)
    trainer = make_trainer(config, load_default_weights())
    bundle = export_bundle(tmp_path / "bundle", trainer.model, COMMAND_RANGES, PROVENANCE)
    env = trainer.env
    env.reset()
    place_robots(env, (0.8, 0, 0.8))  # The controller uses the initial heading as its target heading.
    env.compute_observations()
    sensors, frames_m, actions = record_episode(trainer, 144)
    assert env.robot_state.root_pose.numpy()[0, 0] > 2

    rig = Rig(bundle).stand_up()
    while rig.controller.latent_exchange.step % 5 != 2:
        rig.step()
    rig.press(remote.WALK)
    rig.remote, rig.camera_enabled = Remote(left_y=0.8), False
    robot_state = rig.robot_state
    for step, ((quat_wxyz, proprio), action) in enumerate(zip(sensors, actions)):
        robot_state.quat_wxyz[:], robot_state.gyro_rad_s[:] = quat_wxyz, proprio[observation.ANGULAR_VELOCITY]
        robot_state.q_rad[:12] = proprio[observation.JOINT_ANGLE]
        robot_state.dq_rad_s[:12] = proprio[observation.JOINT_VELOCITY]
        rig.step()
        if step % 5 == 0:
            rig.world_model.on_frame(rig.now_s, rig.now_s, frames_m[step // 5], NETWORK_CAMERA)
        np.testing.assert_allclose(rig.records[-1].action, action, atol=1e-4, err_msg=f"step {step}")


def test_default_bundle_graphs_match_torch(bundle):
    model, generator = Model(), torch.Generator().manual_seed(0)
    load_default_weights().load_into(model)
    assert (bundle.manifest.control, bundle.manifest.camera) == (CONTROL, CAMERA)
    agents = make_torch_agent(model), make_onnx_agent(bundle)
    for signature in (POLICY, WORLD_MODEL):
        inputs = {name: torch.rand(3, *shape, generator=generator) for name, shape in signature.inputs.items()}
        flag_names = [name for name in inputs if inputs[name].shape[1] == 1]
        inputs.update({name: torch.tensor([[0.0], [1.0], [1.0]]).roll(len(name)) for name in flag_names})
        torch_output, onnx_output = (getattr(agent, signature.name)(**inputs)[0] for agent in agents)
        torch.testing.assert_close(torch_output, onnx_output, atol=1e-4, rtol=0)


def test_exported_bundle_is_small_portable_and_readable_as_weights(tmp_path):
    model = Model()
    bundle = export_bundle(tmp_path / "bundle", model, COMMAND_RANGES, PROVENANCE)
    for graph in bundle.graphs:
        proto = onnx.load(bundle.path / graph.filename)
        onnx.checker.check_model(proto, full_check=True)
        assert (proto.ir_version, proto.opset_import[0].version) == (8, 17)
        assert (bundle.path / graph.filename).stat().st_size < 11e6
    weights, loaded_model = read_weights(str(bundle.path)), Model()
    weights.load_into(loaded_model)
    assert weights.samples == 7
    for module_name in ("rssm", "actor.experts", "actor.gate", "vae.encoder", "heads.depth"):
        expected = copy_for_deployment(model).get_submodule(module_name).state_dict()
        torch.testing.assert_close(loaded_model.get_submodule(module_name).state_dict(), expected, atol=0, rtol=0)


def test_failed_verification_keeps_previous_bundle(tmp_path):
    bundle = export_bundle(tmp_path / "bundle", Model(), COMMAND_RANGES, PROVENANCE)
    with pytest.raises(CapError, match="differs from its reference outputs"):
        export_bundle(bundle.path, MistracedModel(), COMMAND_RANGES, PROVENANCE)
    assert bundle.load(bundle.path).identity == bundle.identity
    assert list(tmp_path.iterdir()) == [bundle.path]
