"""Saves a trainer's state, and restores it so that training continues bit for bit."""

from __future__ import annotations

from pathlib import Path

import msgspec
from torch import Tensor

from cap_core.errors import CapError
from cap_core.utils.public_keys import to_document
from cap_training.checkpoints import file_names
from cap_training.checkpoints.archive import Archive, Header, require_matching_shapes, write_archive
from cap_training.checkpoints.migration import load_config, migrate_tensors
from cap_training.checkpoints.tensor_names import MODEL_PREFIX, PER_RANK_PREFIX, get_stored_name, to_stored_names
from cap_training.config import TrainConfig
from cap_training.runners.base_trainer import BaseTrainer

_RNG_STATE = get_stored_name("rng_state")


def save_checkpoint(run_directory: Path, trainer: BaseTrainer, preset: str) -> None:
    """Write the checkpoint, and the weights file with only the networks in float16. All ranks must call this."""
    process_group, checkpoint_path = trainer.process_group, run_directory / file_names.CHECKPOINT
    per_rank_tensors = process_group.gather(_get_local_tensors(trainer))
    if not process_group.is_main_process:
        return
    shared_tensors = to_stored_names(trainer.get_shared_state())
    if not all(tensor.isfinite().all() for tensor in shared_tensors.values()):
        raise CapError(f"Training has diverged, so {checkpoint_path} was not updated. Lower a learning rate.")
    header = Header(
        preset=preset,
        config=to_document(trainer.config),
        progress=trainer.progress,
        mean_levels=trainer.get_mean_levels(),
        world_size=process_group.world_size,
        on_gpu=trainer.device.is_gpu,
    )
    write_archive(checkpoint_path, header, {**shared_tensors, **per_rank_tensors})
    weights = {name: tensor.half() for name, tensor in shared_tensors.items() if name.startswith(MODEL_PREFIX)}
    write_archive(run_directory / file_names.WEIGHTS, header, weights)


def load_saved_config(checkpoint: Archive) -> TrainConfig:
    """Return the settings with which `checkpoint` was written."""
    try:
        return load_config(checkpoint.header.config)
    except msgspec.ValidationError as error:
        raise CapError(f"{checkpoint.path} has incompatible settings: {error}. Start from it with --init.") from None


def restore_checkpoint(trainer: BaseTrainer, checkpoint: Archive) -> None:
    """Load `checkpoint` into a new trainer. The RNG state is restored only on the same kind of device, GPU or CPU."""
    header, process_group = checkpoint.header, trainer.process_group
    if header.world_size != process_group.world_size:
        raise CapError(
            f"{checkpoint.path} was written by {header.world_size} processes, and this run has "
            f"{process_group.world_size}. Use the same number, or start a new run from it with --init."
        )
    saved_tensors = {
        name: tensor[process_group.rank] if name.startswith(PER_RANK_PREFIX) else tensor
        for name, tensor in checkpoint.tensors.items()
    }
    live_tensors = {**to_stored_names(trainer.get_shared_state()), **_get_local_tensors(trainer)}
    if header.on_gpu != trainer.device.is_gpu:
        saved_tensors[_RNG_STATE] = live_tensors[_RNG_STATE]
    saved_tensors = migrate_tensors(saved_tensors, live_tensors, header.format_version)
    require_matching_shapes(checkpoint.path, saved_tensors, live_tensors)
    for name, tensor in live_tensors.items():
        tensor.copy_(saved_tensors[name])
    trainer.device.set_rng_state(live_tensors[_RNG_STATE])
    trainer.progress = header.progress


def _get_local_tensors(trainer: BaseTrainer) -> dict[str, Tensor]:
    """Return this rank's state and a copy of its RNG state, under their stored names."""
    return {**to_stored_names(trainer.get_local_state()), _RNG_STATE: trainer.device.get_rng_state()}
