"""The arithmetic of LayerNorm on the rows of a tile, shared by all kernels. It is done in fp32."""

import tegula
import tegula.language as tl


@tegula.jit
def row_mean(x):
    return tl.sum(x, axis=1) * (1.0 / x.shape[1])


@tegula.jit
def center(x, eps):
    """Returns the rows with mean 0, their means and their inverse deviations."""
    x = x.to(tl.float32)
    mean = row_mean(x)
    centered = x - mean[:, None]
    return centered, mean, tl.rsqrt(row_mean(centered * centered) + eps)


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
