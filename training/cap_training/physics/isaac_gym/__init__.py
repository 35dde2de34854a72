"""The Isaac Gym Preview 4 backend."""
