"""The optional training aids: supervised features, the teacher stage, the mirror loss, and the course options."""

import math

import numpy as np
import pytest
import torch

from cap_sim.terrains import TERRAINS
from cap_training.algorithms.features import PROFILE_FEATURES, Reflection, compute_feature_targets
from cap_training.algorithms.schedule import TrainingProgress
from cap_training.checkpoints import file_names
from cap_training.checkpoints.archive import read_archive
from cap_training.checkpoints.checkpoint import restore_checkpoint, save_checkpoint
from cap_training.envs.assignment import make_training_assignment
from cap_training.envs.config import CurriculumConfig
from cap_training.networks.scaling import ProprioScaler, scale_depth
from training_rig import (
    NOMINAL_TASK,
    RECIPE_OPTIONS,
    assert_tensors_equal,
    clone_tensors,
    make_env,
    make_seeded_course,
    make_tiny_config,
    make_trainer,
    place_robots,
    replace_nested,
    run_iterations,
    write_arrays,
)

REFLECTION = Reflection(torch.device("cpu"))


def observe_asymmetric_pose(sign):
    """Return the scaled proprioception and the feature targets of a state, or of its mirror image if `sign` is −1."""
    env = make_env([make_seeded_course("stair")])
    legs_rad = np.array([[-0.7, 0.1, 0.2, 0.9, -0.2, 0.1], [0.1, -0.2, 0.05, 0.3, 0.2, -0.15]])
    legs_rad = (legs_rad[::sign] * (1, sign, sign, 1, 1, sign)).ravel()
    robot_state = {
        "joint_position_rad": (*legs_rad, 0, 0),
        "joint_velocity_rad_s": (*(3 * legs_rad), 0, 0),
        "linear_velocity_m_s": (0.7, 0.2 * sign, -0.1),
        "angular_velocity_rad_s": (0.3 * sign, 0.2, -0.4 * sign),
    }
    place_robots(env, (1.9, 0.6 * sign, 0.8), (0.1 * sign, 0.05, 0.45 * sign), **robot_state)
    write_arrays(env.state, last_action=legs_rad, command_m_s=(0.8, 0.1 * sign))
    env.compute_observations()
    env.render_depth()
    targets = compute_feature_targets(env.height_profile, env.privileged_obs, torch.zeros(1, 48, 64), torch.ones(1))
    return ProprioScaler()(env.proprio), targets


def test_reflection_matches_mirrored_robot():
    (proprio, features), (mirrored_proprio, mirrored_features) = map(observe_asymmetric_pose, (1, -1))
    torch.testing.assert_close(REFLECTION.reflect_proprio(proprio), mirrored_proprio, atol=1e-5, rtol=0)
    torch.testing.assert_close(REFLECTION.reflect_features(features), mirrored_features, atol=1e-5, rtol=0)
    torch.testing.assert_close(REFLECTION.reflect_action(proprio[:, -12:]), mirrored_proprio[:, -12:])
    assert (features[0, :10].abs() > 0.01).sum() >= 5


def test_height_profile_is_mean_height_along_each_foot():
    course, yaw_rad = make_seeded_course("stair"), 0.4
    env = make_env([course])
    place_robots(env, (1.9, 0.1, 0.8), (0, 0, yaw_rad))
    env.render_depth()
    forward_m = -0.3375 + 0.025 * np.arange(68)
    points = (forward_m + 1j * np.array([[-0.12], [0.12]])) * np.exp(1j * yaw_rad) + complex(1.9, 0.1)
    heights_m = np.vectorize(course.get_height_m)(points.real, points.imag)
    expected = np.clip(heights_m - 0.06, -0.6, 0.8).reshape(2, 17, 4).mean(2) / 0.4
    np.testing.assert_allclose(env.height_profile[0], expected, atol=1e-4)
    assert np.ptp(expected) > 1


def test_supervised_features_are_trained_by_world_model_only():
    config = make_tiny_config(world_model__feature_weight=6.0, world_model__updates=20, world_model__batch_size=4)
    trainer = make_trainer(config)
    projection = trainer.model.actor.projection
    trainer.collect_rollout()
    before = clone_tensors(projection.state_dict())
    trainer.ppo.update()
    assert_tensors_equal(projection.state_dict(), before)

    def compute_profile_error():
        predicted_profile = projection(trainer.collector.deter)[:, PROFILE_FEATURES]
        return (predicted_profile - trainer.env.height_profile.mean(1)).square().mean()

    initial_error = compute_profile_error()
    trainer.world_model_learner.optimizer.learning_rate.fill_(1e-3)
    trainer.world_model_learner.update()
    assert compute_profile_error() < initial_error / 2


