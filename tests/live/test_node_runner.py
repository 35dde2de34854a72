import os
import subprocess
import sys

import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import Parameter, ParameterType, ParameterValue
from rcl_interfaces.srv import GetParameters, SetParameters

from cap_evaluation.live.harness import ROS_DOMAIN
from cap_ros import topics
from cap_ros.parameter_file import load_parameter_file
from processes import MessageLog

CUSTOM_PORTS_PROFILE = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="custom" is_default_profile="true">
    <rtps><port><portBase>5000</portBase></port></rtps>
  </participant>
</profiles>"""
STUB_CONTROLLER = """
from cap_control.controller.config import ControllerConfig
from cap_ros.node_runner import run_node
run_node("controller", ControllerConfig, lambda node, config, stop: print(config.dry_run, node.context.get_domain_id()))
"""


def run_stub_controller(*arguments, ros_domain=ROS_DOMAIN):
    """Run a node that has the controller's parameters, opens no motor link, and exits at once."""
    command = [sys.executable, "-c", STUB_CONTROLLER, "--ros-args", *map(str, arguments)]
    environment = {**os.environ, "ROS_DOMAIN_ID": str(ros_domain)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def call_service(node, service_type, name, **fields):
    """Repeat the request until a response arrives, because a request may be lost during discovery."""
    client, responses = node.create_client(service_type, name), MessageLog()
    timer = node.call_periodically(
        lambda: client.call_async(service_type.Request(**fields)).add_done_callback(responses.put)
    )
    response = responses.wait_for().result()
    timer.cancel()
    return response


def test_user_dds_settings_do_not_override_localhost(start_process, node, tmp_path, monkeypatch):
    statuses = node.collect_messages(DiagnosticArray, topics.DIAGNOSTICS)
    for name in ("custom.xml", "DEFAULT_FASTRTPS_PROFILES.xml"):
        (tmp_path / name).write_text(CUSTOM_PORTS_PROFILE)
    monkeypatch.chdir(tmp_path)
    variables = {"FASTRTPS_DEFAULT_PROFILES_FILE": "custom.xml", "ROS_DISCOVERY_SERVER": "127.0.0.1:11811"}
    start_process("cap_perception", "world_model", variables=variables)
    assert statuses.wait_for().status[0].name == "cap: world model"


def test_parameters_keep_types_and_are_read_only(start_process, node):
    start_process("cap_perception", "camera", serial='"0123"', fps=60)
    response = call_service(node, GetParameters, "/camera/get_parameters", names=["serial", "fps", "width"])
    serial, fps, width = response.values
    assert (serial.string_value, fps.integer_value, width.integer_value) == ("0123", 60, 480)
    new_value = ParameterValue(type=ParameterType.PARAMETER_INTEGER, integer_value=15)
    changes = [Parameter(name=name, value=new_value) for name in ("fps", "width")]
    results = call_service(node, SetParameters, "/camera/set_parameters", parameters=changes).results
    assert [result.successful for result in results] == [False, False]


def test_parameter_file_values_match_ros_parser(node, tmp_path):
    scalars = "2027-13-01 2027-01-08 12:30 1_000 null ~ y N oN Off '1' 010 08 0x1F 0b1 0o7 +5 1e3 1. .5 -.inf inf 1e"
    lines = [f"    value_{index}:\t{text}" for index, text in enumerate(scalars.split())]
    path = tmp_path / "params.yaml"
    path.write_bytes("\r\n".join(["reference:", "  ros__parameters:", *lines]).encode("utf-8-sig"))
    reference = rclpy.create_node(
        "reference",
        context=node.context,
        cli_args=["--ros-args", "--params-file", str(path)],
        automatically_declare_parameters_from_overrides=True,
    )
    actual = load_parameter_file(str(path))["reference"]
    expected = {name: reference.get_parameter(name).value for name in actual}
    reference.destroy_node()
    assert len(actual) == len(lines)
    assert repr(actual) == repr(expected)


@pytest.mark.parametrize(
    ("parameters", "expected_exit_code", "expected_output"),
    [
        ("dry_run: true, dry_run: false", 2, "'dry_run' is on line 1 and again on line 1"),
        ("use_sim_time: true", 2, "'use_sim_time' is true"),
        ("use_sim_time: true, interface: lo, dry_run: true", 0, "True"),
    ],
)
def test_standalone_node_checks_parameter_file(tmp_path, parameters, expected_exit_code, expected_output):
    (tmp_path / "params.yaml").write_text(f"controller: {{ros__parameters: {{{parameters}}}}}")
    process = run_stub_controller("--params-file", tmp_path / "params.yaml")
    assert process.returncode == expected_exit_code, process.stderr
    assert expected_output in process.stdout + process.stderr


def test_standalone_node_joins_default_domain_and_logs_it():
    process = run_stub_controller(ros_domain="")
    assert process.stdout.split() == ["False", "76"]
    assert "export ROS_DOMAIN_ID=76" in process.stderr


def test_standalone_node_rejects_ros_domain_equal_to_dds_domain():
    process = run_stub_controller("-p", f"dds_domain:={ROS_DOMAIN}")
    assert (process.returncode, process.stdout) == (2, "")
    assert f"are both {ROS_DOMAIN}" in process.stderr
