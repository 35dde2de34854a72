"""Distributes trials over a process pool."""

from __future__ import annotations

import functools
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Callable, Sequence, TypeVar

from tqdm import tqdm

from cap_core.utils.settings import require_range

T = TypeVar("T")


def run_parallel(function: Callable[..., T], argument_lists: Sequence[Sequence[Any]], num_jobs: int | None) -> list[T]:
    """Return `function(*arguments)` for each of `argument_lists`, in order, and show a progress bar.

    `num_jobs` is the number of processes, or None for one per core. A single job runs in this process.
    """
    num_jobs = len(os.sched_getaffinity(0)) if num_jobs is None else num_jobs
    require_range("jobs", num_jobs, 1, 1024)
    num_jobs = min(num_jobs, len(argument_lists))
    show_progress = functools.partial(tqdm, total=len(argument_lists), unit="trial", disable=None, leave=False)
    if num_jobs == 1:
        return list(show_progress(map(function, *zip(*argument_lists))))
    # Workers ignore SIGINT. This process handles it, and `pool.map` then cancels the trials that have not started.
    with ProcessPoolExecutor(num_jobs, multiprocessing.get_context("spawn"), initializer=_ignore_interrupt) as pool:
        return list(show_progress(pool.map(function, *zip(*argument_lists))))


def _ignore_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
