"""Responses to faults, with several faults in each launch. benchmarks/faults.py measures the reaction times."""

import json
import subprocess
import sys

import pytest

from cap_evaluation.live.fault_cases import FAULT_CASES, FORWARD_REMOTE
from cap_evaluation.live.harness import DDS_DOMAIN, ROS_DOMAIN, launch_stack
from cap_evaluation.live.nan_bundle import write_nan_bundle
from cap_sim.config import SceneConfig

# A shared test machine can stall for longer than the default link timeout; tests/control covers that timeout.
LONG_LINK_TIMEOUT = {"link_timeout_s": 0.5}
FLAT_SCENE = SceneConfig(terrain="flat")


@pytest.mark.parametrize(
    "names",
    [
        "packet_loss clock_steps busy_core world_model_killed controller_nan",
        "recorder_frozen camera_node_killed stop_service link_frozen",
        "rival",
    ],
)
def test_responds_to_faults_while_walking(robot_port, tmp_path, names):
    cases = {name: FAULT_CASES[name] for name in names.split()}
    needs_nan_bundle = any(case.needs_nan_bundle for case in cases.values())
    # The simulated robot publishes over shared memory, where each extra peer makes a stall at a restart likelier.
    recorder_parameters = {"trip_s": 0} if "world_model_killed" in cases else {}
    with launch_stack(
        robot_port,
        FLAT_SCENE,
        "cmd_vel",
        use_camera_node=any(case.needs_camera_node for case in cases.values()),
        bundle=str(write_nan_bundle(tmp_path / "bundle").path) if needs_nan_bundle else "",
        controller_parameters=LONG_LINK_TIMEOUT,
        recorder_parameters=recorder_parameters,
    ) as harness:
        harness.wait_until_walking()
        harness.simulation.operator.hold_remote(FORWARD_REMOTE)
        harness.run_for(0.5)
        for name, case in cases.items():
            assert case.run(harness).passed, f"{name}:\n{harness.launch_output}"


def start_doctor(*options):
    command = [sys.executable, "-m", "cap_cli.main", "doctor", "--json", *map(str, options)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def read_checks(process):
    result = json.loads(process.communicate()[0])
    assert process.returncode == int(not result["ok"])
    return {check["name"]: check for check in result["checks"]}


def test_doctor_checks_standing_robot_without_disturbing_it(robot_port):
    with launch_stack(robot_port, FLAT_SCENE, "cmd_vel", controller_parameters=LONG_LINK_TIMEOUT) as harness:
        harness.wait_until_walking()
        process = start_doctor("--sim", "--dds-domain", DDS_DOMAIN, "--ros-domain", ROS_DOMAIN)
        harness.wait_until(lambda: process.poll() is not None)
        assert harness.is_upright
    checks = read_checks(process)
    for name in ("versions", "bundle", "interface", "variant", "factory controller", "remote", "motors", "battery"):
        assert checks[name]["status"] == "ok", checks[name]
    assert [checks[name]["status"] for name in ("other writers", "view", "mount angle")] == ["warn", "ok", "ok"]
    assert abs(checks["mount angle"]["values"]["height_m"]) < 0.03


def test_doctor_reports_failures_and_runs_remaining_checks(tmp_path):
    (tmp_path / "params.yaml").write_text("camera: {ros__parameters: {serial: none-such}}")
    options = ["--interface", "lo", "--dds-domain", 43, "--params", tmp_path / "params.yaml", "--bundle", tmp_path]
    checks = read_checks(start_doctor(*options))
    assert [name for name in checks if checks[name]["status"] == "fail"] == ["bundle", "state", "camera"]
    assert [name for name in checks if checks[name]["status"] == "ok"] == ["versions", "interface"]
    assert "Switch the robot on" in checks["state"]["message"]
