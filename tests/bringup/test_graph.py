import os
import shutil
from pathlib import Path

import pytest
import yaml

from cap_bag.recorder.config import RecorderConfig, RecorderNodeConfig
from cap_bringup.graph import GraphOptions, create_stack_graph
from cap_bringup.options import RosOptions
from cap_bringup.preflight import computer
from cap_bringup.replay_graph import PlayOptions, create_replay_graph
from cap_control.controller.config import ControllerConfig
from cap_core.errors import CapError
from cap_core.utils.process import get_localhost_environment
from cap_core.utils.public_keys import to_document
from cap_core.utils.settings import parse_settings
from cap_perception.camera.config import CameraConfig
from cap_perception.world_model.config import WorldModelConfig
from cap_ros.transport import build_dds_environment

DEFAULT_PARAMETER_FILE = Path(__file__).parents[2] / "ros2_ws/src/cap_bringup/config/cap.yaml"


def get_node_parameters(**options):
    """Return the `-p key:=value` arguments of each node, by node name."""
    parameters = {}
    for process in create_stack_graph(GraphOptions(**options)).processes:
        assignments = [argument.split(":=", 1) for argument in process.command if ":=" in argument]
        parameters[process.name] = {key: yaml.safe_load(value) for key, value in assignments}
    return parameters


@pytest.fixture(autouse=True)
def disable_inference_budget(monkeypatch):
    """The preflight times the networks, and other tests may run in parallel with these."""
    monkeypatch.setattr(computer, "INFERENCE_BUDGET_MS", 1e6)


@pytest.fixture(autouse=True)
def unset_ros_domain(monkeypatch):
    monkeypatch.delenv("ROS_DOMAIN_ID", raising=False)


@pytest.fixture
def write_parameter_file(tmp_path):
    def write_file(text, encoding="utf-8"):
        (tmp_path / "params.yaml").write_bytes(text.encode(encoding))
        return str(tmp_path / "params.yaml")

    return write_file


def test_default_parameter_file_lists_every_default():
    configs = {
        "camera": CameraConfig(),
        "world_model": WorldModelConfig(),
        "controller": ControllerConfig(),
        "recorder": RecorderConfig(),
    }
    expected = {name: {"ros__parameters": to_document(config)} for name, config in configs.items()}
    assert yaml.safe_load(DEFAULT_PARAMETER_FILE.read_text()) == expected
    assert get_node_parameters(parameter_file=str(DEFAULT_PARAMETER_FILE)) == {name: {} for name in configs}


def test_omitted_flag_keeps_dry_run_from_file(write_parameter_file):
    path = write_parameter_file("controller: {ros__parameters: {dry_run: true}}")
    assert get_node_parameters(parameter_file=path)["controller"] == {"dry_run": True}
    assert get_node_parameters(dry_run=True)["controller"] == {"dry_run": True}


def test_slow_inference_aborts_launch(monkeypatch):
    monkeypatch.setattr(computer, "INFERENCE_BUDGET_MS", 0)
    with pytest.raises(CapError, match=r"Inference is too slow: policy .* on cpu.*nvpmodel"):
        create_stack_graph(GraphOptions())


def test_camera_node_is_optional():
    assert list(get_node_parameters(use_realsense=False)) == ["world_model", "controller", "recorder"]


def test_recorder_uses_world_model_topics(write_parameter_file, tmp_path):
    path = write_parameter_file("world_model: {ros__parameters: {depth_topic: /zed/depth}}")
    parameters = get_node_parameters(parameter_file=path, record_directory=str(tmp_path / "run"), snapshot_duration_s=0)
    assert parameters["recorder"] == {"record": str(tmp_path / "run"), "trip_s": 0, "depth_topic": "/zed/depth"}


def test_recorder_is_omitted_without_snapshots_or_recording():
    assert "recorder" not in get_node_parameters(snapshot_duration_s=0)


def test_rejects_nonempty_or_unwritable_record_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CapError, match="never overwritten"):
        get_node_parameters(record_directory=str(tmp_path))
    with pytest.raises(CapError, match="Cannot write"):
        get_node_parameters(record_directory=str(tmp_path / "file" / "run"))


@pytest.mark.parametrize("section", ["recorder", "/**"])
def test_arguments_files_and_node_parameters_use_public_keys(write_parameter_file, section):
    path = write_parameter_file(f"{section}: {{ros__parameters: {{trips: /from/file, trip_s: 5}}}}")
    options = parse_settings(GraphOptions, {"params": path, "trip_s": "7"}, "launch argument")
    assert get_node_parameters(**vars(options))["recorder"] == {"trips": "/from/file", "trip_s": 7}


