"""Conformance tests of the `Physics` interface. CAP_SIM selects the backend, which runs on a GPU if there is one:

CAP_SIM=isaacgym pytest tests/training/physics/test_conformance.py
"""

import os
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import warp as wp

from cap_core.robot import g1
from cap_sim.scene.randomization import Hardware, RobotRanges
from cap_sim.terrains.courses import Box, Course, CourseOptions, make_course
from cap_training.config import DeviceConfig
from cap_training.envs.specs import CONTROL
from cap_training.physics.backends import load_backend
from cap_training.physics.interface import STEP_S
from cap_training.physics.robot import FIRST_FOOT_LINK, FIRST_LEG_LINK, TORSO_LINK, make_robot_model
from cap_training.physics.terrain import make_terrain_data

BACKEND = load_backend(os.environ.get("CAP_SIM", "mujoco"))

from cap_training.device import Device, WarpGraph  # noqa: E402  Isaac Gym must be imported before torch.

NUM_ENVS, MASS_KG, ANKLE_HEIGHT_M, GRAVITY_M_S2 = 8, 33.341, 0.035, np.array([0, 0, -9.81])
FEET = slice(FIRST_FOOT_LINK, FIRST_LEG_LINK)
STATE_FIELDS = (
    "root_pose",
    "linear_velocity_m_s",
    "angular_velocity_rad_s",
    "joint_position_rad",
    "joint_velocity_rad_s",
)
RAMP_RAD, COURSE_ANGLE_RAD = 0.6, 0.45
COURSES = {
    "flat": make_course("flat", 1.0, np.random.default_rng(0)),
    "stair": make_course("stair", 1.0, np.random.default_rng(1)),
    "gap": make_course("gap", 1.0, np.random.default_rng(0)),
    "angled": make_course("ascent", 1.0, np.random.default_rng(0), options=CourseOptions(COURSE_ANGLE_RAD)),
}
RAMP = Box((0, 0, 3), (3, 3, 0.1), (np.cos(RAMP_RAD / 2), 0, np.sin(RAMP_RAD / 2), 0))
COURSES["ramp"] = Course("flat", 0, (COURSES["flat"].boxes[0], RAMP))
PARAMETERS = [
    replace(
        RobotRanges().sample(np.random.default_rng(0), scale=0),
        payload_kg=payload_kg,
        com_shift_m=np.array([(0.02, 0.1, -0.1), (-0.01, -0.1, 0.1), (0, 0, 0)][env_index % 3]),
        friction=(0.5, 0.7, 0.9, 1.1)[env_index % 4],
        hardware=Hardware(mode_machine=(5, 15)[env_index % 2]),
    )
    for env_index, payload_kg in enumerate(np.linspace(-5, 5, NUM_ENVS).tolist())
]


def make_quat(roll_rad=0.0, pitch_rad=0.0, yaw_rad=0.0):
    return np.array(wp.quat_rpy(roll_rad, pitch_rad, yaw_rad))


