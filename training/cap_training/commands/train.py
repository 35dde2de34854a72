"""The command `cap-train`. It imports torch only after it has validated the command line."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, Sequence

from cap_core.errors import CapError
from cap_core.utils.cli import CommandResult, run_cli
from cap_core.utils.process import StopSignal
from cap_training.checkpoints import file_names
from cap_training.checkpoints.run_directory import lock_run_directory, require_unused_directory
from cap_training.commands import EXTRA
from cap_training.commands.options import RunOptions, parse_arguments, parse_run_options, require_resumable_config
from cap_training.config import TrainConfig
from cap_training.physics.backends import load_backend
from cap_training.presets import PRESETS

if TYPE_CHECKING:
    from cap_training.checkpoints.archive import Archive
    from cap_training.checkpoints.weights import Weights
    from cap_training.runners.base_trainer import BaseTrainer


class _RunInputs(NamedTuple):
    """The validated settings of a run, and the weights or the checkpoint from which it starts."""

    preset: str
    config: TrainConfig
    initial_weights: Weights | None = None
    teacher_weights: Weights | None = None
    checkpoint: Archive | None = None


def train(arguments: Sequence[str], on_checkpoint: Callable[[BaseTrainer], object] | None = None) -> CommandResult:
    """Run `cap-train` with `arguments`. Every rank calls `on_checkpoint` after each checkpoint is saved."""
    run_options = parse_run_options(arguments)
    preset, run_directory = run_options.preset or "default", run_options.run_directory
    options, config = parse_arguments(arguments, PRESETS[preset])
    if run_directory is None:
        raise CapError("Specify the run directory with --out.")
    if run_options.resume:
        inputs = _prepare_resumed_run(arguments, run_options.preset, run_directory)
    else:
        inputs = _prepare_new_run(arguments, preset, options, config)
    return _run_training(inputs, run_directory, on_checkpoint)


def _prepare_new_run(arguments: Sequence[str], preset: str, options: RunOptions, config: TrainConfig) -> _RunInputs:
    """Validate `config`, and read the weights of --init and --teacher. An adaptation inherits settings from them."""
    config.validate()
    load_backend(config.sim)
    if options.teacher_source is not None and not config.adapt.enabled:
        raise CapError("--teacher is only read by --preset adapt. Use that preset, or omit --teacher.")
    if options.init_source is None:
        if config.adapt.enabled:
            raise CapError("Adaptation needs trained weights. Specify them with --init, such as --init default.")
        return _RunInputs(preset, config)

    from cap_training.checkpoints.inheritance import inherit_settings, require_same_policy
    from cap_training.checkpoints.weights import read_weights

    if not config.adapt.enabled:
        return _RunInputs(preset, config, read_weights(options.init_source, config.method))
    initial_weights = teacher_weights = read_weights(options.init_source)
    if options.teacher_source is not None:
        teacher_weights = read_weights(options.teacher_source, initial_weights.method)
    _, config = parse_arguments(arguments, inherit_settings(PRESETS[preset], initial_weights, teacher_weights))
    config.validate()
    require_same_policy(config, initial_weights, teacher_weights)
    return _RunInputs(preset, config, initial_weights, teacher_weights)


def _prepare_resumed_run(arguments: Sequence[str], requested_preset: str | None, run_directory: Path) -> _RunInputs:
    """Read the checkpoint in `run_directory`, and apply `arguments` to its saved settings."""
    if not (run_directory / file_names.CHECKPOINT).exists():
        raise CapError(f"Nothing to resume: {run_directory} has no {file_names.CHECKPOINT}.")

    from cap_training.checkpoints.archive import read_archive
    from cap_training.checkpoints.checkpoint import load_saved_config

    checkpoint = read_archive(run_directory / file_names.CHECKPOINT)
    preset, saved_config = checkpoint.header.preset, load_saved_config(checkpoint)
    if requested_preset not in (None, preset):
        raise CapError(f"--preset is {requested_preset}, but the run was started with {preset}. Omit it to resume.")
    _, config = parse_arguments(arguments, saved_config)
    require_resumable_config(config, saved_config)
    config.validate()
    load_backend(config.sim)
    return _RunInputs(preset, config, checkpoint=checkpoint)


def _run_training(
    inputs: _RunInputs, run_directory: Path, on_checkpoint: Callable[[BaseTrainer], object] | None
) -> CommandResult:
    from cap_training.distributed import ProcessGroup

    preset, config, initial_weights, teacher_weights, checkpoint = inputs
    process_group = ProcessGroup.from_environment()
    if process_group.is_main_process and not checkpoint:
        require_unused_directory(run_directory)

    from cap_training.checkpoints.checkpoint import restore_checkpoint
    from cap_training.device import Device, explain_out_of_memory
    from cap_training.runners.adaptation_trainer import AdaptationTrainer
    from cap_training.runners.ppo_trainer import PpoTrainer
    from cap_training.runners.runner import Runner

    device = Device(config.device, process_group.local_rank)
    with contextlib.ExitStack() as stack:
        if process_group.is_main_process:
            stack.enter_context(lock_run_directory(run_directory))
            if not checkpoint:  # Another run may have written to the directory before the lock was acquired.
                require_unused_directory(run_directory)
            hardware = f"{process_group.world_size} × {device.name}"
            print(f"Training '{preset}' in {config.num_envs} environments on {hardware}.", file=sys.stderr)
        stack.enter_context(explain_out_of_memory("--worlds", config.num_envs))
        process_group.connect(device.is_gpu)
        trainer = (
            AdaptationTrainer(config, device, process_group, initial_weights, teacher_weights)
            if config.adapt.enabled
            else PpoTrainer(config, device, process_group, initial_weights)
        )
        if checkpoint:
            restore_checkpoint(trainer, checkpoint)
            checkpoint.tensors.clear()  # They would otherwise hold about 1 GB until the run ends.
        stop_signal = StopSignal(honor_nohup=True)
        results = Runner(trainer, preset, run_directory, stop_signal, on_checkpoint).run()
        process_group.disconnect()
    if not process_group.is_main_process:
        return CommandResult({}, "", stop_signal.exit_code)
    return CommandResult(results, _format_results(results, run_directory), stop_signal.exit_code)


def _format_results(results: dict[str, Any], run_directory: Path) -> str:
    status = "Finished" if results["finished"] else "Stopped; continue with --resume"
    summary = (
        f"{status}. {results['samples']:,} steps in {results['seconds']:.0f} s. "
        f"Diverged episodes: {results['blow_ups']}. Contact overflows: {results['contact_overflows']}. "
        f"Skipped updates: {results['skipped_updates']}."
    )
    if results["bundle"]:
        return f"{summary}\nBundle: {results['bundle']}"
    return f"{summary}\nA baseline has no bundle. Evaluate its run directory: {run_directory}"


def main() -> None:
    """Run `cap-train`."""
    run_cli("cap-train", lambda: train(sys.argv[1:]), EXTRA)
