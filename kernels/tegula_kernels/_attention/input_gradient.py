"""The gradient of the update's input, from those of the five projections that follow its norm."""

from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of, ceil_div
from .._common.linear import as_operand, weight_descriptor
from .._common.norm import load_vector, row_mean
from . import configs
from .heads import strides_of
from .pairs import (
    add_pair,
    dense_descriptor,
    grid_for,
    load_keeps,
    load_tile,
    place,
    position_range,
    position_strides,
    positions_of,
    slice_width,
    standardize,
    store_slices,
    strided_descriptor,
    strides_or_none,
)


@tegula.jit
def _add_product(total, d, weight, PRECISION: tl.constexpr):
    return tl.dot(as_operand(d, d.dtype, PRECISION), weight, total, input_precision=PRECISION)


@tegula.jit
def _through_norm(e, tile, keeps, eps):
    standard, rstd = standardize(tile, keeps, eps)
    return (e - row_mean(e)[:, None] - standard * row_mean(e * standard)[:, None]) * rstd[:, None]


@tegula.jit(
    do_not_specialize=["strides", "mask_strides", "positions"],
    do_not_specialize_on_alignment=["mask_ptr"],
)
def input_gradient_kernel(
    z_ptr, d_z_ptr, addend_ptr, strides, mask_ptr, mask_strides, gamma_ptr, d_ptrs, weight_ptrs,
    d_bias_ptr, bias_weight_ptr, positions, eps,
    C: tl.constexpr, WIDTH: tl.constexpr, HEADS: tl.constexpr, BIAS_WIDTH: tl.constexpr,
    PRECISION: tl.constexpr, IS_BUFFERED: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, STAGES: tl.constexpr, SPECIALIZE: tl.constexpr,
):  # fmt: skip
    z = strided_descriptor(z_ptr, strides[0], positions, C, TILE, C)
    d_z = strided_descriptor(d_z_ptr, strides[1], positions, C, TILE, slice_width(C))
    gradients = [dense_descriptor(ptr, positions, WIDTH, TILE, CHUNK) for ptr in d_ptrs]
    weights = [weight_descriptor(ptr, WIDTH, C, CHUNK) for ptr in weight_ptrs]
    d_bias = dense_descriptor(d_bias_ptr, positions, BIAS_WIDTH, TILE, BIAS_WIDTH)
    bias_weight = weight_descriptor(bias_weight_ptr, HEADS, C, BIAS_WIDTH).load([0, 0])
    gamma = load_vector(gamma_ptr, C)

    for tile in position_range(positions, TILE, 1, SPECIALIZE):
        at = place(tile, positions, TILE)
        keeps = load_keeps(mask_ptr, mask_strides, positions, at, TILE)
        e = tl.zeros([TILE, C], tl.float32)
        for n in tl.static_range(len(weights)):
            for first in tl.range(0, WIDTH, CHUNK, num_stages=STAGES):
                d = load_tile(gradients[n], at, first)
                e = _add_product(e, d, weights[n].load([first, 0]), PRECISION)
        e = _add_product(e, load_tile(d_bias, at, 0), bias_weight, PRECISION)
        if gamma is not None:
            e *= gamma
        e = _through_norm(e, load_tile(z, at, 0), keeps, eps)
        e = add_pair(e, addend_ptr, strides[2], positions, at, IS_BUFFERED)
        store_slices(d_z, at, e)


def input_gradient(
    z: Tensor,
    mask: Tensor | None,
    gamma: Tensor | None,
    eps: float,
    gradients: tuple[Tensor, ...],
    weights: tuple[Tensor, ...],
    addend: Tensor | None,
    precision: str,
    d_z: Tensor,
) -> None:
    """Fills `d_z`, with `addend` added. The last gradient is the bias's, padded to 16 channels."""
    (width, c), heads = weights[0].shape, len(weights[-1])
    config = configs.input_gradient(
        card_of(z), c, width, weights[0].dtype, z.dtype, None if addend is None else addend.dtype
    )
    strides = (*strides_of(z, d_z), position_strides(addend))
    input_gradient_kernel[grid_for(z, config["TILE"])](
        z, d_z, addend, strides, mask, strides_or_none(mask), gamma, gradients[:-1], weights[:-1],
        gradients[-1], weights[-1], positions_of(z), eps,
        c, width, heads, ceil_div(heads, 16) * 16, precision, **config,
    )  # fmt: skip