def test_simulation_overrides_interface_and_domains_from_file(write_parameter_file):
    path = write_parameter_file("controller: {ros__parameters: {interface: eth0, dds_domain: 0}}")
    parameters = get_node_parameters(sim=True, parameter_file=path)
    assert list(parameters) == ["world_model", "controller", "recorder", "sim_robot"]
    assert parameters["controller"] == {"interface": "lo", "dds_domain": 1}
    assert create_stack_graph(GraphOptions(sim=True)).environment["ROS_DOMAIN_ID"] == "77"


@pytest.mark.parametrize(
    ("variable", "expected"), [(None, "76"), ("", "76"), ("12", "12"), ("010", "8"), ("215", "215")]
)
def test_launch_commands_and_standalone_node_agree_on_ros_domain(monkeypatch, variable, expected):
    if variable is not None:
        monkeypatch.setenv("ROS_DOMAIN_ID", variable)
    environments = [
        create_stack_graph(GraphOptions()).environment,
        RosOptions().get_ros_environment(),  # `cap stop` and `cap doctor`.
        build_dds_environment(os.environ, "rmw_fastrtps_cpp", shared_memory=False),
        build_dds_environment({**os.environ, "CAP_DISCOVERY": "network"}, "rmw_cyclonedds_cpp", shared_memory=True),
    ]
    assert [environment["ROS_DOMAIN_ID"] for environment in environments] == [expected] * 4


def test_ros_domain_option_and_simulation_override_variable(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "0")
    assert create_stack_graph(GraphOptions(ros_domain=5)).environment["ROS_DOMAIN_ID"] == "5"
    assert create_stack_graph(GraphOptions(sim=True)).environment["ROS_DOMAIN_ID"] == "77"


@pytest.mark.parametrize(
    ("variable", "expected_message"),
    [("0", "are both 0"), ("robot", "is 'robot'"), ("-1", "from 0 to 232"), ("233", "from 0 to 232")],
)
def test_rejects_invalid_ros_domain_variable(monkeypatch, variable, expected_message):
    monkeypatch.setenv("ROS_DOMAIN_ID", variable)
    with pytest.raises(CapError, match=expected_message):
        create_stack_graph(GraphOptions())


def test_replay_rejects_equal_domains():
    with pytest.raises(CapError, match="are both 2"):
        create_replay_graph(PlayOptions(bag="unused", ros_domain=2))


