"""The whole process graph, started with the installed `cap up`."""

import json
import re
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist
from sensor_msgs.msg import Image, Imu, JointState, Joy

from cap_core.bundle.session import POLICY, WORLD_MODEL
from cap_core.camera.intrinsics import DEPTH_TOPIC
from cap_core.messages import ControllerState, FrameUse
from cap_evaluation.live.harness import ROS_DOMAIN
from cap_ros import conversion, topics
from foreign_bags import read_bag, run_replay
from public_snapshot import assert_matches_snapshot, list_key_paths


@pytest.fixture
def start_graph(start_process, tmp_path):
    # A shared test machine can stall for longer than the default link timeout; tests/control covers that timeout.
    (tmp_path / "params.yaml").write_text("controller: {ros__parameters: {link_timeout_s: 0.5}}")
    common_arguments = ["--sim", "--dds-domain", 42, "--ros-domain", ROS_DOMAIN, "--params", tmp_path / "params.yaml"]
    return lambda *arguments: start_process("cap", "up", *common_arguments, *arguments)


def get_state(record):
    return ControllerState(record.buttons[1])


def pause_robot_until_discovery(launch, *message_logs):
    """Suspend the robot until each log has a message: ROS discovery can take seconds, and the start must be seen."""
    launch.wait_for_log("Silent")
    robot = launch.find_descendant("cap_sim.emulator.node")
    robot.suspend()
    for message_log in message_logs:
        message_log.wait_for()
    robot.resume()


def test_installed_cap_uses_installed_bundle(start_process, install_directory):
    cap = start_process("cap", "bundle", "--json")
    assert cap.wait() == 0
    assert json.loads(cap.stdout[0])["path"].startswith(str(install_directory))
    for name in ("g1_cap.launch.py", "replay.launch.py"):
        assert any((install_directory / "cap_bringup").rglob(name))
    assert any((install_directory / "cap_bag").rglob("report.html.jinja"))


