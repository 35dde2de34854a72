#!/usr/bin/env python3
"""Runs `cap-compare` from a source checkout."""

from cap_training.commands.compare import main

if __name__ == "__main__":
    main()
