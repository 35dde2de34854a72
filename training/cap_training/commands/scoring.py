"""The options and the setup that `cap-evaluate` and `cap-compare` have in common."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Iterator, Sequence, Tuple

from cap_core.bundle.session import Provider
from cap_core.errors import CapError
from cap_core.utils.cli import Command
from cap_core.utils.settings import check_settings, require_range, setting
from cap_training.config import MAX_ENVS, MAX_SEED, DeviceConfig, DeviceKind
from cap_training.evaluation.conditions import EVALUATION_SEEDS, PAPER_TRIAL_COUNT, require_equal_split
from cap_training.physics.backends import Simulator, load_backend

if TYPE_CHECKING:
    from cap_training.device import Device
    from cap_training.evaluation.trials import EvaluationProtocol


@dataclass(frozen=True)
class ScoringCommand(Command):
    """The trial count, seeds, device and simulator of an evaluation."""

    trial_count: int = setting(PAPER_TRIAL_COUNT, "Trials per condition and seed.", (1, MAX_ENVS), key="trials")
    seeds: Tuple[int, ...] = setting(
        EVALUATION_SEEDS, "Each seed determines the courses, robots and noise, independently of the policy."
    )
    multipliers: Tuple[float, ...] = setting(
        (),
        "Multipliers of a Binary-switch policy's calibrated threshold: one to use, or several to search. "
        "If unset, those of the policy's method.",
    )
    device: DeviceKind = setting("auto", "The compute device. `auto` selects a GPU if torch finds one.")
    sim: Simulator = setting("mujoco", "The physics backend: MuJoCo Warp, or Isaac Gym Preview 4.")
    provider: Provider = setting("cpu", "The ONNX Runtime execution provider, if the policy is a bundle.")

    @property
    def caption(self) -> str:
        """The units and the sample size of the result tables."""
        return (
            "Success in percent [95% interval]. "
            f"Trials per condition and seed: {self.trial_count}. Seeds: {len(self.seeds)}."
        )

    @contextlib.contextmanager
    def start_evaluation(self, condition_count: int) -> Iterator[tuple[Device, EvaluationProtocol]]:
        """Validate the options, then import the simulator and torch, and show a progress bar for `condition_count`."""
        check_settings(self)
        require_equal_split("--trials", self.trial_count)
        require_distinct("--seeds", self.seeds)
        for seed in self.seeds:
            require_range("--seeds", seed, 0, MAX_SEED)
        for multiplier in self.multipliers:
            require_range("--multipliers", multiplier, 1e-3, 1e6)
        load_backend(self.sim)

        from tqdm import tqdm

        from cap_training.device import Device, explain_out_of_memory
        from cap_training.evaluation.trials import EPISODE_TICKS, EvaluationProtocol

        tick_count = condition_count * len(self.seeds) * EPISODE_TICKS
        device = Device(DeviceConfig(kind=self.device))
        progress_bar = tqdm(total=tick_count, unit="tick", leave=False, disable=None)
        with explain_out_of_memory("--trials", self.trial_count), progress_bar:
            yield device, EvaluationProtocol(self.trial_count, self.seeds, self.sim, progress_bar.update)


def require_distinct(name: str, values: Sequence[object]) -> None:
    """Raise `CapError` if `values` is empty or has duplicates. `name` is the subject of the message."""
    if not values or len(set(values)) < len(values):
        raise CapError(f"{name} needs at least one value and no duplicates, but is {list(values)}.")
