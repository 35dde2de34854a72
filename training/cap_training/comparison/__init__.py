"""The tables and figures of the paper's comparison of methods, computed from trained policies."""
