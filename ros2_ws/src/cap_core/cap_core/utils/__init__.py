"""Rotations, atomic writes, signals, validated settings, public keys and the command-line runner."""
