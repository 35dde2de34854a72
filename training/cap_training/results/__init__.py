"""Measures the default bundle, and publishes its scores in docs/results.md and in its manifest."""
