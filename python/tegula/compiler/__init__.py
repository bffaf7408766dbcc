"""Compiling kernels, and keeping the results on disk. Nothing here knows of tensors or launches."""

from ._binary import Binary, Metadata
from ._remarks import Remark

__all__ = ["Binary", "Metadata", "Remark"]
