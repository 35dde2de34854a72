#!/usr/bin/env python3
"""Runs `cap-evaluate` from a source checkout."""

from cap_training.commands.evaluate import main

if __name__ == "__main__":
    main()
