"""Every name that users' programs and files depend on. `tests/live` checks those that need a running graph."""

import json
import re

import numpy as np
import onnx
import pytest
import safetensors
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_typestore
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cap_bag.recorder.config import RecorderNodeConfig
from cap_bag.replay.config import PlayerConfig
from cap_bringup.graph import GraphOptions
from cap_bringup.replay_graph import PlayOptions
from cap_control.controller.config import ControllerConfig
from cap_core.messages import ControllerState, DepthStatus, FrameUse, SafetyCondition
from cap_core.unitree import dds
from cap_core.utils.settings import walk_settings
from cap_perception.camera.config import CameraConfig
from cap_perception.world_model.config import WorldModelConfig
from cap_ros import topics
from cap_sim.config import SimRobotConfig
from cap_training.checkpoints.checkpoint import save_checkpoint
from cap_training.presets import PRESETS
from public_snapshot import assert_matches_snapshot, list_key_paths, run_command, run_json_command
from training_rig import make_tiny_config, make_trainer

SUBCOMMANDS = ("up", "doctor", "stop", "sim", "drive", "replay", "corrupt", "play", "bundle", "bench")
SMALL_RUN = (
    *("--worlds", 8, "--samples", 400, "--task.curriculum.variants", 1, "--monitor.log-iterations", 1),
    *("--world-model.updates", 1, "--world-model.batch", 2, "--world-model.ticks", 3, "--world-model.replay-ticks", 8),
)


def read_checkpoint_names(path):
    """Return the tensor names, and the header without the keys that `config.json` and the terrains decide."""
    with safetensors.safe_open(path, "np") as file:
        return file.keys(), {**json.loads(file.metadata()["cap"]), "config": None, "levels": None}


def list_tensorboard_tags(run_directory):
    """Tags that end in a terrain are only written for the terrains in use, so only their group is listed."""
    tags = EventAccumulator(str(run_directory / "tensorboard")).Reload().Tags()
    return {re.sub(r"^(level|noise_level|success)/.*", r"\1/TERRAIN", tag) for tag in tags["scalars"] + tags["images"]}


@pytest.mark.parametrize(
    "command", [*(f"cap {name}" for name in SUBCOMMANDS), "cap-train", "cap-evaluate", "cap-compare"]
)
def test_flags_and_their_choices(command):
    usages = re.findall(r"│ ((?:--|\{|-h).*?)(?=  | │)", run_command(*command.split(), "--help"), re.MULTILINE)
    names = set()
    for usage in usages:
        flags = re.findall(r"--[\w.-]+", usage)
        choices = [choice for group in re.findall(r"\{(.*?)\}", usage) for choice in group.split(",")]
        names.update(flags, (f"{' '.join(flags[:1])} {choice}" for choice in choices))
    assert_matches_snapshot(f"flags: {command}", names)


@pytest.mark.parametrize(
    ("section", "config"),
    [
        ("launch arguments: g1_cap.launch.py", GraphOptions()),
        ("launch arguments: replay.launch.py", PlayOptions(bag="bag")),
        ("parameters: camera", CameraConfig()),
        ("parameters: world_model", WorldModelConfig()),
        ("parameters: controller", ControllerConfig()),
        ("parameters: recorder", RecorderNodeConfig()),
        ("parameters: sim_robot", SimRobotConfig()),
        ("parameters: player", PlayerConfig(bag="bag")),
    ],
)
def test_launch_arguments_and_parameters(section, config):
    assert_matches_snapshot(section, [flag[2:].replace("-", "_") for flag, _, _ in walk_settings(config)])


def test_topics_services_presets_and_published_numbers():
    values = [value for module in (topics, dds) for name, value in vars(module).items() if name.isupper()]
    assert_matches_snapshot("topics", [text for text in values if isinstance(text, str) and re.match("/|rt/", text)])
    assert_matches_snapshot("presets", PRESETS)
    for section, members in {
        "state": ControllerState,
        "frame use": FrameUse,
        "verdict": DepthStatus,
        "guard": SafetyCondition,
    }.items():
        assert_matches_snapshot(f"numbers: {section}", [f"{item.value} {item.name.lower()}" for item in members])


