"""The third stage: both LayerNorms, the gated projection, dropout and the residual."""

from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.fitting import dtypes_of
from .._common.linear import Linear, as_operand, chunk_range, open_linear, value_and_gate
from .._common.norm import Norm, load_norm, normalize
from .._common.sums import sum_to_shape
from .._common.tiles import (
    Extent,
    combine_with_pair,
    load_pair,
    load_planes,
    locate,
    new_planes,
    pair_descriptor,
    persistent_grid,
    planes_descriptor,
    store_pair,
    store_planes,
    tile_range,
)
from . import configs
from .norm_linear import Statistics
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


class EmitGradients(NamedTuple):
    """Scaled gradients and statistics as `norm_linear` takes them, and the drop mask's gradient."""

    d_value: Tensor
    d_logit: Tensor
    pair_statistics: Statistics
    planes_statistics: Statistics
    d_drop_mask: Tensor | None


@tegula.jit
def _drop(tile, ptr, row, j, first, length, C: tl.constexpr, VARIES: tl.constexpr):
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
            update = _drop(value * gate, drop_ptr, *at, extent.length, C, DROP_VARIES)
            if out.dtype == tl.bfloat16:  # In fp16 the update may overflow where the sum fits.
                update = update.to(out.dtype)
            if RESIDUAL_IS_PAIR:
                update += z[:, first : first + CHUNK]
            elif residual is not None:
                update += load_pair(residual, line, j, first)
            store_pair(out, line, j, first, update)


@tegula.jit
def _store_statistics(statistics, line, j, pitch, mean, rstd):
    start, within = line.to(tl.int64) * pitch + j, tl.arange(0, mean.shape[0])
    tl.store(statistics.mean + start + within, mean, within < pitch - j)
    tl.store(statistics.deviation + start + within, 1.0 / rstd, within < pitch - j)


