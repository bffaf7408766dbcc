"""The update's last stage: the gate, the output projection, dropout and the residual.

The gate is computed here from `z`, which is read for the residual anyway, and is never stored.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.fitting import kinds_of
from .._common.linear import as_operand, chunk_range, weight_descriptor
from .._common.norm import Norm, load_norm
from . import configs
from .heads import strides_of
from .pairs import (
    add_pair,
    apply_norm,
    combine,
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
    store_tile,
    strided,
    strided_descriptor,
)
from .project import open_weight, weight_chunk


class _Pairs(NamedTuple):
    """The tensors that may have any strides, or those strides."""

    z: Any
    out: Any
    """The result, or its gradient."""
    drop_mask: Any
    residual: Any = None


class Output(NamedTuple):
    """The stage's parameters, with the weights in the dtype of the dots."""

    norm: Norm
    eps: float
    gate_weight: Tensor
    out_weight: Tensor


class EmitGradients(NamedTuple):
    d_attended: Tensor
    d_gate: Tensor
    """That of the gate's logits."""
    d_update: Tensor | None
    """That of the output projection's result, unless it is `d_out` as it stands."""
    gated: Tensor
    """The output projection's input."""
    standard: Tensor
    """The norm's result ahead of its weight and bias."""


@tegula.jit
def _open(layers, C: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr, STAGES: tl.constexpr):
    gate = weight_descriptor(layers.gate_weight, WIDTH, C, CHUNK)
    out = tl.make_tensor_descriptor(layers.out_weight, [C, WIDTH], [WIDTH, 1], [C, CHUNK])
    CHUNKS: tl.constexpr = tl.cdiv(WIDTH, CHUNK)
    gate, out = open_weight(gate, CHUNKS, STAGES, 0), open_weight(out, CHUNKS, STAGES, 1)
    return load_norm(layers.norm, C), gate, out


@tegula.jit
def _gate(x, weight, first, PRECISION: tl.constexpr):
    logit = tl.dot(x, weight_chunk(weight, first, 0).T, input_precision=PRECISION)
    # The error of the one-instruction form is below the rounding of bf16 only.
    return tl.math.fast_sigmoid(logit) if x.dtype == tl.bfloat16 else tl.sigmoid(logit)


