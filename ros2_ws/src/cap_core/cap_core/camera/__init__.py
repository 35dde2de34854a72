"""Camera intrinsics, depth preprocessing and mount estimation."""
