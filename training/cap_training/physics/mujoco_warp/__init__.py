"""The MuJoCo Warp backend."""