@tegula.jit(do_not_specialize=["strides", "mask", "positions"])
def emit_kernel(
    pairs, strides, mask, attended_ptr, layers, positions,
    C: tl.constexpr, WIDTH: tl.constexpr, PRECISION: tl.constexpr, DROP_VARIES: tl.constexpr,
    RESIDUAL: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    TILE: tl.constexpr = TILING.tile
    CHUNK: tl.constexpr = TILING.chunk
    z = strided_descriptor(pairs.z, strides.z, positions, C, TILE, C)
    out = strided_descriptor(pairs.out, strides.out, positions, C, TILE, slice_width(C))
    attended = dense_descriptor(attended_ptr, positions, WIDTH, TILE, CHUNK)
    norm, gate_weight, out_weight = _open(layers, C, WIDTH, CHUNK, TILING.chunk_stages)

    for tile in position_range(positions, TILING):
        at = place(tile, positions, TILE)
        keeps = load_keeps(mask, positions, at, TILE)
        given = load_tile(z, at, 0)
        x = apply_norm(standardize(given, keeps, layers.eps)[0], norm)
        x = as_operand(x, attended.dtype, PRECISION)
        update = tl.zeros([TILE, C], tl.float32)
        for first in chunk_range(WIDTH, CHUNK, TILING.chunk_stages):
            gated = _gate(x, gate_weight, first, PRECISION) * load_tile(attended, at, first)
            update = tl.dot(
                as_operand(gated, x.dtype, PRECISION), weight_chunk(out_weight, first, 1).T, update,
                input_precision=PRECISION,
            )  # fmt: skip
        update = combine(
            tl.mul, update, pairs.drop_mask, strides.drop_mask, positions, at, DROP_VARIES
        )
        if RESIDUAL == "kept":
            update += given
        else:
            update = add_pair(
                update, pairs.residual, strides.residual, positions, at, RESIDUAL == "buffered"
            )
        store_slices(out, at, update)


@tegula.jit(do_not_specialize=["strides", "mask", "positions"])
def emit_backward_kernel(
    pairs, strides, mask, attended_ptr, layers, gradients, positions,
    C: tl.constexpr, WIDTH: tl.constexpr, PRECISION: tl.constexpr, DROP_VARIES: tl.constexpr,
    TILING: tl.constexpr,
):  # fmt: skip
    TILE: tl.constexpr = TILING.tile
    CHUNK: tl.constexpr = TILING.chunk
    z = strided_descriptor(pairs.z, strides.z, positions, C, TILE, C)
    d_out = strided_descriptor(pairs.out, strides.out, positions, C, TILE, C)
    attended = dense_descriptor(attended_ptr, positions, WIDTH, TILE, CHUNK)
    d_attended = dense_descriptor(gradients.d_attended, positions, WIDTH, TILE, CHUNK)
    d_gate = dense_descriptor(gradients.d_gate, positions, WIDTH, TILE, CHUNK)
    gated = dense_descriptor(gradients.gated, positions, WIDTH, TILE, CHUNK)
    d_update = dense_descriptor(gradients.d_update, positions, C, TILE, slice_width(C))
    standard = dense_descriptor(gradients.standard, positions, C, TILE, slice_width(C))
    norm, gate_weight, out_weight = _open(layers, C, WIDTH, CHUNK, TILING.chunk_stages)

    for tile in position_range(positions, TILING):
        at = place(tile, positions, TILE)
        keeps = load_keeps(mask, positions, at, TILE)
        x, _ = standardize(load_tile(z, at, 0), keeps, layers.eps)
        store_slices(standard, at, as_operand(x, attended.dtype, PRECISION))
        x = as_operand(apply_norm(x, norm), attended.dtype, PRECISION)
        d = load_tile(d_out, at, 0)
        d = combine(tl.mul, d, pairs.drop_mask, strides.drop_mask, positions, at, DROP_VARIES)
        d = as_operand(d, x.dtype, PRECISION)
        if d_update is not None:
            store_slices(d_update, at, d)
        for first in chunk_range(WIDTH, CHUNK, TILING.chunk_stages):
            gate = _gate(x, gate_weight, first, PRECISION)
            d_gated = tl.dot(d, weight_chunk(out_weight, first, 1), input_precision=PRECISION)
            value = gate * load_tile(attended, at, first)
            store_tile(gated, at, first, as_operand(value, x.dtype, PRECISION))
            store_tile(d_attended, at, first, d_gated * gate)
            store_tile(d_gate, at, first, d_gated * (value - value * gate))


def _strides(pairs: _Pairs) -> _Pairs:
    z, out, drop_mask, residual = pairs
    whole: Any = strides_of(z, out)
    return _Pairs(*whole, position_strides(drop_mask, of_ones=0), position_strides(residual))


def _varies(drop_mask: Tensor | None) -> tuple[bool, bool] | None:
    return None if drop_mask is None else (drop_mask.shape[2] > 1, drop_mask.shape[3] > 1)


def _way_of_residual(z: Tensor, residual: Tensor | None) -> str:
    """A narrow one stays in registers if it is `z`, and else comes through shared memory."""
    if residual is not None and z.shape[3] * max(z.itemsize, residual.itemsize) > 256:
        return "direct"
    return "kept" if residual is z else "buffered"


def emit(
    z: Tensor,
    mask: Tensor | None,
    attended: Tensor,
    layers: Output,
    drop_mask: Tensor | None,
    residual: Tensor | None,
    precision: str,
    out: Tensor,
) -> None:
    """`out` may be `z` or `residual`, and must not otherwise overlap an argument."""
    c, width = layers.out_weight.shape
    pairs = _Pairs(z, out, drop_mask, residual)
    arguments = (
        pairs, _strides(pairs), strided(mask), attended, layers, positions_of(z),
        c, width, precision, _varies(drop_mask), _way_of_residual(z, residual),
    )  # fmt: skip
    kinds, sizes = kinds_of(arguments), (c, width, attended.dtype, precision)
    config = configs.emit(emit_kernel, arguments, card_of(z), kinds, *sizes)
    emit_kernel[grid_for(z, config)](*arguments, **config)


def emit_backward(
    d_out: Tensor,
    z: Tensor,
    mask: Tensor | None,
    attended: Tensor,
    layers: Output,
    drop_mask: Tensor | None,
    precision: str,
) -> EmitGradients:
    c, width = layers.out_weight.shape
    is_changed = drop_mask is not None or d_out.dtype != attended.dtype
    gradients = EmitGradients(
        torch.empty_like(attended),
        torch.empty_like(attended),
        attended.new_empty(z.shape) if is_changed else None,
        torch.empty_like(attended),
        attended.new_empty(z.shape),
    )
    pairs = _Pairs(z, d_out, drop_mask)
    arguments = (
        pairs, _strides(pairs), strided(mask), attended, layers, gradients, positions_of(z),
        c, width, precision, _varies(drop_mask),
    )  # fmt: skip
    kinds, sizes = kinds_of(arguments), (c, width, attended.dtype, precision)
    config = configs.emit_backward(emit_backward_kernel, arguments, card_of(z), kinds, *sizes)
    emit_backward_kernel[grid_for(z, config)](*arguments, **config)
    return gradients
