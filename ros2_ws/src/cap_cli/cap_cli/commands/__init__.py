"""One module for each `cap` subcommand."""
