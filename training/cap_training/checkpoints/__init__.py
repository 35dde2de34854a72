"""Checkpoints and weights files, their migration from earlier formats, and the export of bundles."""