class Rig:
    """A simulation, and for each environment a reference MuJoCo model that computes its kinematics and momentum."""

    def __init__(self, compliant_waist):
        Device(DeviceConfig())
        self.robot_model = make_robot_model(CONTROL, compliant_waist)
        self.terrain = make_terrain_data(list(COURSES.values()), NUM_ENVS)
        self.physics = BACKEND(self.robot_model, self.terrain, PARAMETERS)
        self.step = WarpGraph(self.physics.step) if self.physics.supports_graph else self.physics.step
        self.pose_rad, self.kp, self.kd = (
            values[self.robot_model.motor_indices] for values in CONTROL.get_pose_and_gains()
        )
        self.models = [self._make_reference_model(parameters) for parameters in PARAMETERS]

    def __getitem__(self, name):
        return getattr(self.physics.robot_state, name).numpy().copy()

    def write_arrays(self, **values):
        for name, value in values.items():
            tensor = wp.to_torch(getattr(self.physics.robot_state, name))
            tensor[:] = tensor.new_tensor(np.array(value))

    def write_state(self, position_m, quat_xyzw=(0, 0, 0, 1), course="flat", mask=True, **state):
        """Write the state of the environments in `mask`: by default at rest, in the default pose, with no inputs."""
        mask = np.broadcast_to(mask, NUM_ENVS)
        pose = np.hstack([np.broadcast_to(position_m, (NUM_ENVS, 3)), np.broadcast_to(quat_xyzw, (NUM_ENVS, 4))])
        state = {**dict.fromkeys(STATE_FIELDS, 0), "root_pose": pose, "joint_position_rad": self.pose_rad, **state}
        self.write_arrays(
            joint_torque_nm=0,
            external_force_n=0,
            **{name: np.where(mask[:, None], state[name], self[name]) for name in STATE_FIELDS},
        )
        self.terrain.course_index.assign(
            np.where(mask, list(COURSES).index(course), self.terrain.course_index.numpy()).astype("i4")
        )
        self.physics.write_state(wp.array(mask.copy(), dtype=wp.bool))

    def write_random_state(self, seed=0, speed=1.0, mask=True):
        """Write random airborne states. `speed` scales the velocities."""
        rng = np.random.default_rng(seed)
        quats, joint_shape = rng.normal(size=(NUM_ENVS, 4)), (NUM_ENVS, len(self.pose_rad))
        self.write_state(
            rng.uniform(2, 4, (NUM_ENVS, 3)),
            quats / np.linalg.norm(quats, axis=1, keepdims=True),
            mask=mask,
            linear_velocity_m_s=speed * rng.uniform(-2, 2, (NUM_ENVS, 3)),
            angular_velocity_rad_s=speed * rng.uniform(-2, 2, (NUM_ENVS, 3)),
            joint_position_rad=self.pose_rad + rng.uniform(-0.08, 0.08, joint_shape),
            joint_velocity_rad_s=speed * rng.uniform(-1, 1, joint_shape),
        )

    def run_steps(self, steps, hold_pose=False):
        """Step, and call `read_state` and `write_state` at least every four steps, as `Env` does."""
        for step in range(steps):
            if hold_pose:
                self.write_arrays(
                    joint_torque_nm=self.kp * (self.pose_rad - self["joint_position_rad"])
                    - self.kd * self["joint_velocity_rad_s"]
                )
            self.step()
            if step % 4 == 3 or step == steps - 1:
                self.physics.read_state()
                self.physics.write_state(wp.zeros(NUM_ENVS, dtype=wp.bool))

    def get_velocities(self):
        return np.hstack([self["linear_velocity_m_s"], self["angular_velocity_rad_s"], self["joint_velocity_rad_s"]])

    def iterate_references(self):
        """Yield each environment's reference model, and data with its current state and inputs."""
        positions = np.hstack([self["root_pose"][:, [0, 1, 2, 6, 3, 4, 5]], self["joint_position_rad"]])
        forces = np.hstack([self["external_force_n"], np.zeros((NUM_ENVS, 3)), self["joint_torque_nm"]])
        for model, *values in zip(self.models, positions, self.get_velocities(), forces):
            data = mujoco.MjData(model)
            data.qpos[:], data.qvel[:], data.qfrc_applied[:] = values
            mujoco.mj_forward(model, data)
            mujoco.mj_subtreeVel(model, data)
            yield model, data

    def compute_com_velocity_m_s(self):
        return np.array([data.subtree_linvel[1] for _, data in self.iterate_references()])

    def _make_reference_model(self, parameters):
        model = mujoco.MjModel.from_xml_string(self.robot_model.xml)
        torso = model.body(self.robot_model.link_body_names[TORSO_LINK])
        torso.mass += parameters.payload_kg
        torso.ipos += parameters.com_shift_m
        model.dof_armature[6:] = g1.get_variant(parameters.hardware.mode_machine).rotor_inertia_kg_m2[
            self.robot_model.motor_indices
        ]
        mujoco.mj_setConst(model, mujoco.MjData(model))
        return model


