"""Shows the progress bar, and writes scalars and images for TensorBoard."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from cap_core.camera.intrinsics import FAR_M
from cap_core.robot.observation import DEPTH_SHAPE
from cap_core.termination import TerminationReason
from cap_sim.terrains import TERRAINS
from cap_training.envs.assignment import TERRAIN_NAMES
from cap_training.envs.mdp.terminations import TRAINING_REASONS
from cap_training.evaluation.scores import Scores, format_score_table
from cap_training.runners.base_trainer import BaseTrainer

_IMAGE_ROW_COUNT, _LOGS_PER_IMAGE = 6, 10


class Logger:
    """TensorBoard's step is the number of samples. The metrics cover the environments of rank 0."""

    def __init__(self, log_directory: Path, trainer: BaseTrainer) -> None:
        self._trainer, self._last_progress, self._log_count = trainer, trainer.progress, 0
        self._last_termination_counts = trainer.env.curriculum.termination_counts.numpy().copy()
        # `purge_step` hides the entries that a killed run wrote after its last checkpoint.
        self._writer = SummaryWriter(log_directory, purge_step=trainer.progress.samples + 1, flush_secs=20)
        self._progress_bar = tqdm(
            total=1.0,
            initial=trainer.progress.get_progress_fraction(trainer.config),
            bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            miniters=0,
        )

    def update_progress_bar(self) -> None:
        """Advance the progress bar to the trainer's progress."""
        progress_fraction = self._trainer.progress.get_progress_fraction(self._trainer.config)
        self._progress_bar.update(progress_fraction - self._progress_bar.n)

    def log_metrics(self, fault_counts: dict[str, int]) -> None:
        """Write the trainer's metrics and `fault_counts`. Every tenth call also writes depth images."""
        trainer, progress, last_progress = self._trainer, self._trainer.progress, self._last_progress
        steps_per_s = (progress.samples - last_progress.samples) / (progress.elapsed_s - last_progress.elapsed_s)
        scalars = {
            "run/steps_per_s": steps_per_s,
            "run/penalty_ramp": progress.penalty_ramp,
            **self._collect_env_metrics(),
            **trainer.compute_metrics(),
            **{f"faults/{name}": count for name, count in fault_counts.items()},
        }
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, progress.samples)
        if self._log_count % _LOGS_PER_IMAGE == 0 and trainer.config.method.perception == "world_model":
            image_grid = self._make_image_grid()
            self._writer.add_image("input, denoised, target", image_grid, progress.samples, dataformats="HW")
        self._last_progress, self._log_count = progress, self._log_count + 1
        levels = " ".join(
            f"{name} {level:.1f}"
            for name, (level, _) in trainer.get_mean_levels().items()
            if not TERRAINS[name].is_open_ground
        )
        steps = f"{tqdm.format_sizeof(progress.samples)} steps, {tqdm.format_sizeof(steps_per_s)}/s"
        metric = f"{trainer.progress_metric} {scalars[trainer.progress_metric]:.3g}"
        self._progress_bar.set_postfix_str(f"{steps}, {metric}, levels: {levels}", refresh=False)

    def log_scores(self, scores: Scores) -> None:
        """Write the results of an evaluation to TensorBoard and to stderr."""
        samples = self._trainer.progress.samples
        for condition, summaries in scores.items():
            self._writer.add_scalar(f"evaluation/{condition}_return", summaries["all"]["mean_return"], samples)
            for terrain, summary in summaries.items():
                self._writer.add_scalar(f"evaluation/{condition}_{terrain}", summary["success_rate"], samples)
        table = format_score_table(scores)
        self._progress_bar.write(f"Success rates in percent after {samples:,} steps:\n{table}", sys.stderr)

    def close(self) -> None:
        """Flush the TensorBoard file, and close the progress bar."""
        self._writer.close()
        self._progress_bar.close()

    def _collect_env_metrics(self) -> dict[str, float]:
        """Return the curriculum levels, and the success and termination rates since the last call."""
        scalars = {}
        for name, (terrain_level, noise_level) in self._trainer.get_mean_levels().items():
            scalars.update({f"level/{name}": terrain_level, f"noise_level/{name}": noise_level})
        total_counts = self._trainer.env.curriculum.termination_counts.numpy().copy()
        counts, self._last_termination_counts = total_counts - self._last_termination_counts, total_counts
        for name, terrain_counts in zip(TERRAIN_NAMES, counts):
            if terrain_counts.any():
                scalars[f"success/{name}"] = terrain_counts[TerminationReason.SUCCESS] / terrain_counts.sum()
        if counts.any():
            for reason in TRAINING_REASONS:
                if reason != TerminationReason.NONE:
                    scalars[f"ending/{reason.key}"] = counts[:, reason].sum() / counts.sum()
        return scalars

    @torch.no_grad()
    def _make_image_grid(self) -> np.ndarray:
        """Return the input, denoised and target depth of some environments, [rows × 48, 3 × 64], divided by FAR_M."""
        env, (deter, stoch) = self._trainer.env, self._trainer.get_latent()
        row_count = min(_IMAGE_ROW_COUNT, len(env.target_depth_m))
        (denoised_m,) = self._trainer.model.run_decoder(deter[:row_count], stoch[:row_count])
        rows_m = torch.cat([env.depth_m[:row_count], denoised_m, env.target_depth_m[:row_count]], 2)
        return (rows_m.reshape(row_count * DEPTH_SHAPE[0], -1) / FAR_M).cpu().numpy()
