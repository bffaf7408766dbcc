"""The backward of the third stage."""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from ..._common.device import card_of
from ..._common.fitting import kinds_of
from ..._common.linear import as_operand, chunk_range, open_linear, value_and_gate
from ..._common.norm import load_norm, normalize
from ..._common.norm_gradients import gradient_scale
from ..._common.sums import sum_to_shape
from ..._common.tiles import (
    Extent,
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
from ..emit import apply_drop, drop_layout, emit_parameters
from ..operands import Numerics, Weights, drop_mask_axes
from ..scaling import scaled_eps
from . import configs
from .norm_linear import Statistics


class EmitGradients(NamedTuple):
    """Scaled gradients and statistics as `norm_linear` takes them, and the drop mask's gradient."""

    d_value: Tensor
    d_logit: Tensor
    pair_statistics: Statistics
    planes_statistics: Statistics
    d_drop_mask: Tensor | None


@tegula.jit
def _store_statistics(statistics, line, j, pitch, mean, rstd):
    start, within = line.to(tl.int64) * pitch + j, tl.arange(0, mean.shape[0])
    tl.store(statistics.mean + start + within, mean, within < pitch - j)
    tl.store(statistics.deviation + start + within, 1.0 / rstd, within < pitch - j)


class _Tensors(NamedTuple):
    pair: Tensor
    planes: Tensor
    drop_mask: Tensor | None
    d_out: Tensor


class _Form(NamedTuple):
    c: int
    h: int
    precision: str
    drop_varies: tuple[bool, bool] | None


@tegula.jit(do_not_specialize=["extent", "lines_per_drop"])
def emit_backward_kernel(
    tensors, parameters, gradients, extent, pitch, lines_per_drop,
    FORM: tl.constexpr, CHUNKS: tl.constexpr,
):  # fmt: skip
    """`gradients.d_drop_mask` gets a term for each element of the pair tensor."""
    pair_ptr, planes_ptr, drop_ptr, d_out_ptr = tensors
    C, H, PRECISION, DROP_VARIES = FORM
    TILE, TILE_STAGES, CHUNK, CHUNK_STAGES, SPECIALIZE = CHUNKS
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
        t = load_planes(planes, line, j, 0)
        y, t_mean, t_rstd = normalize(t, norm_out, norm_out_eps)
        y, t_rstd = as_operand(y, planes.dtype, PRECISION), gradient_scale(t, t_mean, t_rstd)
        _store_statistics(gradients.planes_statistics, line, j, pitch, t_mean, t_rstd)
        z = load_pair(pair, line, j, 0)
        x, z_mean, z_rstd = normalize(z, norm_in, parameters.norm_in_eps)
        x, z_rstd = as_operand(x, planes.dtype, PRECISION), gradient_scale(z, z_mean, z_rstd)
        _store_statistics(gradients.pair_statistics, line, j, pitch, z_mean, z_rstd)
        for first in chunk_range(C, CHUNK, CHUNK_STAGES):
            value, gate = value_and_gate(y, value_layer, x, gate_layer, first, C, PRECISION)
            gated = load_pair(d_out, line, j, first).to(tl.float32) * gate
            if d_drop is not None:
                store_pair(d_drop, line, j, first, gated * value)
            at = (line // lines_per_drop, j, first)
            gated = apply_drop(gated, drop_ptr, *at, extent.length, C, DROP_VARIES)
            of_value = as_operand(gated * t_rstd[:, None], d_value.dtype, PRECISION)
            store_planes(d_value, line, j, first, of_value)
            of_logit = gated * z_rstd[:, None] * (value - value * gate)
            store_planes(d_logit, line, j, first, as_operand(of_logit, d_logit.dtype, PRECISION))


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
    lines_per_drop, drop_varies = drop_layout(drop_mask, pair)
    arguments = (
        _Tensors(pair, planes, drop_mask, d_out), emit_parameters(weights, numerics), gradients,
        extent, pitch, lines_per_drop, _Form(c, h, numerics.precision, drop_varies),
    )  # fmt: skip
    sizes = c, h, numerics.dtype, card.has_wgmma
    config = configs.emit_backward(
        emit_backward_kernel, arguments, card, kinds_of(arguments), *sizes
    )
    emit_backward_kernel[persistent_grid(card, extent, config["CHUNKS"].tile)](*arguments, **config)
    if drop_mask is None or gradients.d_drop_mask is None:
        return gradients
    d_drop_mask = sum_to_shape(gradients.d_drop_mask, drop_mask_axes(drop_mask, pair))
    return gradients._replace(d_drop_mask=d_drop_mask.view(drop_mask.shape))
