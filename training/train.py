#!/usr/bin/env python3
"""Runs `cap-train` from a source checkout."""

from cap_training.commands.train import main

if __name__ == "__main__":
    main()
