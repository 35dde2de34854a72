"""The networks of the paper's Table A1, and those of its baselines."""