def test_gap_crossing_matches_trainer_computation_and_replays(start_graph, node, bundle, tmp_path):
    records, latents = node.collect_messages(Joy, topics.CONTROL), node.collect_messages(Joy, topics.LATENT)
    inputs = node.collect_messages(Image, topics.DEPTH_INPUT)
    launch = start_graph("--difficulty", 0.5, "--video", tmp_path / "run.mp4", "--record", tmp_path / "bag", "--json")
    pause_robot_until_discovery(launch, records, latents, inputs)
    launch.wait_for_log("Left the robot damping")
    status = launch.wait()
    (result,) = map(json.loads, launch.stdout)
    assert status == 1 - result["successes"]
    assert result["outcomes"][0]["x_m"] > 3.2  # The first gap ends before 2.9 m.
    assert (tmp_path / "run.mp4").stat().st_size > 100_000
    assert list(dict.fromkeys(map(get_state, records))) == list(ControllerState)

    # Recompute each step in the trainer's order, from the published sensor values and images alone.
    walking_steps = {
        record.buttons[0]: np.split(np.array(record.axes), [45, 57, 61, 90])
        for record in records
        if get_state(record) is ControllerState.WALKING
    }
    latent_usage = {record.buttons[0]: (record.buttons[2], record.buttons[3]) for record in records}
    latents_by_tick = {latent.tick: latent for latent in map(conversion.latent_from_message, latents)}
    images = {round(conversion.get_stamp_s(image.header), 4): conversion.depth_from_message(image) for image in inputs}
    policy, world_model, checked_count = bundle.open_session(POLICY), bundle.open_session(WORLD_MODEL), 0
    for step in range(min(walking_steps) + 5, max(walking_steps), 5):
        is_on_time = all(latent_usage.get(t) == (t // 5, 1) and t in walking_steps for t in range(step - 5, step + 1))
        latent = latents_by_tick.get(step // 5)
        if not (is_on_time and latent and latent.frame_use is FrameUse.FRAME and round(latent.stamp_s, 4) in images):
            continue
        proprio, actions, _, _, deters = map(np.array, zip(*(walking_steps[t] for t in range(step - 5, step + 1))))
        depth = images[round(latent.stamp_s, 4)]
        deter = world_model(
            deter=deters[0], depth=depth, depth_valid=1, proprio=proprio[0], actions=actions[:5], reset=0
        )
        action = policy(history=proprio[1:], deter=deter["next_deter"], deter_valid=1)["action"]
        np.testing.assert_allclose(actions[5], action, atol=1e-5)
        checked_count += 1
    assert checked_count >= 20

    replay_result = run_replay(tmp_path / "bag", tmp_path)
    assert replay_result["max_action_error"] <= 1e-4
    assert replay_result["compared_steps"] > 0.8 * len(walking_steps)
    assert [event for event in replay_result["events"] if event["kind"] == "trip"][-1]["text"].startswith("damping")
    assert "latent round trip" in Path(replay_result["report"]).read_text()
    message_counts = {topic: len(messages) for topic, messages in read_bag(tmp_path / "bag").items()}
    assert len(message_counts) == 9
    assert message_counts[DEPTH_TOPIC] > replay_result["ticks"]


def test_cmd_vel_drives_after_handover_and_telemetry_is_published(start_graph, node, install_directory):
    records = node.collect_messages(Joy, topics.CONTROL)
    publisher, twist = node.create_publisher(Twist, topics.CMD_VEL, 1), Twist()
    twist.linear.x = 0.25
    node.call_periodically(lambda: publisher.publish(twist))
    launch = start_graph("--pilot", "cmd_vel", "--terrain", "flat", "--mode-machine", 4, "--json")
    pause_robot_until_discovery(launch, records)
    assert records.wait_for(lambda record: get_state(record) is ControllerState.WALKING).axes[6] == 0
    records.wait_for_next(lambda record: record.axes[6] == 0.25)

    joints = node.collect_messages(JointState, "/joint_states").wait_for()
    imu = node.collect_messages(Imu, "/imu/data").wait_for()
    assert (len(joints.name), joints.name[3], len(joints.effort)) == (23, "left_knee_joint", 23)
    assert 0.1 < joints.position[3] < 1.5
    assert (imu.header.frame_id, abs(imu.orientation.w) > 0.9) == ("pelvis", True)
    arrays = node.collect_messages(DiagnosticArray, "/diagnostics")
    diagnostics = {}
    for name in ("controller", "robot", "sight", "world model"):
        array = arrays.wait_for(lambda array, name=name: f"cap: {name}" in [status.name for status in array.status])
        diagnostics.update({pair.key: pair.value for status in array.status for pair in status.values})
    assert (diagnostics["state"], diagnostics["steering"], diagnostics["last_trip"]) == ("walking", "cmd_vel", "none")
    assert (diagnostics["battery_percent"], diagnostics["provider"]) == ("90", "cpu")
    for key in ("tick_rate_hz", "state_rate_hz", "depth_rate_hz", "step_time_p50_ms", "health", "state_age_ms"):
        assert float(diagnostics[key]) > 0, key

    controller = launch.find_descendant("cap_control.controller.node")
    assert not [region.path for region in controller.memory_maps() if region.path.startswith("/dev/shm/fast")]
    assert {connection.laddr.ip for connection in controller.net_connections()} == {"127.0.0.1"}

    layout = (install_directory / "cap_bringup/share/cap_bringup/config/foxglove.json").read_text()
    advertised_names = dict(node.get_topic_names_and_types() + node.get_service_names_and_types())
    layout_names = set(re.findall(r'"(/[a-z_/]+)', layout))
    assert len(layout_names) == 8
    assert layout_names <= set(advertised_names)

    assert launch.stop(signal.SIGHUP) == 0
    (result,) = map(json.loads, launch.stdout)
    assert_matches_snapshot("json: cap up", list_key_paths(result))
    assert "Traceback" not in "".join(launch.log)
    launch.wait_for_log("Left the robot damping")


def test_killed_launcher_stops_nodes_and_saves_snapshot(start_graph, node, tmp_path):
    arrays = node.collect_messages(DiagnosticArray, "/diagnostics")
    launch = start_graph("--terrain", "flat", "--trips", tmp_path / "trips")
    arrays.wait_for(lambda array: array.status[0].name == "cap: recorder")
    launch.wait_for_log("Walking")
    launch.process.kill()
    assert launch.wait() == -signal.SIGKILL
    launch.wait_for_log("Left the robot damping")
    (snapshot,) = (tmp_path / "trips").iterdir()
    assert run_replay(snapshot, tmp_path)["sight"]["clear"] > 5


def test_keeps_walking_when_recorder_is_killed_or_disk_is_full(start_graph, node, tmp_path):
    records = node.collect_messages(Joy, topics.CONTROL)
    launch = start_graph("--terrain", "flat", "--pilot", "cmd_vel", "--record", tmp_path / "bag")
    first_step = records.wait_for(lambda record: get_state(record) is ControllerState.WALKING).buttons[0]
    records.wait_for(lambda record: record.buttons[0] > first_step + 75)
    launch.find_descendant("cap_bag.recorder.node").kill()
    log_length = len(launch.log)
    assert run_replay(tmp_path / "bag", tmp_path)["reproduced"]

    launch.log.wait_for(lambda line: "Recording into" in line, start=log_length)
    launch.find_descendant("cap_bag.recorder.node").rlimit(psutil.RLIMIT_FSIZE, (500_000, 500_000))
    launch.wait_for_log("has stopped (File too large)")
    assert get_state(records.wait_for_next()) is ControllerState.WALKING
    assert sorted(path.name for path in (tmp_path / "bag").glob("*.mcap")) == ["bag_0.mcap", "bag_1.mcap"]
    assert read_bag(tmp_path / "bag")[topics.CONTROL]
    assert run_replay(tmp_path / "bag", tmp_path)["reproduced"]


def test_damaged_bundle_aborts_launch(start_graph, tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    launch = start_graph("--bundle", tmp_path)
    assert launch.wait() == 2
    (message,) = launch.log
    assert "is damaged" in message


def test_wrong_cyclonedds_version_aborts_launch(start_process, tmp_path):
    (tmp_path / "cyclonedds-11.0.1.dist-info").mkdir()
    (tmp_path / "cyclonedds-11.0.1.dist-info" / "METADATA").write_text("Name: cyclonedds\nVersion: 11.0.1\n")
    launch = start_process("cap", "up", "--sim", python_path=tmp_path)
    assert launch.wait() == 2
    (message,) = launch.log
    assert "version is 11.0.1" in message
    assert "pip install cyclonedds==0.10.2" in message


def test_unknown_interface_aborts_launch_with_one_error(start_process, tmp_path):
    (tmp_path / "params.yaml").write_text("controller: {ros__parameters: {interface_wait_s: 0.2}}")
    launch = start_process("cap", "up", "--no-camera", "--interface", "cap-test0", "--params", tmp_path / "params.yaml")
    assert launch.wait() == 2
    (message,) = launch.get_warnings_and_errors()
    assert "named 'cap-test0'" in message
    assert "lo (127.0.0.1)" in message
