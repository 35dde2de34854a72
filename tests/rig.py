"""Runs the controller, the motor link and the world model on simulated time, against a robot without physics."""

import logging

import numpy as np

from cap_control.controller.config import ControllerConfig
from cap_control.controller.state_machine import Controller
from cap_control.motor_link.link import MotorLink
from cap_core.bundle.session import POLICY
from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.messages import ControllerState
from cap_core.robot import g1
from cap_core.robot.observation import COMMAND, CONTROL_PERIOD_S
from cap_core.unitree import remote
from cap_core.unitree.remote import Remote
from cap_core.unitree.serialization import LowCmd, LowState
from cap_perception.world_model.inference import WorldModel


def render_floor_depth(pitch_rad=g1.CAMERA_PITCH_RAD, height_m=1.25):
    """Return the depth image [48, 64], in m, of a level floor in the network's camera."""
    forward, _, up = np.moveaxis(NETWORK_CAMERA.compute_rays(), -1, 0)
    return (height_m / (forward * np.sin(pitch_rad) - up * np.cos(pitch_rad))).astype(np.float32)


class Rig:
    """Tests inject faults by setting attributes, and then call `step`.

    Attributes:
        robot_state: Sent to the link in every step, while `state_enabled`.
        remote: The remote's sticks and buttons. None for no signal.
        factory_mode: The motion switcher's (code, name). None for no response.
        battery_percent: None for no battery messages.
        image_m: The camera's image [48, 64]. Noise is added to it while `camera_noise_enabled`.
        action_override: Unless None, replaces each element of the policy's action.
        joints_track_targets: Whether the joints reach their targets instantly, until the robot walks.
        commands: The link's `LowCmd` in each step, or None if it sent nothing.
    """

    def __init__(self, bundle, mode_machine=5, **parameters):
        self._policy = bundle.open_session(POLICY)
        self.controller = Controller(bundle, ControllerConfig(**parameters), session=7, policy=self._run_policy)
        self.link = MotorLink(self.controller.link_config, 0.0)
        self.world_model = WorldModel(bundle)
        self.robot_state = LowState()
        self.robot_state.mode_machine, self.robot_state.quat_wxyz[0] = mode_machine, 1
        self.remote = Remote()
        self.factory_mode, self.battery_percent, self.image_m = (0, ""), 90, render_floor_depth()
        self.action_override = None
        self.state_enabled = self.controller_enabled = self.world_model_enabled = self.latents_enabled = True
        self.camera_enabled = self.camera_noise_enabled = self.joints_track_targets = True
        self.now_s = 0.0
        self.commands, self.records, self.requests = [], [], []
        self.report = None
        self._rng = np.random.default_rng(0)

    @property
    def state(self):
        return self.controller.state

    @property
    def velocity_command(self):
        """The policy's latest [vx, vy, yaw rate]."""
        return self.records[-1].proprio[COMMAND].tolist()

    def step(self, count=1):
        """Run `count` control steps."""
        for _ in range(count):
            self.now_s += CONTROL_PERIOD_S
            if self.factory_mode:
                self.link.monitor.arming_check.on_factory_mode(self.now_s, *self.factory_mode)
            if self.battery_percent is not None:
                self.link.monitor.battery = (self.now_s, self.battery_percent)
            if self.state_enabled:
                self.robot_state.tick_ms[...] = round(1000 * self.now_s)
                self.robot_state.remote[:] = self.remote.encode() if self.remote else 0
                self.link.on_state(self.now_s, self.robot_state.encode())
            self.report = self.link.make_report(self.now_s)
            if self.camera_enabled:
                self._run_camera()
            if self.controller_enabled:
                self._run_controller()
            self._run_link()

    def press(self, buttons):
        """Press and release `buttons` with centered sticks, in three steps."""
        for self.remote in (Remote(), Remote(buttons), Remote()):
            self.step()

    def arm(self):
        self.step(60)
        self.press(remote.ARM)
        return self

    def stand_up(self):
        self.arm().press(remote.STAND_UP)
        self.step(110)
        return self

    def start_walking(self):
        self.stand_up().press(remote.WALK)
        self.step(20)
        assert self.state is ControllerState.WALKING
        return self

    def is_damping(self):
        """Return whether the latest command has kp = 0, no torque, and kd = 8 on every enabled motor."""
        command = self.commands[-1]
        enabled = command.motor_mode == 1
        return enabled.any() and not (command.kp.any() or command.tau_nm.any()) and (command.kd[enabled] == 8).all()

    def drain_warnings(self):
        sources = (self.link, self.controller, self.world_model)
        events = [event for source in sources for event in source.log_events.drain()]
        return [event.message for event in events if event.level > logging.INFO]

    def _run_policy(self, **inputs):
        outputs = self._policy(**inputs)
        if self.action_override is not None:
            outputs["action"].fill(self.action_override)
        return outputs

    def _run_camera(self):
        noise = self._rng.uniform(0.998, 1.002, (48, 64)).astype(np.float32) if self.camera_noise_enabled else 1
        self.world_model.on_frame(self.now_s, self.now_s, self.image_m * noise, NETWORK_CAMERA)

    def _run_controller(self):
        output = self.controller.tick(self.now_s, self.report)
        self.link.on_targets(output.targets)
        self.records.append(output.record)
        if output.request:
            self.requests.append(output.request)
            if self.world_model_enabled:
                result = self.world_model.step(output.request)
                if self.latents_enabled:
                    self.controller.latent_exchange.on_latent(result.latent)
                self.controller.on_depth_health(self.world_model.assess_depth(result).depth_health)

    def _run_link(self):
        payload, command = self.link.compute_command(self.now_s), LowCmd()
        if payload:
            command.decode(payload)
            if self.joints_track_targets and command.kp.any() and self.state is not ControllerState.WALKING:
                self.robot_state.q_rad[:] = command.q_rad
        self.commands.append(command if payload else None)
