import math

import mujoco
import numpy as np
import pytest

from cap_core.errors import CapError
from cap_core.robot import g1
from cap_core.unitree.remote import FACTORY_DIAGNOSTIC_POSE, FACTORY_RELEASE, FACTORY_STOP, Remote
from cap_core.unitree.serialization import LowCmd, LowState
from cap_sim.config import SceneConfig
from cap_sim.rendering.depth_camera import DepthCamera
from cap_sim.scene.episode import sample_episode
from cap_sim.scene.g1_model import build_g1_xml
from cap_sim.scene.motors import compute_torque_range_nm
from cap_sim.scene.robot import SimulatedG1


def make_robot(is_factory_released=True, **options):
    config = SceneConfig(**options)
    robot = SimulatedG1(config, sample_episode(config))
    robot.firmware.encode_state(0, Remote(FACTORY_RELEASE if is_factory_released else 0))
    return robot


def make_knee_command(mode_machine=5):
    command = LowCmd()
    command.mode_machine, command.motor_mode[:] = mode_machine, 1
    command.q_rad[3], command.kp[:], command.kd[:] = 1.0, 150, 4
    return command


def apply_command(robot, payload, step_count=300):
    robot.on_command(payload)
    for _ in range(step_count):
        robot.step()
    state = LowState()
    state.decode(robot.firmware.encode_state(robot.time_s, Remote()))
    return state


def test_model_has_g1_mass_joints_and_height():
    model = mujoco.MjModel.from_xml_string(build_g1_xml(g1.get_variant(5)))
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    assert model.body_mass.sum() == pytest.approx(33.34, abs=0.01)
    assert [model.joint(index).name for index in range(1, 30)] == [f"{joint.name}_joint" for joint in g1.JOINTS]
    sole = data.geom(model.body("left_ankle_roll_link").geomadr[0])
    assert sole.xpos[2] - model.geom_size[sole.id, 2] == pytest.approx(0, abs=0.002)


@pytest.mark.parametrize("mode_machine", [4, 5, 6])
def test_valid_command_moves_joint(mode_machine):
    state = apply_command(make_robot(mode_machine=mode_machine), make_knee_command(mode_machine).encode())
    assert state.q_rad[3] == pytest.approx(1.0, abs=0.05)
    assert (state.mode_machine, state.tick_ms) == (mode_machine, 600)
    assert (state.q_rad != 0).tolist() == g1.get_variant(mode_machine).present.tolist()
    assert state.fields["imu_state"]["accelerometer"][2] == pytest.approx(9.81, abs=0.5)


def encode_modified_command(get_field, value):
    command = make_knee_command()
    get_field(command)[...] = value
    return command.encode()


@pytest.mark.parametrize(
    ("payload", "is_factory_released", "expected_rejections"),
    [
        (make_knee_command().encode()[:-1] + b"\x5a", True, ["CRC mismatch"]),
        (make_knee_command(mode_machine=4).encode(), True, ["wrong mode_machine"]),
        (encode_modified_command(lambda command: command.fields["mode_pr"], 1), True, ["wrong mode_pr"]),
        (encode_modified_command(lambda command: command.tau_nm, np.nan), True, ["values that are not finite"]),
        (encode_modified_command(lambda command: command.motor_mode, 0), True, []),
        (make_knee_command().encode(), False, ["the factory controller is running"]),
    ],
    ids=["crc", "mode_machine", "mode_pr", "nan", "motor mode", "factory"],
)
def test_invalid_command_moves_nothing(payload, is_factory_released, expected_rejections):
    robot = make_robot(is_factory_released)
    assert apply_command(robot, payload).q_rad[3] < 0.3
    assert list(robot.firmware.rejection_counts) == expected_rejections


def test_diagnostic_pose_overrides_commands_until_damping_chord():
    robot, payload = make_robot(), make_knee_command().encode()
    assert apply_command(robot, payload).q_rad[3] > 0.9
    robot.firmware.encode_state(robot.time_s, Remote(FACTORY_DIAGNOSTIC_POSE))
    assert apply_command(robot, payload).q_rad[3] < 0.1
    robot.firmware.encode_state(robot.time_s, Remote(FACTORY_STOP))
    assert not robot.firmware.on_command(payload)
    assert not robot.firmware.command.kp.any()
    robot.firmware.encode_state(robot.time_s, Remote())
    assert apply_command(robot, payload).q_rad[3] > 0.9


def test_only_driving_torque_falls_with_speed():
    bounds = compute_torque_range_nm(np.array([0, 10, 15, -15, 30.0]), np.full(5, 100), np.full(5, 20))
    np.testing.assert_allclose(bounds, [[-100, 100], [-100, 100], [-100, 50], [-50, 100], [-100, 0]], atol=1e-3)


