import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cap_sim
from cap_sim.terrains import PAPER_TERRAINS, TERRAINS
from cap_sim.terrains.courses import make_course
from cap_sim.terrains.registry import TerrainSegment, register_terrain

CHECKPOINT_ORDER = ["stair", "platform", "gap", "hurdle", "mixed", "flat", "ascent", "descent", "slope", "rough"]
NEW_TERRAIN_SOURCE = '''

@register_terrain("test_trench", needs_vision=True, has_pit=True)
def sample_test_trench(difficulty: float, rng: np.random.Generator) -> list[TerrainSegment]:
    """Shallow trenches."""
    return [TerrainSegment(rng.uniform(0.8, 1.2), -0.05 - 0.1 * difficulty), TerrainSegment(rng.uniform(1.2, 1.8), 0)]
'''
PROBE_SCRIPT = """
import json
from cap_bringup.graph import GraphOptions
from cap_core.utils.settings import parse_settings
from cap_sim.scene.episode import sample_episode
from cap_training.envs.assignment import TERRAIN_NAMES, make_training_assignment
from cap_training.envs.config import CurriculumConfig, TerrainWeights

options = parse_settings(GraphOptions, {"sim": "true", "terrain": "test_trench", "depth": "noisy"}, "launch argument")
curriculum = CurriculumConfig(terrains=TerrainWeights.from_dict({"test_trench": 1.0}), variant_count=1)
print(json.dumps({
    "failure_ratio": sample_episode(options).severity.failure_ratio,
    "default_weight": TerrainWeights().to_dict()["test_trench"],
    "assigned": [TERRAIN_NAMES[index] for index in make_training_assignment(curriculum, 2, 0).terrain_index],
}))
"""


@pytest.fixture(scope="module")
def run_with_new_terrain(tmp_path_factory):
    """Return a function that runs a program on a copy of `cap_sim` with one function appended to `obstacles.py`."""
    directory = tmp_path_factory.mktemp("new_terrain")
    shutil.copytree(Path(cap_sim.__file__).parent, directory / "cap_sim", ignore=shutil.ignore_patterns("__pycache__"))
    with (directory / "cap_sim" / "terrains" / "obstacles.py").open("a") as file:
        file.write(NEW_TERRAIN_SOURCE)
    python_path = os.pathsep.join(filter(None, (str(directory), os.environ.get("PYTHONPATH"))))
    environment = {**os.environ, "PYTHONPATH": python_path, "COLUMNS": "400"}

    def run_program(program, *arguments):
        command = [Path(sys.executable).with_name(program), *arguments]
        return subprocess.check_output(command, env=environment, text=True)

    return run_program


def test_new_terrain_runs_in_cap_sim(run_with_new_terrain):
    result = json.loads(run_with_new_terrain("cap", "sim", "--terrain", "test_trench", "--json"))
    assert (result["terrain"], result["trials"]) == ("test_trench", 1)


def test_new_terrain_gets_training_flag(run_with_new_terrain):
    help_text = run_with_new_terrain("cap-train", "--help")
    assert "--task.curriculum.terrains.test-trench" in help_text
    assert "Shallow trenches." in help_text


def test_new_terrain_reaches_launch_arguments_depth_noise_and_curriculum(run_with_new_terrain):
    result = json.loads(run_with_new_terrain("python", "-c", PROBE_SCRIPT))
    assert result == {"failure_ratio": 0.05, "default_weight": 0, "assigned": ["test_trench"] * 2}


def test_order_matches_stored_checkpoints():
    assert list(TERRAINS)[: len(CHECKPOINT_ORDER)] == CHECKPOINT_ORDER
    assert PAPER_TERRAINS == ("stair", "platform", "gap", "hurdle")


@pytest.mark.parametrize("difficulty", [0, 1])
@pytest.mark.parametrize("name", TERRAINS)
def test_terrain_has_description_and_ground_at_start(name, difficulty):
    spec, course = TERRAINS[name], make_course(name, difficulty, np.random.default_rng(0))
    assert spec.description, f"Add a docstring to the function of the terrain '{name}'."
    assert course.get_height_m(0.5, 0.1) == pytest.approx(spec.compute_start_height_m(difficulty))


@pytest.mark.parametrize("name", TERRAINS)
def test_segments_are_not_below_floor(name):
    spec = TERRAINS[name]
    for _, height_m, rise_m in spec.sample_obstacle(1.0, np.random.default_rng(0)):
        is_above_floor = height_m is not None and min(height_m, height_m + rise_m) >= -1e-9
        assert is_above_floor or spec.has_pit, f"The terrain '{name}' has gaps or negative heights. Set has_pit=True."


@pytest.mark.parametrize(("name", "message"), [("gap", "already registered"), ("Big-Gap", "is invalid")])
def test_rejects_duplicate_or_invalid_name(name, message):
    with pytest.raises(ValueError, match=message):
        register_terrain(name)(TERRAINS["stair"].sample_obstacle)


@pytest.mark.parametrize("segments", [[], [TerrainSegment(0.0, 0.1)]])
def test_rejects_obstacle_without_length(monkeypatch, segments):
    spec = dataclasses.replace(TERRAINS["stair"], name="empty", sample_obstacle=lambda difficulty, rng: segments)
    monkeypatch.setitem(TERRAINS, "empty", spec)
    with pytest.raises(ValueError, match="length_m > 0"):
        make_course("empty", 0.5, np.random.default_rng(0))


def test_config_imports_neither_mujoco_nor_warp():
    script = "import sys, cap_sim.config; print(*sys.modules)"
    assert not {"mujoco", "warp"} & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
