"""The vectorized environment, implemented as Warp kernels."""