def test_only_teacher_envs_read_ground_truth_features():
    options = {"world_model__feature_weight": 6.0, "schedule__teacher_samples": 300.0, "faults__feature_dropout": 0.0}
    trainer = make_trainer(make_tiny_config(**options))
    trainer.progress = TrainingProgress(samples=200)
    trainer.model.actor.projection[-1].bias.data.fill_(9)
    trainer.collect_rollout()
    env, features = trainer.env, trainer.storage.latents.feature_offset[-1]
    targets = compute_feature_targets(env.height_profile, env.privileged_obs, scale_depth(env.depth_m), torch.zeros(4))
    assert (features - targets)[:2].std().item() == pytest.approx(0.07, abs=0.02)
    torch.testing.assert_close(features[2:], trainer.model.actor.projection(trainer.collector.deter)[2:])


def test_mirror_loss_reduces_asymmetry():
    def measure_asymmetry(symmetry_weight):
        options = {"ppo__symmetry_weight": symmetry_weight, "ppo__epochs": 8, "ppo__target_kl": 1.0}
        config = make_tiny_config(world_model__feature_weight=6.0, schedule__warmup_iterations=0, **options)
        trainer = make_trainer(config)
        model, storage = trainer.model, trainer.storage
        trainer.collect_rollout()
        trainer.ppo.update()
        history, features = storage.policy_steps.history[-1], storage.latents.feature_offset[-1]
        action, _ = model.actor(model.encode_history(history, 1), features)
        mirrored_proprio_features = model.encode_history(REFLECTION.reflect_proprio(history), 1)
        mirrored_action, _ = model.actor(mirrored_proprio_features, REFLECTION.reflect_features(features))
        return (mirrored_action - REFLECTION.reflect_action(action)).square().mean()

    assert measure_asymmetry(100.0) < measure_asymmetry(0.0) / 4


def test_run_with_all_options_resumes_bit_for_bit(tmp_path):
    config = make_tiny_config(**RECIPE_OPTIONS)
    trainer = run_iterations(make_trainer(config))
    save_checkpoint(tmp_path, trainer, "debug")
    expected, resumed = run_iterations(trainer).get_shared_state(), make_trainer(config)
    restore_checkpoint(resumed, read_archive(tmp_path / file_names.CHECKPOINT))
    assert_tensors_equal(run_iterations(resumed).get_shared_state(), expected)
    assert "optimizer.ppo.actor.experts.weights.0.momentum" in expected


def test_course_options_follow_their_probabilities_and_limits():
    config = CurriculumConfig(
        variant_count=8,
        angled_probability=1.0,
        max_angle_deg=50.0,
        clutter_probability=0.0,
        corridor_probability=0.3,
        dead_end_probability=0.6,
    )
    courses = make_training_assignment(config, 2, 0).courses
    assert {len(course.boxes) for course in courses if course.terrain == "flat"} == {1}
    courses = [course for course in courses if not TERRAINS[course.terrain].is_open_ground]
    has_corridor = [any(box.half_size_m[1:] == (0.1, 4.0) for box in course.boxes) for course in courses]
    has_dead_end = [course.boxes[-1].half_size_m[0] == 0.2 for course in courses]
    assert (np.mean(has_corridor), np.mean(has_dead_end)) == pytest.approx((0.3, 0.6), abs=0.06)
    gap_courses = [course for course in courses if course.terrain == "gap"]
    angles_rad = np.array([2 * math.asin(abs(course.boxes[1].quat_wxyz[3])) for course in gap_courses])
    assert 45 < math.degrees(angles_rad.max()) <= 50
    path_lengths = np.array([course.difficulty for course in gap_courses]) / np.cos(angles_rad)
    assert path_lengths.max() <= config.max_difficulty / math.cos(math.radians(26))


def test_stop_period_sets_stop_command_rate():
    def count_stops(period_s):
        task = replace_nested(NOMINAL_TASK, commands__course_stops=True, commands__course_stop_period_s=period_s)
        env = make_env([make_seeded_course("stair")] * 400, task)
        stop_count = 0
        for step in range(25):
            write_arrays(env.state, episode_step=1 + step, command_m_s=(0.8, 0))
            env.resample_commands()
            stop_count += (env.state.command_m_s.numpy()[:, 0] == 0).sum()
        return stop_count

    assert (count_stops(1.0), count_stops(4.0)) == pytest.approx((200, 50), rel=0.3)
