"""The whole stack and the simulated G1 in one process, on simulated time and without ROS or DDS.

It uses the same classes and serialized Unitree messages as the live graph. Function calls replace the transport.
"""

from __future__ import annotations

import math
from typing import Callable

import numpy as np

from cap_control.controller.config import ControllerConfig
from cap_control.controller.state_machine import Controller
from cap_control.motor_link.link import MotorLink
from cap_control.motor_link.protocol import LinkReport
from cap_core.bundle.session import Provider
from cap_core.bundle.storage import Bundle
from cap_core.camera.intrinsics import NETWORK_CAMERA
from cap_core.errors import CapError
from cap_core.messages import ControlRecord, StepRequest
from cap_core.robot.observation import CONTROL_PERIOD_S, TICK_PERIOD_S
from cap_core.utils.log_events import LogEvent
from cap_core.utils.process import LoopRate
from cap_evaluation.trial_recorder import TrialRecorder
from cap_perception.world_model.inference import WorldModel
from cap_sim.config import OperatorMode, SceneConfig
from cap_sim.emulator.simulation import Simulation
from cap_sim.rendering.depth_camera import FRAME_PERIOD_S
from cap_sim.scene.builder import PHYSICS_STEP_S, PHYSICS_STEPS_PER_CONTROL_STEP
from cap_sim.trial import TrialOutcome

START_TIMEOUT_S = 12.0
"""Simulated time within which the robot must start to walk."""


class ClosedLoop:
    """One trial, which starts with the robot hanging from the gantry."""

    def __init__(
        self,
        bundle: Bundle,
        scene: SceneConfig,
        provider: Provider = "cpu",
        operator_mode: OperatorMode = "course",
        record_video: bool = False,
    ) -> None:
        self.simulation = Simulation(scene, operator_mode, bundle.manifest.commands, record_video)
        self.controller = Controller(bundle, ControllerConfig(provider=provider), session=0)
        self.link = MotorLink(self.controller.link_config, now_s=0.0)
        self.world_model = WorldModel(bundle, provider)
        self.on_physics_step: Callable[[], object] | None = None
        """Called after each physics step."""
        self.on_capture: Callable[[np.ndarray | None], object] | None = None
        """Called with each rendered depth image ([H, W] uint16, mm), or with None if a fault dropped it."""
        self.recorder: TrialRecorder | None = None
        self.world_model_enabled = True
        """While False, step requests go unanswered, as if the world-model node had died."""
        self._link_report: LinkReport | None = None

    def step(self) -> ControlRecord:
        """Run one control step with its physics steps, then the world model if the controller requested it."""
        robot = self.simulation.robot
        output = self.controller.tick(robot.time_s, self._link_report)
        self.link.on_targets(output.targets)
        if self.recorder:
            self.recorder.on_control(robot.time_s, self.controller, self._link_report, output)
        self.link.monitor.arming_check.on_factory_mode(robot.time_s, 0, robot.firmware.check_mode())
        self.link.monitor.battery = (robot.time_s, robot.firmware.battery_percent)
        self.simulation.operator.on_control_record(output.record)
        for _ in range(PHYSICS_STEPS_PER_CONTROL_STEP):
            self._step_physics()
        if output.request and self.world_model_enabled:
            self._step_world_model(output.request)
        return output.record

    def run_until_walking(self, after_step: Callable[[], object] = lambda: None) -> None:
        """Step until the operator releases the walking robot from the gantry, calling `after_step` after each step."""
        while self.simulation.operator.walk_start_s is None:
            if self.simulation.robot.time_s > START_TIMEOUT_S:
                most_severe_event = max(reversed(self.drain_log_events()), key=lambda event: event.level)
                raise CapError(
                    f"The robot did not start to walk within {START_TIMEOUT_S:g} s. {most_severe_event.message}"
                )
            self.step()
            after_step()

    def run(self, real_time: bool = False) -> TrialOutcome:
        """Run the trial until it terminates. With `real_time`, the wall clock paces the control steps."""
        after_step = LoopRate(CONTROL_PERIOD_S).wait if real_time else lambda: None
        self.run_until_walking(after_step)
        while self.simulation.outcome is None:
            self.step()
            after_step()
        return self.simulation.outcome

    def drain_log_events(self) -> list[LogEvent]:
        """Remove and return the pending log events of the motor link, followed by those of the controller."""
        return self.link.log_events.drain() + self.controller.log_events.drain()

    def _step_physics(self) -> None:
        simulation, robot = self.simulation, self.simulation.robot
        if command_payload := self.link.compute_command(robot.time_s):
            simulation.on_command(command_payload)
        state_payload = simulation.step()
        if self.on_physics_step:
            self.on_physics_step()
        now_s = robot.time_s
        if state_payload:
            self.link.on_state(now_s, state_payload)
        self._link_report = self.link.make_report(now_s)
        # The world model reads only the frame nearest to its tick, one in three, so the others are not rendered.
        is_near_tick = abs(math.remainder(now_s, TICK_PERIOD_S)) <= (FRAME_PERIOD_S + PHYSICS_STEP_S) / 2
        if simulation.is_frame_due and is_near_tick:
            self._capture_frame(now_s)

    def _capture_frame(self, now_s: float) -> None:
        depth_mm = self.simulation.capture_depth_mm()
        if self.on_capture:
            self.on_capture(depth_mm)
        if depth_mm is not None:
            image_id = self.recorder.on_frame(now_s, depth_mm, NETWORK_CAMERA) if self.recorder else ""
            self.world_model.on_frame(now_s, now_s, depth_mm, NETWORK_CAMERA, image_id)

    def _step_world_model(self, request: StepRequest) -> None:
        now_s, frame_buffer = self.simulation.robot.time_s, self.simulation.frame_buffer
        result = self.world_model.step(request)
        self.controller.latent_exchange.on_latent(result.latent)
        assessment = self.world_model.assess_depth(result)
        self.controller.on_depth_health(assessment.depth_health)
        if self.recorder:
            self.recorder.on_perception(now_s, result.latent, assessment.depth_health)
        if frame_buffer:
            frame_buffer.add_input(now_s, result.depth_m)
            if assessment.denoised_m is not None:
                frame_buffer.add_denoised(now_s, assessment.denoised_m)
