"""The process graph, its launch description and the preflight checks."""
