"""The CAP trainer: one environment and one learner on top of a narrow physics interface."""

import gc
import os

# By default, torch's OpenMP threads busy-wait, which is 30 times slower once another process uses one of their cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# Importing torch and Warp creates millions of long-lived objects. At the default threshold of 700, garbage collection
# takes a sixth of the start-up time.
gc.set_threshold(50_000)
