"""TriMul and LayerNorm for PyTorch, written in tegula's tile language."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "tegula_kernels needs PyTorch, which tegula's extra 'torch' installs"
    ) from error

from . import layers
from ._accelerate import accelerate
from ._layer_norm import LayerNorm, layer_norm
from ._trimul.api import (
    triangle_multiplicative_update,
    triangle_multiplicative_update_with_residual,
)
from ._trimul.module import TriangleMultiplicativeUpdate

__all__ = [
    "LayerNorm",
    "TriangleMultiplicativeUpdate",
    "accelerate",
    "layer_norm",
    "layers",
    "triangle_multiplicative_update",
    "triangle_multiplicative_update_with_residual",
]
