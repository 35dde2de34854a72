"""Depth corruption: the paper's five channels, and a D435's artifacts."""
