"""The gradient of the update's input, from those of the five projections that follow its norm."""

from typing import Any, NamedTuple

from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.fitting import kinds_of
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
    strided,
    strided_descriptor,
)


class _Pairs(NamedTuple):
    """The tensors that may have any strides, or those strides."""

    z: Any
    d_z: Any
    addend: Any


@tegula.jit
def _add_product(total, d, weight, PRECISION: tl.constexpr):
    return tl.dot(as_operand(d, d.dtype, PRECISION), weight, total, input_precision=PRECISION)


@tegula.jit
def _through_norm(e, tile, keeps, eps):
    standard, rstd = standardize(tile, keeps, eps)
    return (e - row_mean(e)[:, None] - standard * row_mean(e * standard)[:, None]) * rstd[:, None]


@tegula.jit(do_not_specialize=["strides", "mask", "positions"])
def input_gradient_kernel(
    pairs, strides, mask, gamma_ptr, d_ptrs, weight_ptrs, positions, eps,
    C: tl.constexpr, WIDTH: tl.constexpr, HEADS: tl.constexpr, PRECISION: tl.constexpr,
    TILING: tl.constexpr,
):  # fmt: skip
    TILE: tl.constexpr = TILING.tile
    CHUNK: tl.constexpr = TILING.chunk
    BIAS_WIDTH: tl.constexpr = tegula.cdiv(HEADS, 16) * 16
    z = strided_descriptor(pairs.z, strides.z, positions, C, TILE, C)
    d_z = strided_descriptor(pairs.d_z, strides.d_z, positions, C, TILE, slice_width(C))
    gradients = [dense_descriptor(ptr, positions, WIDTH, TILE, CHUNK) for ptr in d_ptrs[:-1]]
    weights = [weight_descriptor(ptr, WIDTH, C, CHUNK) for ptr in weight_ptrs[:-1]]
    d_bias = dense_descriptor(d_ptrs[-1], positions, BIAS_WIDTH, TILE, BIAS_WIDTH)
    bias_weight = weight_descriptor(weight_ptrs[-1], HEADS, C, BIAS_WIDTH).load([0, 0])
    gamma = load_vector(gamma_ptr, C)

    for tile in position_range(positions, TILING):
        at = place(tile, positions, TILE)
        keeps = load_keeps(mask, positions, at, TILE)
        e = tl.zeros([TILE, C], tl.float32)
        for n in tl.static_range(len(weights)):
            for first in tl.range(0, WIDTH, CHUNK, num_stages=TILING.chunk_stages):
                d = load_tile(gradients[n], at, first)
                e = _add_product(e, d, weights[n].load([first, 0]), PRECISION)
        e = _add_product(e, load_tile(d_bias, at, 0), bias_weight, PRECISION)
        if gamma is not None:
            e *= gamma
        e = _through_norm(e, load_tile(z, at, 0), keeps, eps)
        if pairs.addend is not None:
            ROW_BYTES: tl.constexpr = C * pairs.addend.dtype.element_ty.primitive_bitwidth // 8
            e = add_pair(e, pairs.addend, strides.addend, positions, at, ROW_BYTES <= 256)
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
    (width, c), heads = weights[0].shape, weights[-1].shape[0]
    whole: Any = strides_of(z, d_z)
    arguments = (
        _Pairs(z, d_z, addend), _Pairs(*whole, position_strides(addend)), strided(mask), gamma,
        gradients, weights, positions_of(z), eps, c, width, heads, precision,
    )  # fmt: skip
    kinds, sizes = (kinds_of(arguments), heads), (c, width, weights[0].dtype)
    config = configs.input_gradient(input_gradient_kernel, arguments, card_of(z), kinds, *sizes)
    input_gradient_kernel[grid_for(z, config)](*arguments, **config)
