"""Combines the simulated robot, camera, operator, fault injection and termination check."""

from __future__ import annotations

import numpy as np

from cap_core.bundle.manifest import CommandRanges
from cap_core.camera.preprocessing import to_millimeters
from cap_core.robot.observation import CONTROL_PERIOD_S
from cap_core.termination import TerminationReason
from cap_core.unitree.remote import STOP, Remote
from cap_sim.config import OperatorMode, SceneConfig
from cap_sim.depth_noise.corruption import corrupt_depth
from cap_sim.emulator.faults import FaultInjector
from cap_sim.emulator.operator import ScriptedOperator
from cap_sim.rendering.depth_camera import FRAME_PERIOD_S, DepthCamera
from cap_sim.rendering.frame_buffer import FrameBuffer
from cap_sim.scene.episode import sample_episode
from cap_sim.scene.robot import SimulatedG1
from cap_sim.trial import TrialOutcome, check_termination, has_fallen

_PRE_WALK_OFFSET_S = 1000.0
"""Until the walk starts, the corruption's time is shifted by this much, so that it is negative."""


class Simulation:
    """Exchanges the robot's serialized messages, and does no I/O. A message that a fault drops is returned as None."""

    def __init__(
        self, config: SceneConfig, operator_mode: OperatorMode, ranges: CommandRanges, record_video: bool = False
    ) -> None:
        self.episode = sample_episode(config)
        self.robot = SimulatedG1(config, self.episode)
        self.operator = ScriptedOperator(
            self.robot.firmware, self.robot.gantry, operator_mode, ranges, config.speed, config.blind_walk
        )
        self.fault_injector = FaultInjector(config.seed)
        self.outcome: TrialOutcome | None = None
        self.frame_buffer = FrameBuffer() if record_video else None
        self.is_frame_due = False
        """Whether the camera captures a frame at this step."""
        self._seed, self._is_trial = config.seed, operator_mode == "course"
        self._pending_fault = config.fault
        self._fault_x_m = self.episode.course.first_obstacle_x_m - config.fault_distance
        self._camera = DepthCamera(self.robot.model, self.episode.camera)
        self._next_frame_s = self.episode.frame_phase * FRAME_PERIOD_S
        self._next_termination_check_s = 0.0
        self.capture_depth_mm()  # Compiles the Warp kernel before any real-time deadline applies.

    @property
    def has_fallen(self) -> bool:
        """Whether the robot's current pose counts as a fall."""
        return has_fallen(self.episode.course, self.robot.position_m.tolist(), self.robot.quat_wxyz.tolist())

    def on_command(self, payload: bytes) -> None:
        """Handle a serialized `rt/lowcmd` message."""
        if self.fault_injector.should_deliver_packet():
            self.robot.on_command(payload)

    def step(self) -> bytes | None:
        """Advance by one physics step, and return the serialized `rt/lowstate` message."""
        robot = self.robot
        robot.step()
        if self._pending_fault != "none" and robot.position_m[0] >= self._fault_x_m:
            self.fault_injector.active_fault, self._pending_fault = self._pending_fault, "none"
        self.is_frame_due = robot.time_s >= self._next_frame_s
        if self.is_frame_due:
            self._next_frame_s += FRAME_PERIOD_S
        if self.frame_buffer is not None:
            self.frame_buffer.add_pose(robot.time_s, robot.data.qpos)
        if self._is_trial and self.outcome is None and robot.time_s >= self._next_termination_check_s:
            self._next_termination_check_s += CONTROL_PERIOD_S
            self._update_outcome()
        return self.fault_injector.encode_state(robot.firmware, robot.time_s, self.operator.update(robot.time_s))

    def capture_depth_mm(self) -> np.ndarray | None:
        """Render and corrupt the current depth image. It is uint16 [48, 64], in millimeters."""
        start_s = self.operator.walk_start_s
        time_s = self.robot.time_s
        time_s = time_s % _PRE_WALK_OFFSET_S - _PRE_WALK_OFFSET_S if start_s is None else time_s - start_s
        clean_m, episode = self._camera.render(self.robot.data), self.episode
        (depth_m,) = corrupt_depth(clean_m[None], [episode.severity], [episode.noise_seed], [time_s], d435=episode.d435)
        return self.fault_injector.filter_frame(to_millimeters(depth_m, 1))

    def _update_outcome(self) -> None:
        """If the trial has ended, set `outcome`, damp the robot and, unless it fell, attach it to the gantry."""
        robot, start_s = self.robot, self.operator.walk_start_s
        if start_s is None:
            return
        course, time_s = self.episode.course, robot.time_s - start_s
        reason = check_termination(course, robot.position_m.tolist(), robot.quat_wxyz.tolist(), time_s)
        if reason is TerminationReason.NONE:
            return
        stop_reasons = tuple(condition.name.lower() for condition in self.operator.stop_reasons)
        if reason is TerminationReason.TIMEOUT and stop_reasons:
            reason = TerminationReason.STOPPED
        x_m = float(robot.position_m[0])
        self.outcome = TrialOutcome(self._seed, course.difficulty, reason, x_m, time_s, stop_reasons)
        self.operator.hold_remote(Remote(STOP))
        if reason is not TerminationReason.FALL:
            robot.gantry.attach()
