"""Corruption of recorded depth, for `cap corrupt` and `cap replay --corrupt`."""