def test_discovery_defaults_to_localhost():
    assert create_stack_graph(GraphOptions()).environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert "ROS_AUTOMATIC_DISCOVERY_RANGE" not in create_stack_graph(GraphOptions(discovery="network")).environment
    assert get_localhost_environment({"ROS_DISTRO": "foxy"}) == {"ROS_LOCALHOST_ONLY": "1"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_arguments_override_file_and_wildcard_applies_where_declared(write_parameter_file, encoding):
    text = (
        "/**:\r\n  ros__parameters: {fps: 60, provider: cuda}\r\n/controller:\r\n  ros__parameters: {stand_up_s: 3}\r\n"
    )
    path = write_parameter_file(text, encoding)
    assert get_node_parameters(parameter_file=path, provider="cpu", interface="enP8p1s0") == {
        "camera": {"fps": 60},
        "world_model": {},
        "controller": {"interface": "enP8p1s0", "stand_up_s": 3},
        "recorder": {},
    }


def test_accepts_ros2_param_dump_of_every_node(write_parameter_file):
    builtin_parameters = {
        "qos_overrides": {"/parameter_events": {"publisher": {"depth": 1000, "durability": "volatile"}}},
        "start_type_description_service": True,
        "use_sim_time": False,
    }
    configs = {
        "camera": CameraConfig(),
        "world_model": WorldModelConfig(depth_topic="/zed/depth"),
        "controller": ControllerConfig(stand_up_s=3.0),
        "recorder": RecorderNodeConfig(depth_topic="/zed/depth"),
    }
    dump = {
        f"/{name}": {"ros__parameters": {**to_document(config), **builtin_parameters}}
        for name, config in configs.items()
    }
    assert get_node_parameters(parameter_file=write_parameter_file(yaml.safe_dump(dump))) == {
        "camera": {},
        "world_model": {"depth_topic": "/zed/depth"},
        "controller": {"stand_up_s": 3},
        "recorder": {"depth_topic": "/zed/depth"},
    }


def test_date_like_value_is_a_string(write_parameter_file):
    path = write_parameter_file("recorder: {ros__parameters: {trips: 2027-13-01}}")
    assert get_node_parameters(parameter_file=path)["recorder"] == {"trips": "2027-13-01"}


@pytest.mark.parametrize("pattern", ["/*", "/**/controller"])
def test_wildcard_patterns_match_nodes(write_parameter_file, pattern):
    path = write_parameter_file(f"{pattern}: {{ros__parameters: {{dry_run: true}}}}")
    assert get_node_parameters(parameter_file=path)["controller"] == {"dry_run": True}


@pytest.mark.parametrize("section", ["/**", "controller", "camera"])
def test_use_sim_time_is_accepted_only_on_loopback(write_parameter_file, section):
    path = write_parameter_file(f"{section}: {{ros__parameters: {{use_sim_time: true}}}}")
    assert get_node_parameters(parameter_file=path, sim=True) == get_node_parameters(sim=True)
    assert get_node_parameters(parameter_file=path, interface="lo")["controller"] == {"interface": "lo"}
    with pytest.raises(CapError, match=r"'use_sim_time' is true.*real robot"):
        get_node_parameters(parameter_file=path)


def test_string_parameters_are_quoted(bundle, tmp_path):
    bundle_directory = str(shutil.copytree(bundle.path, tmp_path / "1e3: ü $(x) #'\""))
    parameters = get_node_parameters(bundle=bundle_directory, interface="007")
    assert parameters["controller"] == {"bundle": bundle_directory, "interface": "007"}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("controller: {ros__parameters: {intreface: lo}}", "parameter 'intreface'. Did you mean 'interface'?"),
        ("controler: {ros__parameters: {}}", "'controler'. Did you mean 'controller'?"),
        ("/**: {ros__parameters: {fsp: 30}}", "Did you mean 'fps'?"),
        ("/**: {ros__parameters: {snapshot_duration_s: 5}}", "Unknown parameter 'snapshot_duration_s'"),
        ("controller: {ros_parameters: {}}", "two underscores"),
        ("camera: {ros__parameters: {serial: 123456}}", "Put it in quotes"),
        ("camera: {ros__parameters: {fps: fast}}", "'fps' is 'fast'"),
        ("controller: {ros__parameters: {link_timeout_s: 80}}", "between 0.04 and 0.5"),
        ("world_model: {ros__parameters: {provider: gpu}}", "Choose from: cpu, cuda, tensorrt"),
        ("world_model: {ros__parameters: {bundle: /missing}}", "No bundle at /missing"),
        ("controller: {ros__parameters: {rate: 2}}", "is only for bag playback"),
        ("/**: {ros__parameters: {rate: 2, dry_run: true}}", "is only for bag playback"),
        ("controller:\n\tros__parameters:", "not valid YAML"),
        ("- controller", "name: value"),
        ("controller: {ros__parameters: {dds_domain: 76}}", "are both 76"),
        ("controller: {ros__parameters: {dry_run: true}}\ncontroller:", "on line 1 and again on line 2"),
        ("/**: {ros__parameters: {dry_run: true}}\n/*: {ros__parameters: {dry_run: false}}", "sets 'dry_run' again"),
        ("controller: {ros__parameters: {use_sim_time: maybe}}", "Set it to true or false"),
        ("controller: {ros__parameters: {use_sim_timer: false}}", "Unknown controller parameter 'use_sim_timer'"),
        ("recorder: {ros__parameters: {depth_topic: /zed/depth}}", "Set it under `world_model` only"),
    ],
)
def test_rejects_invalid_parameter_file(write_parameter_file, text, expected_message):
    with pytest.raises(CapError) as error:
        get_node_parameters(parameter_file=write_parameter_file(text))
    assert expected_message in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"simm": "true"}, "Did you mean 'sim'?"),
        ({"sim": "maybe"}, "'sim' is 'maybe'"),
        ({"terrain": "stair"}, "Add `sim`"),
        ({"sim": "true", "terrain": "stairs"}, "Did you mean 'stair'?"),
        ({"sim": "true", "interface": "eth0"}, "stays on loopback"),
        ({"sim": "true", "discovery": "network"}, "stays on loopback"),
        ({"sim": "True", "dds_domain": "0"}, "between 1 and"),
        ({"sim": "true", "ros_domain": "0"}, "between 1 and"),
        ({"ros_domain": "0"}, "are both 0"),
        ({"sim": "true", "ros_domain": "1"}, "are both 1"),
        ({"params": "/missing.yaml"}, "Cannot read the parameter file"),
        ({"provider": "cuda"}, "onnxruntime-gpu"),
    ],
)
def test_rejects_invalid_launch_argument(arguments, expected_message):
    with pytest.raises(CapError) as error:
        create_stack_graph(parse_settings(GraphOptions, arguments, "launch argument"))
    assert expected_message in str(error.value)
