"""Writes docs/results.md and its plots from docs/results/scores.json, without measuring."""

from pathlib import Path

from cap_core.bundle.storage import Bundle
from cap_training.results.page import write_page

if __name__ == "__main__":
    write_page(Path(__file__).parents[1] / "docs", Bundle.load())
