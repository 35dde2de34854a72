"""The training loop, with periodic logging, checkpoints and evaluations, and the final export of a bundle."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import Any, Callable

import msgspec

from cap_core.bundle.manifest import Provenance
from cap_core.termination import TerminationReason
from cap_core.utils.process import StopSignal
from cap_core.utils.public_keys import to_document
from cap_training.checkpoints import file_names
from cap_training.checkpoints.checkpoint import save_checkpoint
from cap_training.checkpoints.export import export_bundle, get_current_commit
from cap_training.envs.specs import compute_command_ranges
from cap_training.evaluation.agents import make_torch_agent
from cap_training.evaluation.conditions import CONDITIONS
from cap_training.evaluation.scores import Scores, evaluate_agent
from cap_training.evaluation.switching import calibrate_switch
from cap_training.evaluation.trials import EvaluationProtocol
from cap_training.runners.base_trainer import BaseTrainer
from cap_training.runners.logger import Logger

EVALUATION_SEED = 1000
"""Differs from the seeds of `cap-evaluate`, so that selecting weights by these scores does not bias published ones."""


class _EvaluationInterruptedError(Exception):
    """Aborts an evaluation after a stop signal."""


class Runner:
    """Runs a trainer. All ranks use the slowest rank's clock and any rank's stop signal, so they branch alike.

    `on_checkpoint` is called with the trainer on every rank after each checkpoint.
    """

    def __init__(
        self,
        trainer: BaseTrainer,
        preset: str,
        run_directory: Path,
        stop_signal: StopSignal,
        on_checkpoint: Callable[[BaseTrainer], object] | None = None,
    ) -> None:
        self.trainer, self.run_directory = trainer, run_directory
        self._preset, self._stop_signal, self._on_checkpoint = preset, stop_signal, on_checkpoint
        self._commit = get_current_commit()
        self._logger: Logger | None = None

    def run(self) -> dict[str, Any]:
        """Train until the budget is used or a stop signal arrives, and return the `--json` result.

        In both cases, a checkpoint is written, and so is a bundle if the method is deployable.
        """
        trainer, run_directory = self.trainer, self.run_directory
        self.save_checkpoint()
        with contextlib.ExitStack() as stack:
            if trainer.process_group.is_main_process:
                config_json = msgspec.json.format(msgspec.json.encode(to_document(trainer.config)))
                (run_directory / file_names.CONFIG).write_bytes(config_json + b"\n")
                logger = Logger(run_directory / file_names.TENSORBOARD, trainer)
                self._logger = stack.enter_context(contextlib.closing(logger))
            self._run_iterations()
            self.save_checkpoint()
            trainer.env.close()
            fault_counts, scores = self._count_faults(), self._evaluate_policy()
        has_bundle, bundle_directory = trainer.config.method.is_deployable, run_directory / file_names.BUNDLE
        if trainer.process_group.is_main_process and has_bundle:
            commands = compute_command_ranges(trainer.config.task)
            export_bundle(bundle_directory, trainer.model, commands, self._make_provenance(scores))
        return {
            "finished": self._is_finished,
            "samples": trainer.progress.samples,
            "seconds": trainer.progress.elapsed_s,
            **fault_counts,
            "scores": scores,
            "checkpoint": str(run_directory / file_names.CHECKPOINT),
            "bundle": str(bundle_directory) if has_bundle else None,
        }

    def save_checkpoint(self) -> None:
        """Write a checkpoint, and then call `on_checkpoint`. All ranks must call this."""
        save_checkpoint(self.run_directory, self.trainer, self._preset)
        if self._on_checkpoint:
            self._on_checkpoint(self.trainer)

    @property
    def _is_finished(self) -> bool:
        return self.trainer.progress.get_progress_fraction(self.trainer.config) >= 1

    def _run_iterations(self) -> None:
        trainer, config, process_group = self.trainer, self.trainer.config, self.trainer.process_group
        last_checkpoint_s = last_evaluation_s = trainer.progress.elapsed_s
        start_s = time.monotonic() - trainer.progress.elapsed_s
        # Isaac Gym allows one simulation per process, so it can evaluate only after training.
        can_evaluate = config.sim == "mujoco"
        should_stop = self._is_finished
        while not should_stop:
            trainer.run_iteration()
            local_values = time.monotonic() - start_s, self._stop_signal.requested
            elapsed_s, stop_requested = process_group.all_gather(local_values).amax(0).tolist()
            trainer.progress = trainer.progress.advance(config, trainer.samples_per_iteration, elapsed_s)
            should_stop = stop_requested or self._is_finished
            self._log_iteration(should_stop or trainer.progress.iteration % config.monitor.log_iterations == 0)
            if should_stop:
                break
            if elapsed_s - last_checkpoint_s >= 60 * config.monitor.checkpoint_minutes:
                self.save_checkpoint()
                last_checkpoint_s = elapsed_s
            if can_evaluate and elapsed_s - last_evaluation_s >= 60 * config.monitor.evaluation_minutes:
                self._evaluate_policy()
                last_evaluation_s = process_group.all_gather([time.monotonic() - start_s]).max().item()

    def _log_iteration(self, include_metrics: bool) -> None:
        fault_counts = self._count_faults() if include_metrics else None  # A collective: ranks without a logger join.
        if self._logger:
            if fault_counts is not None:
                self._logger.log_metrics(fault_counts)
            self._logger.update_progress_bar()

    def _count_faults(self) -> dict[str, int]:
        """Return the counts since the start of the run, over all ranks, under their public keys."""
        trainer, env = self.trainer, self.trainer.env
        local_counts = [
            env.curriculum.termination_counts.numpy()[:, TerminationReason.DIVERGED].sum(),
            env.robot_state.overflow_count.numpy().sum(),
        ]
        diverged_count, overflow_count = trainer.process_group.all_gather(local_counts).sum(0).long().tolist()
        skipped_count = sum(int(optimizer.skipped_step_count) for optimizer in trainer.optimizers.values())
        return {"blow_ups": diverged_count, "contact_overflows": overflow_count, "skipped_updates": skipped_count}

    def _evaluate_policy(self) -> Scores:
        """Return the scores. They are empty if evaluation is disabled or interrupted, and on all ranks except 0."""
        config = self.trainer.config
        if self._logger and config.monitor.evaluation_trials:
            with contextlib.suppress(_EvaluationInterruptedError):
                self._check_stop_signal()
                protocol = EvaluationProtocol(
                    config.monitor.evaluation_trials, (EVALUATION_SEED,), config.sim, self._check_stop_signal
                )
                agent = calibrate_switch(make_torch_agent(self.trainer.model), protocol)
                scores = evaluate_agent(agent, CONDITIONS, protocol)
                self._logger.log_scores(scores)
                self._append_evaluation(scores)
                return scores
        return {}

    def _append_evaluation(self, scores: Scores) -> None:
        trainer = self.trainer
        record = {
            "minutes": trainer.progress.elapsed_s / 60,
            "samples": trainer.progress.total_samples,
            "device": f"{trainer.process_group.world_size} × {trainer.device.name}",
            "cells": scores,
        }
        with (self.run_directory / file_names.EVALUATIONS).open("ab") as file:
            file.write(msgspec.json.encode(record) + b"\n")

    def _check_stop_signal(self) -> None:
        if self._stop_signal.requested:
            raise _EvaluationInterruptedError

    def _make_provenance(self, scores: Scores) -> Provenance:
        trainer, progress = self.trainer, self.trainer.progress
        command = f"cap-evaluate --trials {trainer.config.monitor.evaluation_trials} --seeds {EVALUATION_SEED}"
        pretraining = (
            f", from weights that had seen {progress.pretrained_samples:,} steps" if progress.pretrained_samples else ""
        )
        return Provenance(
            description=(
                f"Trained by cap-train, with the preset '{self._preset}', for {progress.elapsed_s / 60:.1f} minutes on "
                f"{trainer.process_group.world_size} × {trainer.device.name}{pretraining}. Never run on a real robot."
            ),
            commit=self._commit,
            configuration=to_document(trainer.config),
            samples=progress.total_samples,
            scores={
                f"{command}: {condition}, {terrain}": {key: summary[key] for key in ("trials", "successes")}
                for condition, summaries in scores.items()
                for terrain, summary in summaries.items()
            },
        )
