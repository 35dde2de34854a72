"""Settings of a training run. No config module imports torch, so `--help` and usage errors return immediately."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from cap_core.errors import CapError
from cap_core.utils.settings import check_settings, setting
from cap_training.algorithms.adaptation_config import AdaptConfig
from cap_training.algorithms.config import FaultConfig, PpoConfig, ScheduleConfig, VaeConfig, WorldModelConfig
from cap_training.envs.config import TaskConfig
from cap_training.evaluation.conditions import require_equal_split
from cap_training.networks.config import MethodConfig
from cap_training.physics.backends import Simulator

DeviceKind = Literal["auto", "cuda", "cpu"]
MAX_ENVS = 2**18
MAX_STORED_STEPS, MAX_REPLAY_FRAMES = 2**24, 2**22
"""Capacity limits of the rollout storage and the replay buffer. At its limit, each takes tens of gigabytes."""
MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class DeviceConfig:
    """The compute device and its optimizations."""

    kind: DeviceKind = setting("auto", "Compute device. `auto` selects a GPU if torch finds one.")
    compile: Optional[bool] = setting(None, "Compile the networks with torch.compile. If unset, only on a GPU.")
    bfloat16: Optional[bool] = setting(None, "Use mixed precision. If unset, only on a GPU that supports bfloat16.")
    graphs: bool = setting(True, "On a GPU, replay the torch steps as CUDA graphs.")


@dataclass(frozen=True)
class MonitorConfig:
    """Logging, checkpoints and periodic evaluations. These settings do not affect training."""

    log_iterations: int = setting(10, "Iterations between TensorBoard entries.", (1, 10**6))
    checkpoint_minutes: float = setting(5.0, "Interval between checkpoints.", (0.0, 1e6))
    evaluation_minutes: float = setting(5.0, "Interval between evaluations. A run also ends with one.", (0.0, 1e6))
    evaluation_trials: int = setting(
        1024, "Trials in each of the three evaluation conditions. 0 disables evaluations.", (0, MAX_ENVS)
    )


@dataclass(frozen=True)
class TrainConfig:
    """All settings of a training run."""

    samples: Optional[float] = setting(
        3e9, "Budget in control steps, summed over all environments and processes.", (1, 1e15)
    )
    minutes: Optional[float] = setting(
        None, "Budget in wall-clock time. With both budgets, the run ends when either is reached.", (1e-3, 1e6)
    )
    seed: int = setting(0, "Random seed of the initial weights, the courses and all noise.", (0, MAX_SEED))
    num_envs: int = setting(16384, "Parallel environments per process.", (2, MAX_ENVS), key="worlds")
    sim: Simulator = setting("mujoco", "Physics backend: MuJoCo Warp or Isaac Gym Preview 4.")
    task: TaskConfig = field(default_factory=TaskConfig)
    method: MethodConfig = field(default_factory=MethodConfig)
    ppo: PpoConfig = field(default_factory=PpoConfig)
    vae: VaeConfig = field(default_factory=VaeConfig)
    world_model: WorldModelConfig = field(default_factory=WorldModelConfig)
    faults: FaultConfig = field(default_factory=FaultConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    adapt: AdaptConfig = field(default_factory=AdaptConfig)
    monitor: MonitorConfig = field(default_factory=MonitorConfig)
    device: DeviceConfig = field(default_factory=DeviceConfig)

    def validate(self) -> None:
        """Raise `CapError` if a value is out of range or conflicts with another."""
        check_settings(self)
        require_equal_split("--monitor.evaluation-trials", self.monitor.evaluation_trials)
        if self.samples is None and self.minutes is None:
            raise CapError("The run has no budget. Set --samples or --minutes.")
        self._validate_sizes()
        curriculum = self.task.curriculum
        if not any(curriculum.terrains.to_dict().values()):
            raise CapError("All of --task.curriculum.terrains are 0. Give at least one a positive weight.")
        if not any(curriculum.profile_weights):
            raise CapError("All of --task.curriculum.profiles are 0. Give at least one a positive weight.")
        self._validate_method()
        if self.adapt.enabled:
            self._validate_adaptation()

    def _validate_sizes(self) -> None:
        ppo, world_model = self.ppo, self.world_model
        if self.num_envs % ppo.minibatches:
            raise CapError(f"--worlds is {self.num_envs}; make it a multiple of --ppo.minibatches, {ppo.minibatches}.")
        if world_model.sequence_length > world_model.replay_ticks:
            raise CapError(
                f"--world-model.ticks is {world_model.sequence_length}, but --world-model.replay-ticks is "
                f"{world_model.replay_ticks}. A sequence must fit in the replay buffer."
            )
        step_count = self.num_envs * ppo.steps
        if step_count > MAX_STORED_STEPS:
            raise CapError(
                f"--worlds times --ppo.steps is {step_count}, which exceeds the limit of {MAX_STORED_STEPS}."
            )
        frame_count = min(self.num_envs, world_model.num_replay_envs) * world_model.replay_ticks
        if frame_count > MAX_REPLAY_FRAMES:
            raise CapError(
                f"--world-model.replay-worlds times --world-model.replay-ticks is {frame_count}, "
                f"which exceeds the limit of {MAX_REPLAY_FRAMES}."
            )

    def _validate_method(self) -> None:
        method, has_supervised_features = self.method, self.world_model.feature_weight > 0
        if method.switch != "none" and (method.perception, method.history) != ("world_model", "vae"):
            raise CapError(
                "--method.switch chooses between two latents: use --method.perception world_model --method.history vae."
            )
        if has_supervised_features and not method.is_recurrent:
            raise CapError(
                f"--world-model.feature-weight needs a recurrent model, but --method.perception is {method.perception}."
            )
        for flag, value in (
            ("--ppo.symmetry-weight", self.ppo.symmetry_weight),
            ("--schedule.teacher-samples", self.schedule.teacher_samples),
        ):
            if value > 0 and not has_supervised_features:
                raise CapError(f"{flag} needs supervised features. Set --world-model.feature-weight above 0.")

    def _validate_adaptation(self) -> None:
        if not self.method.is_deployable:
            raise CapError("Adaptation needs --method.perception world_model and --method.switch none.")
        frame_count = self.num_envs * self.world_model.replay_ticks
        if frame_count > MAX_REPLAY_FRAMES:
            raise CapError(
                f"--worlds times --world-model.replay-ticks is {frame_count}, "
                f"which exceeds the adaptation limit of {MAX_REPLAY_FRAMES}."
            )
