"""Compiling kernels, and keeping the results on disk."""
