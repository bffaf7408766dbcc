"""The third stage: both LayerNorms, the gated projection, dropout and the residual."""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._device import card_of
from .._sum import sum_rows
from . import configs
from .operands import Numerics, Weights, new_planes
from .tiles import (
    combine_with_pair,
    gradient_scale,
    load_chunks,
    load_pair,
    load_planes,
    load_vector,
    locate,
    normalize,
    pair_descriptor,
    planes_descriptor,
    store_pair,
    store_planes,
    value_and_gate,
    weight_descriptor,
)


@tegula.jit
def _drop(tile, drop_mask_ptr, batch, j, first, length, C: tl.constexpr):
    """Multiplies a tile by the drop mask, which all rows of a batch element share."""
    if drop_mask_ptr is not None:
        tile = combine_with_pair(tl.mul, tile, drop_mask_ptr, batch, j, first, length, C)
    return tile


@tegula.jit(do_not_specialize=["lines", "rows", "length"])
def emit_kernel(
    pair_ptr, planes_ptr, norm_in_weight_ptr, norm_in_bias_ptr, norm_out_weight_ptr,
    norm_out_bias_ptr, value_weight_ptr, value_bias_ptr, gate_weight_ptr, gate_bias_ptr,
    drop_mask_ptr, residual_ptr, out_ptr, lines, rows, length, pitch, eps,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr, RESIDUAL_IS_PAIR: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    pair = pair_descriptor(pair_ptr, lines, length, C, TILE, C)
    planes = planes_descriptor(planes_ptr, lines, pitch, H, TILE, H)
    residual = pair_descriptor(residual_ptr, lines, length, C, TILE, CHUNK)
    out = pair_descriptor(out_ptr, lines, length, C, TILE, CHUNK)
    value_weight = weight_descriptor(value_weight_ptr, C, H, CHUNK)
    gate_weight = weight_descriptor(gate_weight_ptr, C, C, CHUNK)
    z_gamma, z_beta = load_vector(norm_in_weight_ptr, C), load_vector(norm_in_bias_ptr, C)
    t_gamma, t_beta = load_vector(norm_out_weight_ptr, H), load_vector(norm_out_bias_ptr, H)
    if CHUNK_STAGES is None:
        value_chunks = load_chunks(value_weight, C, CHUNK)
        gate_chunks = load_chunks(gate_weight, C, CHUNK)

    for tile in tl.range(
        tl.program_id(0), lines * tl.cdiv(length, TILE), tl.num_programs(0),
        num_stages=TILE_STAGES, warp_specialize=SPECIALIZE,
    ):  # fmt: skip
        line, j = locate(tile, length, TILE)
        t = load_planes(planes, line, j, 0)
        y, _, _ = normalize(t, t_gamma, t_beta, eps, planes.dtype)
        z = load_pair(pair, line, j, 0)
        x, _, _ = normalize(z, z_gamma, z_beta, eps, planes.dtype)
        if CHUNK_STAGES is None:
            for first in tl.static_range(0, C, CHUNK):
                value, gate = value_and_gate(
                    y, value_chunks[first // CHUNK], value_bias_ptr,
                    x, gate_chunks[first // CHUNK], gate_bias_ptr, first, C, PRECISION,
                )  # fmt: skip
                update = _drop(value * gate, drop_mask_ptr, line // rows, j, first, length, C)
                update = update.to(out.dtype)
                if RESIDUAL_IS_PAIR:
                    update += z[:, first : first + CHUNK]
                elif residual is not None:
                    update += load_pair(residual, line, j, first)
                store_pair(out, line, j, first, update)
        else:
            for first in tl.range(0, C, CHUNK, num_stages=CHUNK_STAGES):
                value, gate = value_and_gate(
                    y, value_weight.load([first, 0]), value_bias_ptr,
                    x, gate_weight.load([first, 0]), gate_bias_ptr, first, C, PRECISION,
                )  # fmt: skip
                update = _drop(value * gate, drop_mask_ptr, line // rows, j, first, length, C)
                update = update.to(out.dtype)
                if residual is not None:
                    update += load_pair(residual, line, j, first)
                store_pair(out, line, j, first, update)


@tegula.jit
def _store_statistics(mean_ptr, deviation_ptr, line, j, pitch, mean, rstd):
    start, within = line.to(tl.int64) * pitch + j, tl.arange(0, mean.shape[0])
    tl.store(mean_ptr + start + within, mean, within < pitch - j)
    tl.store(deviation_ptr + start + within, 1.0 / rstd, within < pitch - j)


@tegula.jit(do_not_specialize=["lines", "rows", "length"])
def emit_backward_kernel(
    pair_ptr, planes_ptr, norm_in_weight_ptr, norm_in_bias_ptr, norm_out_weight_ptr,
    norm_out_bias_ptr, value_weight_ptr, value_bias_ptr, gate_weight_ptr, gate_bias_ptr,
    drop_mask_ptr, d_out_ptr, d_value_ptr, d_logit_ptr, z_mean_ptr, z_deviation_ptr, t_mean_ptr,
    t_deviation_ptr, d_drop_ptr, lines, rows, length, pitch, eps,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    pair = pair_descriptor(pair_ptr, lines, length, C, TILE, C)
    planes = planes_descriptor(planes_ptr, lines, pitch, H, TILE, H)
    d_out = pair_descriptor(d_out_ptr, lines, length, C, TILE, CHUNK)
    d_drop = pair_descriptor(d_drop_ptr, lines, length, C, TILE, CHUNK)
    d_value = planes_descriptor(d_value_ptr, lines, pitch, C, TILE, CHUNK)
    d_logit = planes_descriptor(d_logit_ptr, lines, pitch, C, TILE, CHUNK)
    value_weight = weight_descriptor(value_weight_ptr, C, H, CHUNK)
    gate_weight = weight_descriptor(gate_weight_ptr, C, C, CHUNK)
    z_gamma, z_beta = load_vector(norm_in_weight_ptr, C), load_vector(norm_in_bias_ptr, C)
    t_gamma, t_beta = load_vector(norm_out_weight_ptr, H), load_vector(norm_out_bias_ptr, H)

    for tile in tl.range(
        tl.program_id(0), lines * tl.cdiv(length, TILE), tl.num_programs(0),
        num_stages=TILE_STAGES, warp_specialize=SPECIALIZE,
    ):  # fmt: skip
        line, j = locate(tile, length, TILE)
        t = load_planes(planes, line, j, 0)
        y, t_mean, t_rstd = normalize(t, t_gamma, t_beta, eps, planes.dtype)
        _store_statistics(t_mean_ptr, t_deviation_ptr, line, j, pitch, t_mean, t_rstd)
        z = load_pair(pair, line, j, 0)
        x, z_mean, z_rstd = normalize(z, z_gamma, z_beta, eps, planes.dtype)
        _store_statistics(z_mean_ptr, z_deviation_ptr, line, j, pitch, z_mean, z_rstd)
        for first in tl.range(0, C, CHUNK, num_stages=CHUNK_STAGES):
            value, gate = value_and_gate(
                y, value_weight.load([first, 0]), value_bias_ptr,
                x, gate_weight.load([first, 0]), gate_bias_ptr, first, C, PRECISION,
            )  # fmt: skip
            gated = load_pair(d_out, line, j, first).to(tl.float32) * gate
            if d_drop is not None:
                store_pair(d_drop, line, j, first, gated * value)
            gated = _drop(gated, drop_mask_ptr, line // rows, j, first, length, C)
            store_planes(d_value, line, j, first, gated * gradient_scale(t_rstd, y.dtype))
            gated *= gradient_scale(z_rstd, x.dtype)
            store_planes(d_logit, line, j, first, gated * (value - value * gate))


def emit(
    pair: Tensor,
    planes: Tensor,
    weights: Weights,
    drop_mask: Tensor | None,
    residual: Tensor | None,
    numerics: Numerics,
    out: Tensor,
) -> None:
    """Writes the result for the band of rows that `pair` and `planes` hold. `out` may be `pair`."""
    batch, rows, length, c = pair.shape
    h, _, _, pitch = planes.shape
    card = card_of(pair)
    config = configs.emit(
        card, c, h, numerics.dtype, pair.dtype, weights.value_out.weight.dtype,
        None if residual is None else residual.dtype, residual is pair,
    )  # fmt: skip
    emit_kernel[configs.persistent_grid(card, batch * rows, length, config)](
        pair, planes, *weights.norm_in, *weights.norm_out, *weights.value_out, *weights.gate_out,
        drop_mask, residual, out, batch * rows, rows, length, pitch, numerics.eps,
        c, h, numerics.precision, **config,
    )  # fmt: skip


class EmitGradients(NamedTuple):
    """Scaled gradients and statistics as `norm_linear` takes them, and the drop mask's gradient."""

    d_value: Tensor
    d_logit: Tensor
    pair_statistics: Tensor
    planes_statistics: Tensor
    d_drop_mask: Tensor | None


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
    d_value, d_logit = new_planes(pair, c, numerics.dtype), new_planes(pair, c, numerics.dtype)
    statistics = new_planes(pair, 4, torch.float32)
    d_drop = torch.empty_like(d_out) if drop_mask_needs_grad else None
    card = card_of(pair)
    config = configs.emit_backward(
        card, c, h, numerics.dtype, pair.dtype, weights.value_out.weight.dtype, d_out.dtype,
        drop_mask_needs_grad,
    )  # fmt: skip
    emit_backward_kernel[configs.persistent_grid(card, batch * rows, length, config)](
        pair, planes, *weights.norm_in, *weights.norm_out, *weights.value_out, *weights.gate_out,
        drop_mask, d_out, d_value, d_logit, *statistics.unbind(), d_drop,
        batch * rows, rows, length, pitch, numerics.eps, c, h, numerics.precision, **config,
    )  # fmt: skip
    if d_drop is not None:
        (d_drop,) = sum_rows([d_drop.view(batch, rows, length * c)], [drop_mask])
    return EmitGradients(d_value, d_logit, statistics[:2], statistics[2:], d_drop)