def test_simulation_recording_and_replay_keys(tmp_path):
    bag, dump = tmp_path / "bag", tmp_path / "dump.npz"
    replay_options = ("--no-video", "--report", tmp_path / "report", "--dump", dump, "--corrupt", "degraded:8")
    commands = {
        "sim": ("--terrain", "flat", "--record", bag),
        "replay": (bag, *replay_options),
        "corrupt": (bag, tmp_path / "corrupted"),
        "drive": ("--only", "backwards", "turn", "pause_gap", "gait_flat", "--trials", 1, "--jobs", 1),
    }
    for name, arguments in commands.items():
        assert_matches_snapshot(f"json: cap {name}", list_key_paths(run_json_command("cap", name, *arguments)))
    assert_matches_snapshot("json: error", run_json_command("cap", "sim", "--trials", 0))
    assert_matches_snapshot("arrays: cap replay --dump", np.load(dump))

    with next((tmp_path / "corrupted").glob("*.mcap")).open("rb") as file:
        reader, typestore = make_reader(file), get_typestore(Stores.ROS2_JAZZY)
        (label,) = (record.metadata["label"] for record in reader.iter_metadata() if record.name == "cap")
        assert_matches_snapshot("recording: label", json.loads(label))
        assert_matches_snapshot("recording: topics", [item.topic for item in reader.get_summary().channels.values()])
        diagnostics = [
            f"{status.name}: {value.key}"
            for schema, _, message in reader.iter_messages("/diagnostics")
            for status in typestore.deserialize_cdr(message.data, schema.name).status
            for value in status.values
        ]
    assert_matches_snapshot("recording: diagnostics", diagnostics)


def test_manifest_keys_and_graph_names(bundle):
    for section, document in {
        "manifest": json.loads((bundle.path / "manifest.json").read_text()),
        "json: cap bundle": run_json_command("cap", "bundle"),
    }.items():
        document["provenance"].update(configuration=None, scores=None)
        assert_matches_snapshot(section, list_key_paths(document))


def test_training_and_evaluation_keys(tmp_path):
    run_directory, scoring = tmp_path / "run", ("--trials", 4, "--seeds", 0)
    result = run_json_command("cap-train", "--preset", "debug", "--out", run_directory, *SMALL_RUN)
    assert_matches_snapshot("json: cap-train", list_key_paths(result))
    assert_matches_snapshot("run: files", [path.name for path in run_directory.iterdir()])
    assert_matches_snapshot("run: tensorboard", list_tensorboard_tags(run_directory))
    for name in ("config.json", "evaluations.jsonl"):
        assert_matches_snapshot(f"run: {name}", list_key_paths(json.loads((run_directory / name).read_text())))
    _, header = read_checkpoint_names(run_directory / "checkpoint.safetensors")
    assert_matches_snapshot("checkpoint: header", list_key_paths(header))
    manifest = json.loads((run_directory / "bundle" / "manifest.json").read_text())
    manifest["provenance"].update(configuration=None, scores=None)
    assert_matches_snapshot("manifest", list_key_paths(manifest))
    for path in (run_directory / "bundle").glob("*.onnx"):
        graph = onnx.load(path).graph
        assert_matches_snapshot(
            f"bundle: {path.name}", [x.name for x in (*graph.input, *graph.output, *graph.initializer)]
        )

    result = run_json_command("cap-evaluate", run_directory, *scoring, "--cells", "full_failure")
    assert_matches_snapshot("json: cap-evaluate", list_key_paths(result))
    result = run_json_command("cap-compare", "recovery", "default", *scoring, "--out", tmp_path / "comparison")
    assert_matches_snapshot("json: cap-compare", list_key_paths(result))


def test_adaptation_tags(tmp_path):
    options = ("--init", "default", "--out", tmp_path, "--monitor.evaluation-trials", 0)
    run_json_command("cap-train", "--preset", "adapt", *options, *SMALL_RUN)
    tags = list_tensorboard_tags(tmp_path)
    assert_matches_snapshot("run: tensorboard, adapt", [tag for tag in tags if tag.startswith("adapt/")])


@pytest.mark.parametrize("preset", ["default", "adapt", "blind", "hiking", "pie", "no-vae"])
def test_checkpoint_tensor_names(preset, tmp_path):
    save_checkpoint(tmp_path, make_trainer(make_tiny_config(preset)), preset)
    names, _ = read_checkpoint_names(tmp_path / "checkpoint.safetensors")
    # Adam has three tensors for item parameter. One of them stands for all, except in the first preset.
    names = [name for name in names if preset == "default" or not name.endswith((".exp_avg", ".exp_avg_sq"))]
    assert_matches_snapshot(f"checkpoint: {preset}", names)


def test_documented_import_paths():
    from cap_core.bundle import write_bundle
    from cap_training.physics.backends import load_backend

    assert callable(write_bundle)
    assert callable(load_backend("mujoco"))
