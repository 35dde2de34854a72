"""Builds one MuJoCo model that holds the robot, its actuators, the gantry and the course."""

from __future__ import annotations

from pathlib import Path

import mujoco
import numpy as np

from cap_core.errors import CapError
from cap_core.robot import g1
from cap_core.robot.kinematics import FEET, PELVIS, TORSO
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.utils.settings import require_python_310
from cap_sim.config import SceneConfig
from cap_sim.scene.episode import Episode
from cap_sim.scene.g1_model import JOINT_FRICTION_NM, build_g1_xml
from cap_sim.terrains.courses import Course

PHYSICS_STEP_S = 0.002
PHYSICS_STEPS_PER_CONTROL_STEP = round(CONTROL_PERIOD_S / PHYSICS_STEP_S)
GANTRY_NAME = "cap_gantry"
"""Name of both the gantry's mocap body and its weld constraint."""
HIDDEN_GEOM_GROUP = 5
"""Geom group that neither the depth camera nor a video shows."""


def get_actuator_name(motor_index: int) -> str:
    """Return the name of a motor's actuator in the scene."""
    return f"cap_motor_{motor_index}"


def build_scene(config: SceneConfig, episode: Episode) -> mujoco.MjModel:
    """Compile the scene, with the built-in robot model or the one in `config.mjcf`."""
    require_python_310("Simulation")
    variant = g1.get_variant(config.mode_machine)
    try:
        if config.mjcf:
            spec = mujoco.MjSpec.from_file(str(Path(config.mjcf).expanduser().resolve()))
            _disable_imported_scene(spec)
        else:
            spec = mujoco.MjSpec.from_string(build_g1_xml(variant))
        _add_actuators(spec, variant)
        _add_gantry(spec)
        _add_course(spec, episode.course)
        spec.option.timestep = PHYSICS_STEP_S
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # Damping at kd 8 is stiff for a wrist.
        model = spec.compile()
        for name in (PELVIS, *FEET):
            model.body(name)
    except (ValueError, KeyError) as error:
        raise CapError(
            f"Cannot simulate {config.mjcf}: {str(error).strip()} "
            "Set mjcf to a MuJoCo model of the G1 that uses Unitree's joint and body names."
        ) from None
    model.geom_friction[:, 0] = episode.robot.friction
    model.body(TORSO).mass += episode.robot.payload_kg
    model.body(TORSO).ipos += episode.robot.com_shift_m
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def _disable_imported_scene(spec: mujoco.MjSpec) -> None:
    """Disable any floor, obstacles, lights and actuators that a model file defines."""
    for light in spec.lights:
        light.active = False
    for geom in spec.worldbody.geoms:
        geom.contype = geom.conaffinity = 0
        geom.group = HIDDEN_GEOM_GROUP
    for actuator in spec.actuators:
        actuator.gear = np.zeros(6)


def _add_actuators(spec: mujoco.MjSpec, variant: g1.Variant) -> None:
    """Add actuators with force = ctrl + biasprm[1] q + biasprm[2] dq. `Motors` sets the terms to Unitree's PD law."""
    joints = {joint.name: joint for joint in spec.joints}
    for motor_index in np.flatnonzero(variant.present).tolist():
        joint_name = g1.get_joint_name(motor_index)
        joint = joints.get(joint_name)
        if joint is None:
            raise ValueError(f"it has no {joint_name}, which mode_machine {variant.mode_machine} needs.")
        joint.armature = variant.rotor_inertia_kg_m2[motor_index]
        joint.frictionloss = JOINT_FRICTION_NM
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        spec.add_actuator(
            name=get_actuator_name(motor_index),
            target=joint.name,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            gaintype=mujoco.mjtGain.mjGAIN_FIXED,
            biastype=mujoco.mjtBias.mjBIAS_AFFINE,
            gainprm=np.eye(mujoco.mjNGAIN)[0],
            inheritrange=0,
            ctrllimited=mujoco.mjtLimited.mjLIMITED_FALSE,
            forcelimited=mujoco.mjtLimited.mjLIMITED_TRUE,
            forcerange=(-variant.torque_nm[motor_index], variant.torque_nm[motor_index]),
        )


def _add_gantry(spec: mujoco.MjSpec) -> None:
    spec.worldbody.add_body(name=GANTRY_NAME, mocap=True)
    weld = spec.add_equality(
        name=GANTRY_NAME,
        type=mujoco.mjtEq.mjEQ_WELD,
        objtype=mujoco.mjtObj.mjOBJ_BODY,
        name1=GANTRY_NAME,
        name2=TORSO,
        solref=(0.05, 1),
    )
    weld.data[:11] = (0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1)  # No anchor offset, coinciding frames, full torque.


def _add_course(spec: mujoco.MjSpec, course: Course) -> None:
    for index, box in enumerate(course.boxes):
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=box.center_m,
            size=box.half_size_m,
            quat=box.quat_wxyz,
            contype=1,
            conaffinity=1,
            rgba=(0.85, 0.62, 0.33, 1) if index else (0.25, 0.3, 0.37, 1),
        )
    spec.visual.headlight.ambient = (0.35, 0.35, 0.35)
    spec.visual.headlight.diffuse = (0.4, 0.4, 0.4)
    spec.worldbody.add_light(pos=(-20, -30, 60), dir=(0.35, 0.45, -1), diffuse=(0.5, 0.5, 0.5), castshadow=False)
    spec.stat.extent = 4.0
