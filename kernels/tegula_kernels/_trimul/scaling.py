"""Keeps the planes of an fp16 update within fp16's range.

The product is a sum of L terms, and may overflow although its norm is near 1. But a normalised row
is at most sqrt(c) long, so the weights alone bound `a`, `b` and their product, for any input and
any mask up to 1. Where that bound is too large, `a` and `b` are stored times a power of two, s.
The product is then s**2 times too small, which its norm undoes if it takes eps * s**4.
"""

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.checks import SMALLEST_EPS
from .._common.norm import load_norm
from .operands import Numerics, Weights

_LIMIT = 2.0**15  # Half of fp16's range, which leaves room for rounding.


@tegula.jit
def _bound(norm, layer, outputs, inside, C: tl.constexpr):
    """The largest values that these outputs of a layer can take after the norm."""
    offsets = outputs[:, None] * C + tl.arange(0, C)[None, :]
    weight = tl.load(layer.weight + offsets, inside[:, None], 0.0).to(tl.float32)
    slope = weight if norm.weight is None else weight * norm.weight
    bound = tl.sqrt(tl.sum(slope * slope, axis=1) * C)
    if norm.bias is not None:
        bound += tl.abs(tl.sum(weight * norm.bias, axis=1))
    if layer.bias is not None:
        bound += tl.abs(tl.load(layer.bias + outputs, inside, 0.0).to(tl.float32))
    return bound


@tegula.jit(do_not_specialize=["length"])
def scale_kernel(
    norm, layer, scale_ptr, length, C: tl.constexpr, H: tl.constexpr, CHUNK: tl.constexpr
):
    norm = load_norm(norm, C)
    excess = tl.full([CHUNK], 1.0, tl.float32)
    for first in range(0, H, CHUNK):
        channels = first + tl.arange(0, CHUNK)
        a = _bound(norm, layer, channels, channels < H, C)
        b = _bound(norm, layer, H + channels, channels < H, C)
        excess = tl.maximum(excess, tl.maximum(a, b) / _LIMIT)
        excess = tl.maximum(excess, tl.sqrt(a * b * (length / _LIMIT)))
    # The exponent is rounded up and negated in the bits, since exp2 is only approximate.
    exponent = (tl.max(excess).to(tl.int32, bitcast=True) + 0x7FFFFF) & 0x7F800000
    tl.store(scale_ptr, (0x7F000000 - exponent).to(tl.float32, bitcast=True))


@tegula.jit
def scaled(x, scale_ptr):
    return x if scale_ptr is None else x * tl.load(scale_ptr)


@tegula.jit
def scaled_eps(eps, scale_ptr):
    if scale_ptr is not None:
        eps = tl.maximum(eps * tl.load(scale_ptr) ** 4, SMALLEST_EPS)
    return eps


def with_scale(numerics: Numerics, weights: Weights, pair: Tensor) -> Numerics:
    """The scale depends on the weights and L alone, so all bands and the backward agree on it."""
    if numerics.dtype != torch.float16:
        return numerics
    scale = pair.new_empty(1, dtype=torch.float32)
    c, h = weights.value_out.weight.shape
    scale_kernel[(1,)](
        weights.norm_in, weights.value_in, scale, pair.shape[2], c, h, CHUNK=16, num_warps=8
    )
    return numerics._replace(scale=scale)
