"""Runs the real process graph against a simulated G1 in real time, for the live tests and the benchmarks."""