def test_gantry_holds_lowers_and_releases():
    robot = make_robot(terrain="flat")
    straight_leg_command = make_knee_command()
    straight_leg_command.q_rad[3] = 0
    apply_command(robot, straight_leg_command.encode())
    assert robot.position_m[2] == pytest.approx(0.87, abs=0.01)
    while not robot.gantry.lower():
        robot.step()
    assert robot.position_m[2] == pytest.approx(0.793, abs=0.01)
    robot.gantry.release()
    apply_command(robot, encode_modified_command(lambda command: command.motor_mode, 0), 1000)
    assert robot.position_m[2] < 0.4


def render_depth(leg_forward_rad=0.0, **options):
    robot = make_robot(**options)
    robot.data.qpos[7:] = 0
    robot.data.qpos[[7 + 18, 7 + 25]] = 1.28
    robot.data.qpos[7] = -leg_forward_rad
    mujoco.mj_forward(robot.model, robot.data)
    return DepthCamera(robot.model, sample_episode(SceneConfig(**options)).camera).render(robot.data)


def test_camera_measures_floor_depth():
    pitch_rad, height_m = 0.8308, 0.87 + 0.47387
    rows = np.arange(48)[:, None]
    expected = height_m / (math.sin(pitch_rad) + math.cos(pitch_rad) * (rows - 23.5) / 42.7)
    np.testing.assert_allclose(render_depth(terrain="flat"), np.tile(expected, 64), atol=1e-4)


def test_camera_sees_raised_left_leg_on_left():
    is_nearer = render_depth(1.2, terrain="flat") < render_depth(terrain="flat") - 0.2
    assert is_nearer[:, :32].sum() > 30
    assert not is_nearer[:, 33:].any()


def test_custom_mjcf_floor_and_actuators_are_disabled(tmp_path):
    xml = build_g1_xml(g1.get_variant(5)).replace("<worldbody>", '<worldbody><geom type="plane" size="0 0 1"/>')
    servo = '<actuator><position joint="left_knee_joint" kp="900"/></actuator></mujoco>'
    (tmp_path / "g1.xml").write_text(xml.replace("</mujoco>", servo))
    mjcf = str(tmp_path / "g1.xml")
    assert apply_command(make_robot(mjcf=mjcf), make_knee_command().encode()).q_rad[3] == pytest.approx(1.0, abs=0.05)
    np.testing.assert_array_equal(render_depth(mjcf=mjcf), render_depth())


@pytest.mark.parametrize(
    ("xml", "cause"),
    [("<mujoco", "XML"), (build_g1_xml(g1.get_variant(4)), "no waist_roll_joint")],
    ids=["truncated", "23 joints"],
)
def test_rejects_invalid_mjcf(tmp_path, xml, cause):
    (tmp_path / "g1.xml").write_text(xml)
    with pytest.raises(CapError, match=cause):
        make_robot(mjcf=str(tmp_path / "g1.xml"))


def test_randomization_spans_paper_ranges_and_preserves_course():
    episodes = [sample_episode(SceneConfig(seed=seed, randomize=True)) for seed in range(400)]
    samples = np.array(
        [
            (
                episode.robot.payload_kg,
                episode.robot.friction,
                episode.robot.delay_s,
                episode.camera.intrinsics.fy / 42.7,
            )
            for episode in episodes
        ]
    )
    np.testing.assert_allclose(samples.min(0), (-5, 0.5, 0, 0.85), rtol=0.03, atol=2e-4)
    np.testing.assert_allclose(samples.max(0), (5, 1.125, 0.015, 1.1), rtol=0.03)
    assert episodes[3].course == sample_episode(SceneConfig(seed=3)).course
    mass_kg = make_robot(seed=3, randomize=True).model.body_mass.sum() - make_robot().model.body_mass.sum()
    assert mass_kg == pytest.approx(episodes[3].robot.payload_kg)


@pytest.mark.parametrize(("weak_ankles", "limit_nm"), [(False, 50), (True, 35)])
def test_weak_ankles_saturate_at_lower_torque(weak_ankles, limit_nm):
    command = make_knee_command()
    command.q_rad[4] = -0.8
    state = apply_command(make_robot(weak_ankles=weak_ankles), command.encode(), step_count=1)
    assert state.tau_nm[[3, 4]] == pytest.approx([139, -limit_nm])


def test_extra_delay_postpones_command():
    torques_nm = [
        apply_command(make_robot(extra_delay=0.021), make_knee_command().encode(), step_count).tau_nm[3]
        for step_count in (11, 12)
    ]
    assert torques_nm == pytest.approx([0, 139])


def test_gyro_bias_affects_only_gyro():
    unbiased, biased = (
        apply_command(make_robot(gyro_bias=bias), make_knee_command().encode(), 20) for bias in (0.0, 0.05)
    )
    np.testing.assert_allclose(np.abs(biased.gyro_rad_s - unbiased.gyro_rad_s), 0.05, atol=1e-6)
    np.testing.assert_array_equal(biased.q_rad, unbiased.q_rad)
