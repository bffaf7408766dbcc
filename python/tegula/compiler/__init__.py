"""Compiling kernels, and keeping the results on disk. Nothing here knows of tensors or launches."""

from ._binary import Binary, Metadata

__all__ = ["Binary", "Metadata"]
