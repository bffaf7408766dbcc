"""The arithmetic of LayerNorm on the rows of a tile, shared by all kernels. It is done in fp32."""

from typing import NamedTuple

from torch import Tensor

import tegula
import tegula.language as tl


class Norm(NamedTuple):
    weight: Tensor | None
    bias: Tensor | None


@tegula.jit
def row_mean(x):
    return tl.sum(x, axis=1) * (1.0 / x.shape[1])


@tegula.jit
def _exact_row_mean(x, IS_ANY_SIZE: tl.constexpr):
    """The mean without any rounding, if the sum and the mean both fit in fp32's digits."""
    PADDED: tl.constexpr = tegula.next_power_of_2(x.shape[1])
    mean = tl.sum(x * (1.0 / PADDED), 1) if IS_ANY_SIZE else tl.sum(x, 1) * (1.0 / PADDED)
    if x.shape[1] != PADDED:
        FILLED: tl.constexpr = x.shape[1] / PADDED
        rough = mean * (1.0 / FILLED)
        mean = tl.fma(tl.fma(rough, -FILLED, mean), 1.0 / FILLED, rough)
    return mean


@tegula.jit
def center(x, eps, IS_ANY_SIZE: tl.constexpr):
    """Returns the rows with mean 0, their means and their inverse deviations.

    A constant row gives exact zeros, since the inverse deviation would magnify any rounding. With
    `IS_ANY_SIZE` it does so even where its sum overflows, for an instruction every four elements.
    """
    SUM_IS_EXACT: tl.constexpr = x.shape[1] * 2 ** (x.dtype.fp_mantissa_width + 1) <= 2**24
    x = x.to(tl.float32)
    mean = _exact_row_mean(x, IS_ANY_SIZE)
    centered = x - mean[:, None]
    if not SUM_IS_EXACT:
        error = _exact_row_mean(centered, False)
        centered -= error[:, None]
        mean += error
    return centered, mean, tl.rsqrt(row_mean(centered * centered) + eps)


@tegula.jit
def load_vector(ptr, WIDTH: tl.constexpr):
    """Loads a norm's weight or bias as a row. Ahead of a loop, this keeps it in shared memory."""
    return None if ptr is None else tl.load(ptr + tl.arange(0, WIDTH)).to(tl.float32)[None, :]


@tegula.jit
def load_norm(norm, WIDTH: tl.constexpr):
    return Norm(load_vector(norm.weight, WIDTH), load_vector(norm.bias, WIDTH))


@tegula.jit
def normalize(tile, norm, eps):
    """Returns a tile's LayerNorm, its means and its inverse deviations. `norm` is loaded."""
    normal, mean, rstd = center(tile, eps, tile.dtype == tl.float32)
    if norm.weight is not None:
        normal *= norm.weight
    normal *= rstd[:, None]
    if norm.bias is not None:
        normal += norm.bias
    return normal, mean, rstd


@tegula.jit
def scale_columns(x, weight_ptr, columns, mask=None):
    if weight_ptr is not None:
        x *= tl.load(weight_ptr + columns, mask).to(tl.float32)[None, :]
    return x


@tegula.jit
def shift_columns(x, bias_ptr, columns, mask=None):
    if bias_ptr is not None:
        x += tl.load(bias_ptr + columns, mask).to(tl.float32)[None, :]
    return x


@tegula.jit
def affine(x, weight_ptr, bias_ptr, columns, mask=None):
    """Applies a norm's weight and bias, either of which may be None."""
    return shift_columns(scale_columns(x, weight_ptr, columns, mask), bias_ptr, columns, mask)
