"""Tests the Isaac Gym backend on the test double in tests/isaac_double."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import torch
import warp as wp

from cap_core.bundle.storage import Bundle
from cap_core.errors import CapError
from cap_sim.depth_noise.profiles import DEPTH_CONDITIONS
from cap_sim.terrains.courses import Box, Course, make_course
from cap_training.envs.assignment import TERRAIN_NAMES, make_evaluation_assignment, make_training_assignment
from cap_training.envs.config import CurriculumConfig, TaskConfig
from cap_training.envs.env import Env
from cap_training.envs.specs import CONTROL
from cap_training.physics.backends import load_backend
from cap_training.physics.isaac_gym.asset import build_robot_urdf
from cap_training.physics.isaac_gym.ground import make_ground_mesh
from cap_training.physics.robot import make_robot_model
from cap_training.physics.terrain import make_terrain_data

ROOT = Path(__file__).parents[3]
DOUBLE = ROOT / "tests/isaac_double"
SMALL_RUN = (
    "--sim isaacgym --preset debug --worlds 4 --task.curriculum.variants 1 --ppo.steps 10 --ppo.epochs 1 "
    "--world-model.batch 2 --world-model.ticks 2 --world-model.updates 1"
)
ISAAC_GYM_MODULES = re.compile(r"(isaacgym|cap_training\.physics\.isaac_gym\.(scene|backend))\b")


def run_on_double(*arguments, **variables):
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(DOUBLE), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, *map(str, arguments)]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **variables}
    process = subprocess.run(command, env=environment, cwd=ROOT, text=True, capture_output=True, timeout=600)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture
def fresh_imports():
    yield
    for name in filter(ISAAC_GYM_MODULES.match, list(sys.modules)):
        del sys.modules[name]


@pytest.fixture
def gymapi(fresh_imports, monkeypatch):
    """Import the double into this process, as if torch had not been imported yet."""
    monkeypatch.syspath_prepend(DOUBLE)
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "torch")
        return importlib.import_module("isaacgym.gymapi")


def make_env():
    return Env(
        TaskConfig(),
        make_evaluation_assignment(DEPTH_CONDITIONS["clean"], ["stair", "gap"], 2, 0),
        load_backend("isaacgym"),
    )


def test_conformance_suite_passes():
    output = run_on_double("-m", "pytest", "-q", "tests/training/physics/test_conformance.py", CAP_SIM="isaacgym")
    assert re.search(r"^\d+ passed", output, re.MULTILINE)


def run_training(run_directory, options):
    return json.loads(run_on_double("training/train.py", "--out", run_directory, "--json", *options.split()))


def test_training_run_writes_scores_and_bundle(tmp_path):
    run = run_training(tmp_path, f"{SMALL_RUN} --samples 80")
    assert (run["samples"], run["blow_ups"], run["skipped_updates"]) == (80, 0, 0)
    assert [scores["all"]["trials"] - scores["all"]["blow_ups"] for scores in run["scores"].values()] == [4, 4, 4]
    assert Bundle.load(tmp_path / "bundle").manifest.provenance.configuration["sim"] == "isaacgym"


def test_resumes_from_saved_state(gymapi):
    def step_and_close(env):
        for _ in range(3):
            env.step()
        env.close()
        return env.proprio

    env = make_env()
    for _ in range(8):
        env.step()
    saved = {name: tensor.clone() for name, tensor in env.get_state().items()}
    expected = step_and_close(env)
    env = make_env()
    for name, tensor in env.get_state().items():
        tensor.copy_(saved[name])
    torch.testing.assert_close(step_and_close(env), expected, atol=1e-3, rtol=0)


def test_synchronizes_between_warp_and_gym_calls(gymapi, monkeypatch):
    env, events = make_env(), []

    def record_calls(owner, name, event):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: events.append(event) or function(*args))

    record_calls(wp, "launch", "w")
    record_calls(wp, "synchronize_device", "|")
    for name in vars(gymapi.Gym):
        if "tensor" in name:
            record_calls(gymapi.Gym, name, "g")
    env.step()
    env.close()
    assert events.count("g") == 2 + 4 * 3 + 3
    assert not re.search("wg|gw", "".join(events))


def test_rejects_second_open_simulation(gymapi):
    first = make_env()
    with pytest.raises(CapError, match="one simulation in a process"):
        make_env()
    first.close()
    second = make_env()
    first.close()
    second.step()
    assert second.proprio.isfinite().all()
    assert np.isfinite(first.robot_state.link_pose.numpy()).all()


@pytest.mark.parametrize(
    ("call", "result", "message"),
    [
        ("create_sim", None, "create a simulation"),
        ("load_asset", None, "load the robot"),
        ("prepare_sim", False, "2 environments"),
    ],
)
def test_gym_failure_raises_and_releases_simulation(gymapi, monkeypatch, call, result, message):
    with monkeypatch.context() as patch:
        patch.setattr(gymapi.Gym, call, lambda *_: result)
        with pytest.raises(CapError, match=f"Isaac Gym could not .*{message}"):
            make_env()
    assert make_env().proprio.isfinite().all()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "No module named 'isaacgym'"),
        ({"docs": ""}, "No module named 'isaacgym.gymapi'"),
        ({"gymapi.py": "raise RuntimeError('No gym module for this Python')"}, "No gym module for this Python"),
    ],
    ids=["missing", "only_unpacked", "wrong_python"],
)
def test_import_failure_is_explained(fresh_imports, monkeypatch, tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / "isaacgym").mkdir()
        (tmp_path / "isaacgym" / name).write_text(text)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(CapError, match=rf"{cause}\nIt needs Python 3\.8 .* https://developer.nvidia.com/isaac-gym"):
        load_backend("isaacgym")


def test_torch_import_order_is_explained(fresh_imports, monkeypatch):
    monkeypatch.syspath_prepend(DOUBLE)
    with pytest.raises(CapError, match=r"PyTorch was imported before.*\n.*must be imported before torch"):
        load_backend("isaacgym")


def test_urdf_values_and_torso_shift():
    model = mujoco.MjModel.from_xml_string(make_robot_model(CONTROL, True).xml)
    nominal, shifted = (
        ElementTree.fromstring(build_robot_urdf(model, "torso_link", np.array([x, 0, 0]))) for x in (0, 0.03)
    )

    def read_numbers(path, key, root=nominal):
        return np.array(root.find(path).get(key).split(), float)

    knee, foot = "joint[@name='left_knee_joint']", "link[@name='left_ankle_roll_link']/collision"
    assert read_numbers(f"{knee}/origin", "xyz") == pytest.approx([-0.078273, 0.0021489, -0.17734])
    assert read_numbers(f"{knee}/origin", "rpy") == pytest.approx([0, 0.1749, 0], abs=1e-4)
    assert read_numbers(f"{foot}/geometry/cylinder", "length") == pytest.approx([0.159])
    assert read_numbers(f"{foot}/origin", "rpy")[1] == pytest.approx(np.pi / 2)
    for link, shift_m in (("torso_link", 0.03), ("pelvis", 0)):
        com = f"link[@name='{link}']/inertial/origin"
        assert read_numbers(com, "xyz", shifted) - read_numbers(com, "xyz") == pytest.approx([shift_m, 0, 0], abs=1e-8)


def test_mesh_is_relative_to_course_origin():
    floor = make_course("gap", 1.0, np.random.default_rng(0)).boxes[0]
    quarter_turn = Box((5, 1, 0), (3, 1, 0.5), (0.70710678, 0, 0, 0.70710678))
    ground = make_ground_mesh(make_terrain_data([Course("gap", 0, (floor, quarter_turn))], 1))
    box_m, floor_m = (ground.vertices_m - ground.origin_m[0, 0]).reshape(2, 8, 3)
    np.testing.assert_allclose([box_m.min(0), box_m.max(0)], [(4, -2, -0.5), (6, 4, 0.5)], atol=1e-5)
    np.testing.assert_allclose([floor_m.min(0), floor_m.max(0)], [(-4, -4, -1.5), (11.5, 4, -1)], atol=1e-5)


@pytest.mark.parametrize("variant_count", [128, 1])
def test_full_run_courses_are_separated_and_near_origin(variant_count):
    terrain = make_terrain_data(
        make_training_assignment(CurriculumConfig(variant_count=variant_count), 16384, 0).courses, 16384
    )
    origin_m, vertices_m, triangles = make_ground_mesh(terrain)
    copy_count = max(16384 // (len(TERRAIN_NAMES) * 10 * variant_count), 1)
    assert len(np.unique(origin_m.reshape(-1, 3), axis=0)) == copy_count * len(terrain.box_count)
    assert np.abs(vertices_m).max() < 256
    assert len(triangles) < 2.5e6

    counts = terrain.box_count.numpy()
    course = np.append(np.repeat(np.arange(len(counts)), counts), np.flatnonzero(counts))
    floor_origin_m = origin_m + np.outer(terrain.floor_height_m.numpy(), (0, 0, 1))
    local_m = vertices_m.reshape(copy_count, -1, 8, 3) - floor_origin_m[:, course, None]
    pitch_m = [np.diff(np.unique(floor_origin_m[:, counts > 0, axis])).min() for axis in range(3)]
    assert (pitch_m - np.ptp(local_m.reshape(-1, 3), axis=0) > 1.999).all()
    assert not floor_origin_m[:, counts == 0, 2].any()
    assert vertices_m[:, 2].min() >= 10


def test_open_ground_needs_no_mesh(gymapi):
    env = Env(
        TaskConfig(), make_evaluation_assignment(DEPTH_CONDITIONS["clean"], ["flat"], 1, 0), load_backend("isaacgym")
    )
    for _ in range(10):
        env.step()
    assert env.robot_state.contact_force_n.numpy()[0, :, 2].sum() > 100
