"""TriMul and LayerNorm for PyTorch, written in tegula's tile language."""

from ._layer_norm import LayerNorm, layer_norm
from ._trimul.api import (
    triangle_multiplicative_update,
    triangle_multiplicative_update_with_residual,
)
from ._trimul.module import TriangleMultiplicativeUpdate

__all__ = [
    "LayerNorm",
    "TriangleMultiplicativeUpdate",
    "layer_norm",
    "triangle_multiplicative_update",
    "triangle_multiplicative_update_with_residual",
]
