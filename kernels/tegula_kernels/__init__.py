"""The pair trunk of protein-folding models for PyTorch, written in tegula's tile language."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "tegula_kernels needs PyTorch, which tegula's extra 'torch' installs"
    ) from error

from . import layers
from ._attention.api import triangle_attention, triangle_attention_update
from ._attention.module import TriangleAttention
from ._layer_norm import LayerNorm, layer_norm
from ._models.accelerate import accelerate
from ._pair_bias.api import PairBias, pair_bias
from ._transition.api import Transition, transition
from ._trimul.api import (
    triangle_multiplicative_update,
    triangle_multiplicative_update_with_residual,
)
from ._trimul.module import TriangleMultiplicativeUpdate

__all__ = [
    "LayerNorm",
    "PairBias",
    "Transition",
    "TriangleAttention",
    "TriangleMultiplicativeUpdate",
    "accelerate",
    "layer_norm",
    "layers",
    "pair_bias",
    "transition",
    "triangle_attention",
    "triangle_attention_update",
    "triangle_multiplicative_update",
    "triangle_multiplicative_update_with_residual",
]

# Pickles then hold these public names. Those of version 0.1 hold `_layer_norm.LayerNorm` and
# `_trimul.module.TriangleMultiplicativeUpdate`, which must therefore stay importable.
for _public in (
    LayerNorm,
    PairBias,
    Transition,
    TriangleAttention,
    TriangleMultiplicativeUpdate,
    accelerate,
    layer_norm,
    pair_bias,
    transition,
    triangle_attention,
    triangle_attention_update,
    triangle_multiplicative_update,
    triangle_multiplicative_update_with_residual,
):
    _public.__module__ = __name__