@pytest.fixture(scope="module", params=[True, False], ids=["compliant_waist", "rigid_waist"])
def rig(request):
    rig = Rig(request.param)
    yield rig
    rig.physics.close()


def assert_links_match_joints(rig, tolerance):
    for poses, (_, data) in zip(rig["link_pose"], rig.iterate_references()):
        for pose, body in zip(poses, map(data.body, rig.robot_model.link_body_names)):
            xyzw = np.roll(body.xquat, -1)
            np.testing.assert_allclose(pose, [*body.xpos, *np.sign(xyzw @ pose[3:]) * xyzw], atol=tolerance)


def assert_stands_at(rig, ground_m):
    """Check the robots after a 2 cm drop, before they tip over."""
    rig.run_steps(40, hold_pose=True)
    np.testing.assert_allclose(rig["link_pose"][:, FEET, 2].min(1), np.add(ground_m, ANKLE_HEIGHT_M), atol=0.01)
    assert (rig["root_pose"][:, 2] - ground_m > 0.72).all()
    assert not rig["contact_force_n"][:, [0, TORSO_LINK]].any()


def compute_contact_height_m(rig, pitch_rad=0.0, **state):
    """Return the pelvis height at which the lowest capsule is_touching level ground."""
    rig.write_state((0, 0, 3), make_quat(pitch_rad=pitch_rad), **state)
    model, data = next(rig.iterate_references())
    radius_m, half_length_m, _ = model.geom_size.T
    return 3 - min(data.geom_xpos[:, 2] - np.abs(data.geom_xmat[:, 8]) * half_length_m - radius_m)


def test_free_fall(rig):
    rig.write_state((0, 0, 3), make_quat(yaw_rad=np.pi / 2), linear_velocity_m_s=(1, 0, 0))
    rig.run_steps(20)
    np.testing.assert_allclose(rig["linear_velocity_m_s"], [(1, 0, -0.981)] * NUM_ENVS, atol=0.005)
    np.testing.assert_allclose(rig["root_pose"], [(0.1, 0, 3 - 0.049, 0, 0, 0.7071, 0.7071)] * NUM_ENVS, atol=0.003)
    assert not rig["contact_force_n"].any()


def test_quaternion_order_and_angular_velocity_frame(rig):
    """Facing y, the robot rolls about the world's y axis: 0.04 rad lifts its left side, which points toward −x."""
    rig.write_state((0, 0, 3), (0, 0, 0.70711, 0.70711), angular_velocity_rad_s=(2, 0, 0))
    left_foot_m, right_foot_m = rig["link_pose"][0, FEET, :3]
    np.testing.assert_allclose(left_foot_m - right_foot_m, (-0.237, 0, 0), atol=0.001)
    rig.run_steps(4)
    np.testing.assert_allclose(rig["root_pose"][:, 3:], [(0.01414, 0.01414, 0.707, 0.707)] * NUM_ENVS, atol=0.003)
    np.testing.assert_allclose(rig["angular_velocity_rad_s"], [(2, 0, 0)] * NUM_ENVS, atol=0.3)


def test_linear_velocity_is_at_pelvis_origin_in_world_frame(rig):
    """At the pelvis' center of mass, the velocity would differ by about 0.2 m/s."""
    rig.write_random_state()
    before_m, before_m_s = rig["root_pose"][:, :3], rig["linear_velocity_m_s"]
    rig.run_steps(1)
    for expected_m_s in (before_m_s + GRAVITY_M_S2 * STEP_S, rig["linear_velocity_m_s"]):
        np.testing.assert_allclose((rig["root_pose"][:, :3] - before_m) / STEP_S, expected_m_s, atol=0.04)


