"""Depth rendering, videos and the viewer."""
