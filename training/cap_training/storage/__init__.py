"""Rollout storage, replay buffers and the observation history."""