@tegula.jit(do_not_specialize=["extent", "lines_per_drop"])
def emit_backward_kernel(
    pair_ptr, planes_ptr, parameters, drop_ptr, d_out_ptr, gradients, extent, pitch,
    lines_per_drop, DROP_VARIES: tl.constexpr,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """`gradients.d_drop_mask` gets a term for each element of the pair tensor."""
    pair = pair_descriptor(pair_ptr, extent, C, TILE, C)
    planes = planes_descriptor(planes_ptr, extent, pitch, H, TILE, H)
    d_out = pair_descriptor(d_out_ptr, extent, C, TILE, CHUNK)
    d_drop = pair_descriptor(gradients.d_drop_mask, extent, C, TILE, CHUNK)
    d_value = planes_descriptor(gradients.d_value, extent, pitch, C, TILE, CHUNK)
    d_logit = planes_descriptor(gradients.d_logit, extent, pitch, C, TILE, CHUNK)
    norm_in, norm_out = load_norm(parameters.norm_in, C), load_norm(parameters.norm_out, H)
    norm_out_eps = scaled_eps(parameters.norm_out_eps, parameters.scale)
    value_layer = open_linear(parameters.value, C, H, CHUNK, CHUNK_STAGES)
    gate_layer = open_linear(parameters.gate, C, C, CHUNK, CHUNK_STAGES)

    for tile in tile_range(extent, TILE, TILE_STAGES, SPECIALIZE):
        line, j = locate(tile, extent, TILE)
        y, t_mean, t_rstd = normalize(load_planes(planes, line, j, 0), norm_out, norm_out_eps)
        y = as_operand(y, planes.dtype, PRECISION)
        _store_statistics(gradients.planes_statistics, line, j, pitch, t_mean, t_rstd)
        x, z_mean, z_rstd = normalize(load_pair(pair, line, j, 0), norm_in, parameters.norm_in_eps)
        x = as_operand(x, planes.dtype, PRECISION)
        _store_statistics(gradients.pair_statistics, line, j, pitch, z_mean, z_rstd)
        for first in chunk_range(C, CHUNK, CHUNK_STAGES):
            value, gate = value_and_gate(y, value_layer, x, gate_layer, first, C, PRECISION)
            gated = load_pair(d_out, line, j, first).to(tl.float32) * gate
            if d_drop is not None:
                store_pair(d_drop, line, j, first, gated * value)
            at = (line // lines_per_drop, j, first)
            gated = _drop(gated, drop_ptr, *at, extent.length, C, DROP_VARIES)
            of_value = as_operand(gated * t_rstd[:, None], d_value.dtype, PRECISION)
            store_planes(d_value, line, j, first, of_value)
            of_logit = gated * z_rstd[:, None] * (value - value * gate)
            store_planes(d_logit, line, j, first, as_operand(of_logit, d_logit.dtype, PRECISION))


def emit_parameters(weights: Weights, numerics: Numerics) -> _Parameters:
    return _Parameters(
        weights.norm_in, weights.norm_out, weights.value_out, weights.gate_out,
        numerics.norm_in_eps, numerics.norm_out_eps, numerics.scale,
    )  # fmt: skip


def _dtypes(parameters: _Parameters, *others: Tensor | None) -> Hashable:
    """The gate's weight has the dtype of the value's."""
    norm_in, norm_out, value, gate = parameters[:4]
    return dtypes_of(*norm_in, *norm_out, *value, gate.bias, *others)


def _drop_layout(drop_mask: Tensor | None, pair: Tensor) -> tuple[int, tuple[bool, bool] | None]:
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
    lines_per_drop, drop_varies = _drop_layout(drop_mask, pair)
    arguments = (
        pair, planes, parameters, drop_mask, residual, out, extent, pitch,
        lines_per_drop, drop_varies, c, h, precision,
    )  # fmt: skip
    kinds = precision, drop_varies, _dtypes(parameters, pair, drop_mask, residual)
    config = configs.emit(
        emit_kernel, arguments, card, kinds,
        c, h, numerics.dtype, weights.value_out.weight.dtype, residual is pair,
    )  # fmt: skip
    emit_kernel[persistent_grid(card, extent, config["TILE"])](*arguments, **config)


def emit_backward(
    d_out: Tensor,
    pair: Tensor,
    planes: Tensor,
    weights: Weights,
    drop_mask: Tensor | None,
    numerics: Numerics,
    drop_mask_needs_grad: bool,
) -> EmitGradients:
    batch, rows, length, c = pair.shape
    h, _, _, pitch = planes.shape
    dtype = numerics.gradient_dtype
    d_drop_dtype = torch.promote_types(d_out.dtype, dtype) if drop_mask_needs_grad else None
    gradients = EmitGradients(
        new_planes(pair, c, dtype),
        new_planes(pair, c, dtype),
        Statistics.allocate(pair),
        Statistics.allocate(pair),
        torch.empty_like(d_out, dtype=d_drop_dtype) if drop_mask_needs_grad else None,
    )
    card, extent = card_of(pair), Extent(batch * rows, length)
    parameters, precision = emit_parameters(weights, numerics), numerics.precision
    lines_per_drop, drop_varies = _drop_layout(drop_mask, pair)
    arguments = (
        pair, planes, parameters, drop_mask, d_out, gradients, extent, pitch,
        lines_per_drop, drop_varies, c, h, precision,
    )  # fmt: skip
    kinds = precision, drop_varies, d_drop_dtype, _dtypes(parameters, pair, drop_mask, d_out)
    config = configs.emit_backward(
        emit_backward_kernel, arguments, card, kinds, c, h, numerics.dtype, card.has_wgmma
    )
    emit_backward_kernel[persistent_grid(card, extent, config["TILE"])](*arguments, **config)
    if drop_mask is None or gradients.d_drop_mask is None:
        return gradients
    d_drop_mask = sum_to_shape(gradients.d_drop_mask, drop_mask_axes(drop_mask, pair))
    return gradients._replace(d_drop_mask=d_drop_mask.view(drop_mask.shape))
