"""Compiling kernels, and keeping the results on disk. Nothing here knows of tensors or launches."""

from ._binary import Binary, Metadata
from ._footprint import Footprint
from ._remarks import Remark

__all__ = ["Binary", "Footprint", "Metadata", "Remark"]
