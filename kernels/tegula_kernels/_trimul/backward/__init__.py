"""The kernels of the backward, but for the contraction, which is its own."""