def test_link_poses_match_joints_after_write_and_step(rig):
    rig.write_random_state(seed=1, speed=0)
    assert_links_match_joints(rig, 1e-5)
    rig.write_random_state(seed=2, speed=0)
    rig.step()
    rig.physics.read_state()
    assert_links_match_joints(rig, 1e-3)


@pytest.mark.parametrize(("name", "bound"), [("joint_torque_nm", 5.0), ("external_force_n", 200.0)])
def test_input_accelerations_match_randomized_model(rig, name, bound):
    rig.write_random_state(speed=0)
    rig.write_arrays(**{name: np.random.default_rng(0).uniform(-bound, bound, rig[name].shape)})
    expected = np.array([2 * STEP_S * data.qacc for _, data in rig.iterate_references()])
    rig.run_steps(2)
    errors = np.linalg.norm(rig.get_velocities() - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 0.03


def test_joint_stops_at_limit(rig):
    knees = [3, 9]
    rig.write_state((0, 0, 3))
    rig.write_arrays(joint_torque_nm=-5.0 * np.isin(rig.robot_model.motor_indices, knees))
    rig.run_steps(32)
    np.testing.assert_allclose(rig["joint_position_rad"][:, knees], [g1.LOWER_RAD[knees]] * NUM_ENVS, atol=0.03)


@pytest.mark.parametrize("course", ["flat", "gap"], ids=["on_floor", "on_box"])
def test_foot_forces_sum_to_weight(rig, course):
    rig.write_state((0, 0, 0.8), course=course)
    assert_stands_at(rig, 0.0)
    forces_n, before_m_s = [], rig.compute_com_velocity_m_s()
    for _ in range(20):
        rig.run_steps(1, hold_pose=True)
        forces_n.append(rig["contact_force_n"][:, FEET, 2].sum(1))
    acceleration_m_s2 = (rig.compute_com_velocity_m_s() - before_m_s)[:, 2] / (20 * STEP_S)
    masses_kg = np.mean(forces_n, 0) / (9.81 + acceleration_m_s2)
    assert masses_kg == pytest.approx([MASS_KG + parameters.payload_kg for parameters in PARAMETERS], rel=0.02)


@pytest.mark.parametrize("first", [1, -NUM_ENVS])
def test_stands_on_every_stair_tread(rig, first):
    boxes = COURSES["stair"].boxes[first:][:NUM_ENVS]
    tops_m = np.array([(box.center_m[0] - 0.04, 0, box.center_m[2] + box.half_size_m[2]) for box in boxes])
    rig.write_state(tops_m + np.array([0, 0, 0.8]), course="stair")
    assert_stands_at(rig, tops_m[:, 2])


def test_stands_on_angled_treads_off_center(rig):
    tread, (cos, sin) = COURSES["angled"].boxes[8], (np.cos(COURSE_ANGLE_RAD), np.sin(COURSE_ANGLE_RAD))
    top_m = tread.center_m[2] + tread.half_size_m[2]
    position_m = (tread.center_m[0] - 2.5 * sin - 0.04 * cos, 2.5 * cos - 0.04 * sin, top_m + 0.8)
    rig.write_state(position_m, make_quat(yaw_rad=COURSE_ANGLE_RAD), course="angled")
    assert_stands_at(rig, top_m)


@pytest.mark.parametrize(
    ("course", "x_m", "y_m", "floor_m"), [("stair", -3, 3, 0), ("gap", 10, -3, -1), ("flat", -50, 50, 0)]
)
def test_floor_height_follows_course(rig, course, x_m, y_m, floor_m):
    rig.write_state((x_m, y_m, floor_m + 0.8), course=course)
    assert_stands_at(rig, floor_m)


def test_toe_contact_at_capsule_ends(rig):
    """Leaning forward, half of the robots are 3 mm clear of the ground, and half 3 mm in it."""
    is_touching = np.arange(NUM_ENVS) % 2 == 0
    heights_m = compute_contact_height_m(rig, 0.8) + np.where(is_touching, -0.003, 0.003)
    rig.write_state(np.outer(heights_m, (0, 0, 1)), make_quat(pitch_rad=0.8))
    rig.run_steps(1)
    np.testing.assert_array_equal(rig["contact_force_n"][:, FEET, 2] > 1, np.stack([is_touching] * 2, 1))


def test_legs_collide_only_within_env(rig):
    is_crossed = np.arange(NUM_ENVS) % 2 == 0
    hip_roll = np.isin(rig.robot_model.motor_indices, 7).astype(float) - np.isin(rig.robot_model.motor_indices, 1)
    rig.write_state((0, 0, 3), joint_position_rad=rig.pose_rad + 0.145 * np.outer(is_crossed, hip_roll))
    rig.run_steps(1)
    forces_n = rig["contact_force_n"][:, FIRST_FOOT_LINK:]
    np.testing.assert_array_equal(forces_n[:, ::2, 1].sum(1) > 1, is_crossed)
    np.testing.assert_allclose(forces_n.sum(1), 0, atol=0.1)


def test_feet_slide_with_randomized_friction(rig):
    """Friction is measured by the impulse from the ramp, since contact forces may leave friction out."""
    cos, sin = np.cos(RAMP_RAD), np.sin(RAMP_RAD)
    normal, downhill = np.array([sin, 0, cos]), np.array([cos, 0, -sin])
    position_m = RAMP.center_m + (RAMP.half_size_m[2] + compute_contact_height_m(rig) - 0.001) * normal
    rig.write_state(position_m, make_quat(pitch_rad=RAMP_RAD), "ramp", linear_velocity_m_s=3 * downhill - 0.2 * normal)
    before_m_s = rig.compute_com_velocity_m_s()
    rig.run_steps(1)
    impulse_m_s = rig.compute_com_velocity_m_s() - before_m_s - STEP_S * GRAVITY_M_S2
    assert -(impulse_m_s @ downhill) / (impulse_m_s @ normal) == pytest.approx(
        [parameters.friction for parameters in PARAMETERS], abs=0.03
    )


def test_knees_slide_without_friction(rig):
    kneeling_rad = 2.2 * np.isin(rig.robot_model.motor_indices, (3, 9))
    height_m = compute_contact_height_m(rig, joint_position_rad=kneeling_rad) - 0.001
    rig.write_state((0, 0, height_m), joint_position_rad=kneeling_rad, linear_velocity_m_s=(1, 0, -0.5))
    rig.run_steps(1)
    assert (rig["contact_force_n"][:, FIRST_LEG_LINK:, 2].sum(1) > 100).all()
    np.testing.assert_allclose(rig.compute_com_velocity_m_s()[:, 0], 1, atol=0.005)


def test_write_state_affects_only_masked_envs(rig):
    def simulate(*masks):
        rig.write_random_state()
        rig.run_steps(4)
        for mask in masks:
            rig.write_random_state(seed=1, mask=mask)
        rig.run_steps(4)
        return np.hstack([rig[name] for name in STATE_FIELDS])

    first, second = np.arange(NUM_ENVS) == 1, np.isin(np.arange(NUM_ENVS), (4, 7))
    expected = np.where((first | second)[:, None], simulate(True), simulate())
    np.testing.assert_allclose(simulate(first, second), expected, atol=1e-3)


def test_write_state_clears_course_and_contacts(rig):
    rig.write_state((0, 0, 0.77), course="gap")
    rig.run_steps(4, hold_pose=True)
    assert rig["contact_force_n"][:, FEET, 2].any(1).all()
    rig.write_state((0, 0, 3))
    rig.run_steps(1)
    np.testing.assert_allclose(rig.get_velocities()[:, :3], [GRAVITY_M_S2 * STEP_S] * NUM_ENVS, atol=1e-3)
    assert not rig["contact_force_n"].any()
