"""Rewards, observations, terminations, commands, events and curricula."""
