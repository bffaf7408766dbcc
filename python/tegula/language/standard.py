"""The standard library, under the module name that Triton gives it."""

from ._creation import zeros, zeros_like
from ._elementwise import cdiv, swizzle2d
from ._reductions import argmax, argmin, cumprod, cumsum, max, min, reduce_or, softmax, sum, xor_sum
from ._shapes import flip, interleave, ravel, squeeze, unsqueeze
from ._sorting import bitonic_merge, sort, topk
from .math import sigmoid

__all__ = [
    "argmax",
    "argmin",
    "bitonic_merge",
    "cdiv",
    "cumprod",
    "cumsum",
    "flip",
    "interleave",
    "max",
    "min",
    "ravel",
    "reduce_or",
    "sigmoid",
    "softmax",
    "sort",
    "squeeze",
    "sum",
    "swizzle2d",
    "topk",
    "unsqueeze",
    "xor_sum",
    "zeros",
    "zeros_like",
]


def _log2(i: int) -> int:
    """Private in Triton, but the sorting kernels of several libraries import it."""
    return int(i).bit_length() - 1
