"""The training loop, with its trainers, rollout collectors and logger."""
