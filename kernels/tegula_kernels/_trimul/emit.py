"""The third stage: both LayerNorms, the gated projection, dropout and the residual."""

from collections.abc import Hashable
from typing import NamedTuple

from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.fitting import dtypes_of
from .._common.linear import Linear, as_operand, chunk_range, open_linear, value_and_gate
from .._common.norm import Norm, load_norm, normalize
from .._common.tiles import (
    Extent,
    combine_with_pair,
    load_pair,
    load_planes,
    locate,
    pair_descriptor,
    persistent_grid,
    planes_descriptor,
    store_pair,
    tile_range,
)
from . import configs
from .operands import Numerics, Weights, drop_mask_axes
from .scaling import scaled_eps


class _Parameters(NamedTuple):
    norm_in: Norm
    norm_out: Norm
    value: Linear
    gate: Linear
    norm_in_eps: float
    norm_out_eps: float
    scale: Tensor | None


@tegula.jit
def apply_drop(tile, ptr, row, j, first, length, C: tl.constexpr, VARIES: tl.constexpr):
    """Multiplies a tile by a row of the drop mask. `VARIES` says if by column and by channel."""
    if ptr is None:
        return tile
    elif VARIES[0] and VARIES[1]:
        return combine_with_pair(tl.mul, tile, ptr, row, j, first, length, C)
    elif VARIES[0]:
        columns = j + tl.arange(0, tile.shape[0])[:, None]
        factor = tl.load(ptr + row.to(tl.int64) * length + columns, columns < length, 0)
    elif VARIES[1]:
        channels = first + tl.arange(0, tile.shape[1])[None, :]
        factor = tl.load(ptr + row.to(tl.int64) * C + channels, channels < C, 0)
    else:
        factor = tl.load(ptr + row)
    return tile * factor.to(tl.float32)


@tegula.jit(do_not_specialize=["extent", "lines_per_drop"])
def emit_kernel(
    pair_ptr, planes_ptr, parameters, drop_ptr, residual_ptr, out_ptr, extent, pitch,
    lines_per_drop, DROP_VARIES: tl.constexpr,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr, RESIDUAL_IS_PAIR: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    pair = pair_descriptor(pair_ptr, extent, C, TILE, C)
    planes = planes_descriptor(planes_ptr, extent, pitch, H, TILE, H)
    residual = pair_descriptor(residual_ptr, extent, C, TILE, CHUNK)
    out = pair_descriptor(out_ptr, extent, C, TILE, CHUNK)
    norm_in, norm_out = load_norm(parameters.norm_in, C), load_norm(parameters.norm_out, H)
    norm_out_eps = scaled_eps(parameters.norm_out_eps, parameters.scale)
    value_layer = open_linear(parameters.value, C, H, CHUNK, CHUNK_STAGES)
    gate_layer = open_linear(parameters.gate, C, C, CHUNK, CHUNK_STAGES)

    for tile in tile_range(extent, TILE, TILE_STAGES, SPECIALIZE):
        line, j = locate(tile, extent, TILE)
        # At 256 channels the second norm fills the registers, and in the other order it spills.
        z = load_pair(pair, line, j, 0)
        x, _, _ = normalize(z, norm_in, parameters.norm_in_eps)
        x = as_operand(x, planes.dtype, PRECISION)
        y, _, _ = normalize(load_planes(planes, line, j, 0), norm_out, norm_out_eps)
        y = as_operand(y, planes.dtype, PRECISION)
        for first in chunk_range(C, CHUNK, CHUNK_STAGES):
            value, gate = value_and_gate(y, value_layer, x, gate_layer, first, C, PRECISION)
            at = (line // lines_per_drop, j, first)
            update = apply_drop(value * gate, drop_ptr, *at, extent.length, C, DROP_VARIES)
            if out.dtype == tl.bfloat16:  # In fp16 the update may overflow where the sum fits.
                update = update.to(out.dtype)
            if RESIDUAL_IS_PAIR:
                update += z[:, first : first + CHUNK]
            elif residual is not None:
                update += load_pair(residual, line, j, first)
            store_pair(out, line, j, first, update)


def emit_parameters(weights: Weights, numerics: Numerics) -> _Parameters:
    return _Parameters(
        weights.norm_in, weights.norm_out, weights.value_out, weights.gate_out,
        numerics.norm_in_eps, numerics.norm_out_eps, numerics.scale,
    )  # fmt: skip


def parameter_dtypes(parameters: _Parameters, *others: Tensor | None) -> Hashable:
    """The gate's weight has the dtype of the value's."""
    norm_in, norm_out, value, gate = parameters[:4]
    return dtypes_of(*norm_in, *norm_out, *value, gate.bias, *others)


def drop_layout(drop_mask: Tensor | None, pair: Tensor) -> tuple[int, tuple[bool, bool] | None]:
    """Returns how many lines share a row of the drop mask, and the kernels' `DROP_VARIES`."""
    if drop_mask is None:
        return 1, None
    _, rows, length, c = pair.shape
    _, drop_rows, columns, channels = drop_mask_axes(drop_mask, pair).shape
    return rows // drop_rows, (columns == length, channels == c)


def emit(
    pair: Tensor,
    planes: Tensor,
    weights: Weights,
    drop_mask: Tensor | None,
    residual: Tensor | None,
    numerics: Numerics,
    out: Tensor,
) -> None:
    """Writes the result for the band of rows that `pair` and `planes` hold.

    `out` may be `pair` or `residual`, and must not otherwise overlap an argument.
    """
    batch, rows, length, c = pair.shape
    h, _, _, pitch = planes.shape
    card, extent = card_of(pair), Extent(batch * rows, length)
    parameters, precision = emit_parameters(weights, numerics), numerics.precision
    lines_per_drop, drop_varies = drop_layout(drop_mask, pair)
    arguments = (
        pair, planes, parameters, drop_mask, residual, out, extent, pitch,
        lines_per_drop, drop_varies, c, h, precision,
    )  # fmt: skip
    kinds = precision, drop_varies, parameter_dtypes(parameters, pair, drop_mask, residual)
    config = configs.emit(
        emit_kernel, arguments, card, kinds,
        c, h, numerics.dtype, weights.value_out.weight.dtype, residual is pair,
    )  # fmt: skip
    emit_kernel[persistent_grid(card, extent, config["TILE"])](*arguments, **config)
