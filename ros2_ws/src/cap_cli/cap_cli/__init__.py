"""The `cap` command."""
