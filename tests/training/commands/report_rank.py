"""Runs `cap-train`, and at its end writes the checksums of this rank's tensors to OUT/rank<N>.json.

The checkpoint at half of the budget is copied to the directory `halfway`, beside the run directory.
"""

import json
import os
import shutil
import sys

from cap_core.utils.cli import run_cli
from cap_training.checkpoints.archive import compute_crc32
from cap_training.commands import EXTRA
from cap_training.commands.options import parse_run_options
from cap_training.commands.train import train


def report_checkpoint(trainer):
    run_directory, process_group = parse_run_options(sys.argv[1:]).run_directory, trainer.process_group
    is_halfway = trainer.progress.get_progress_fraction(trainer.config) == 0.5
    if process_group.is_main_process and is_halfway and run_directory.name != "halfway":
        shutil.copytree(run_directory, run_directory.with_name("halfway"))
    if trainer.progress.get_progress_fraction(trainer.config) >= 1:
        states = {"shared": trainer.get_shared_state(), "local": trainer.get_local_state()}
        checksums = {
            scope: compute_crc32({name: tensor.contiguous() for name, tensor in state.items()})
            for scope, state in states.items()
        }
        (run_directory / f"rank{process_group.rank}.json").write_text(json.dumps(checksums))


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    run_cli("cap-train", lambda: train(sys.argv[1:], report_checkpoint), EXTRA)
