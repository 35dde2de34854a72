"""The progress of a run through its budget, and the reward weights and learning rates that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from cap_core.utils.public_keys import public_field
from cap_training.algorithms.ppo import MIN_LEARNING_RATE
from cap_training.config import TrainConfig
from cap_training.envs.mdp.rewards import REWARD_TERMS

_FINAL_LEARNING_RATE, _FINAL_ENTROPY_FRACTION = 3e-5, 0.2
_TEACHER_FADE_FRACTION = 2 / 3
"""The final part of `teacher_samples`, in which `teacher_ratio` falls from 1 to 0."""


@dataclass(frozen=True)
class TrainingProgress:
    """The counters of a run. They are stored in the checkpoint header."""

    iteration: int = public_field("iteration", default=0)
    samples: int = public_field("samples", default=0)
    elapsed_s: float = public_field("elapsed_s", default=0.0)
    penalty_ramp: float = public_field("ramp", default=0.0)
    """From 0 to 1 as the penalties rise to their full weight. It never decreases, even if the budget is extended."""
    pretrained_samples: int = public_field("earlier_samples", default=0)
    """The samples on which the run's initial weights were trained."""

    @property
    def total_samples(self) -> int:
        """The samples of this run and of its initial weights."""
        return self.pretrained_samples + self.samples

    def get_progress_fraction(self, config: TrainConfig) -> float:
        """Return the used fraction of the budget, in [0, 1]. With two budgets, it is the larger fraction."""
        usage = (self.samples, config.samples), (self.elapsed_s / 60, config.minutes)
        return min(1.0, max(used / budget for used, budget in usage if budget))

    def advance(self, config: TrainConfig, samples: int, elapsed_s: float) -> TrainingProgress:
        """Return the progress after one more iteration of `samples` control steps, which ends at `elapsed_s`."""
        progress = replace(self, iteration=self.iteration + 1, samples=self.samples + samples, elapsed_s=elapsed_s)
        penalty_ramp = _compute_ramp(progress.get_progress_fraction(config), config.schedule.ramp_fraction)
        return replace(progress, penalty_ramp=max(self.penalty_ramp, penalty_ramp))


class ScheduleValues(NamedTuple):
    """The scheduled hyperparameters of one iteration."""

    reward_weights: dict[str, float]
    """In the order of the reward registry."""
    max_learning_rate: float
    entropy_weight: float
    world_model_learning_rate: float
    teacher_ratio: float
    """The fraction of the environments whose actor reads ground-truth features."""


def compute_schedule(config: TrainConfig, progress: TrainingProgress) -> ScheduleValues:
    """Return the hyperparameters of the iteration that starts at `progress`."""
    schedule, ppo, progress_fraction = config.schedule, config.ppo, progress.get_progress_fraction(config)
    warmup_factor = _compute_ramp(progress.iteration + 1, schedule.warmup_iterations)
    anneal_factor = _compute_ramp(1 - progress_fraction, schedule.anneal_fraction)
    decay_factor = 1 - schedule.world_model_decay * progress_fraction
    annealed_rate = _lerp(min(_FINAL_LEARNING_RATE, ppo.max_learning_rate), ppo.max_learning_rate, anneal_factor**2)
    teacher_progress = _compute_ramp(progress.total_samples, schedule.teacher_samples)
    return ScheduleValues(
        reward_weights=_compute_reward_weights(config, progress.penalty_ramp if schedule.ramp_fraction else 1.0),
        max_learning_rate=min(annealed_rate, MIN_LEARNING_RATE ** (1 - warmup_factor) * annealed_rate**warmup_factor),
        entropy_weight=ppo.entropy_weight * _lerp(_FINAL_ENTROPY_FRACTION, 1, anneal_factor),
        world_model_learning_rate=config.world_model.learning_rate * warmup_factor * decay_factor,
        teacher_ratio=min(1.0, (1 - teacher_progress) / _TEACHER_FADE_FRACTION),
    )


def is_blind_phase(config: TrainConfig, progress: TrainingProgress) -> bool:
    """Return whether a switch trains its blind mode. The phases alternate, starting with the perceptive one (B.2)."""
    return config.method.switch != "none" and progress.iteration // config.method.switch_iterations % 2 == 1


def _compute_reward_weights(config: TrainConfig, penalty_ramp: float) -> dict[str, float]:
    weights = config.task.rewards.to_dict()
    for name, weight in weights.items():
        if weight < 0 and REWARD_TERMS[name].is_ramped:
            start = config.schedule.action_rate_start if name == "action_rate" else config.schedule.penalty_start
            weights[name] = weight * _lerp(start, 1, penalty_ramp)
    return weights


def _compute_ramp(value: float, length: float) -> float:
    """Return `value / length`, at most 1. A ramp of length 0 is always complete."""
    return min(1.0, value / length) if length else 1.0


def _lerp(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction
