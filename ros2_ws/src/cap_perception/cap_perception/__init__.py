"""The depth camera and the 10 Hz world model."""
