"""The exception for user-facing errors, which are printed without a traceback."""

EXIT_BAD_INPUT = 2
"""The exit code of a process that stopped on a `CapError`. Restarting it would not help."""


class CapError(Exception):
    """An error in the input or the installation. The message names the cause and the remedy."""
