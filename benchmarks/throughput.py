"""Measures training throughput, time per stage and peak memory. It takes `cap-train`'s flags and `--iterations N`."""

from __future__ import annotations

import argparse
import resource
import time
from typing import Callable, Sequence

import torch

from cap_core.robot.observation import STEPS_PER_TICK
from cap_core.utils.cli import CommandResult, run_cli
from cap_core.utils.settings import require_range
from cap_training.checkpoints.weights import read_weights
from cap_training.commands import EXTRA
from cap_training.commands.options import parse_arguments, parse_run_options
from cap_training.device import Device
from cap_training.distributed import ProcessGroup
from cap_training.presets import PRESETS
from cap_training.runners.ppo_trainer import PpoTrainer


def measure_duration_ms(device: Device, function: Callable[[], None], call_count: int) -> float:
    """Return the mean duration of `function`. As in training, the device is not synchronized between calls."""
    device.synchronize()
    start_s = time.perf_counter()
    for _ in range(call_count):
        function()
    device.synchronize()
    return 1000 * (time.perf_counter() - start_s) / call_count


def get_peak_memory_gb(device: Device) -> float:
    """Return the peak resident memory or, on a GPU, the memory in use: torch's cache and the graphs never free any."""
    if device.is_gpu:
        free_bytes, total_bytes = torch.cuda.mem_get_info()
        return (total_bytes - free_bytes) / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def measure_throughput(train_arguments: Sequence[str], iteration_count: int) -> CommandResult:
    """Warm up until both updates replay their graphs, time whole iterations, and then time each stage alone."""
    require_range("--iterations", iteration_count, 1, 10_000)
    preset = parse_run_options(train_arguments).preset or "default"
    options, config = parse_arguments(train_arguments, PRESETS[preset])
    config.validate()
    start_s = time.perf_counter()
    device = Device(config.device)
    initial_weights = read_weights(options.init_source, config.method) if options.init_source else None
    trainer = PpoTrainer(config, device, ProcessGroup(), initial_weights)

    def run_iteration() -> None:
        trainer.run_iteration()
        trainer.progress = trainer.progress.advance(config, trainer.samples_per_iteration, 0.0)

    ticks_per_iteration = config.ppo.steps / STEPS_PER_TICK
    measure_duration_ms(device, run_iteration, int(config.world_model.sequence_length / ticks_per_iteration) + 4)
    startup_s = time.perf_counter() - start_s
    iteration_ms = measure_duration_ms(device, run_iteration, iteration_count)

    rollout_ms = measure_duration_ms(device, trainer.collect_rollout, 2)
    learner = trainer.world_model_learner
    stages_ms = {
        "PPO and VAE": measure_duration_ms(device, trainer.ppo.update, 2),
        "world-model update": measure_duration_ms(device, learner.update, 2) if learner else 0.0,
        "depth": ticks_per_iteration * measure_duration_ms(device, trainer.env.render_depth, 10),
        "physics and task": config.ppo.steps * measure_duration_ms(device, trainer.env.step, 10),
    }
    stages_ms["networks in the rollout"] = rollout_ms - stages_ms["depth"] - stages_ms["physics and task"]
    results = {
        "preset": preset,
        "device": device.name,
        "worlds": config.num_envs,
        "steps_per_s": 1000 * trainer.samples_per_iteration / iteration_ms,
        "iteration_ms": iteration_ms,
        "stages_ms": stages_ms,
        "peak_memory_gb": get_peak_memory_gb(device),
        "startup_s": startup_s,
    }
    durations_ms = {**stages_ms, "whole iteration": iteration_ms}
    lines = [
        "{preset}, {worlds} environments, {device}: {steps_per_s:,.0f} steps/s".format(**results),
        "Peak memory: {peak_memory_gb:.1f} GB. Startup and warm-up: {startup_s:.0f} s.".format(**results),
        *(f"  {name:<26}{duration_ms:9.1f} ms" for name, duration_ms in durations_ms.items()),
    ]
    return CommandResult(results, "\n".join(lines))


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--iterations", type=int, default=20)
    parsed, train_arguments = parser.parse_known_args()
    run_cli("throughput.py", lambda: measure_throughput(train_arguments, parsed.iterations), EXTRA)


if __name__ == "__main__":
    main()
