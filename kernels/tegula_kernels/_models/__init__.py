"""Puts the kernels into other people's models: `accelerate`, and an adapter for each module."""
