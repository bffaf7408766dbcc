"""One suite of kernels, timed under tegula, Triton and PyTorch."""
