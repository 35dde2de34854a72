"""Replay of a bag through the world model and the controller."""
