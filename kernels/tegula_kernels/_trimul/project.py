"""The first stage: LayerNorm and the gated, masked projection, from a pair tensor to planes."""

from torch import Tensor

import tegula
import tegula.language as tl

from .._device import card_of
from . import configs
from .operands import Linear, Norm, Numerics, new_planes
from .tiles import (
    gradient_scale,
    load_chunks,
    load_pair,
    load_planes,
    load_vector,
    locate,
    normalize,
    pair_descriptor,
    planes_descriptor,
    store_planes,
    value_and_gate,
    weight_descriptor,
)


@tegula.jit
def _load_mask(mask_ptr, line, j, length, TILE: tl.constexpr):
    """Returns a tile's mask. It is zero past the end of the line, which pads the planes."""
    columns = j + tl.arange(0, TILE)
    mask = columns < length
    if mask_ptr is not None:
        mask = tl.load(mask_ptr + line.to(tl.int64) * length + columns, mask, 0)
    return mask.to(tl.float32)[:, None]


@tegula.jit(do_not_specialize=["lines", "length"], do_not_specialize_on_alignment=["mask_ptr"])
def project_kernel(
    pair_ptr, mask_ptr, norm_weight_ptr, norm_bias_ptr, value_weight_ptr, value_bias_ptr,
    gate_weight_ptr, gate_bias_ptr, planes_ptr, lines, length, pitch, eps,
    C: tl.constexpr, OUTPUTS: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    pair = pair_descriptor(pair_ptr, lines, length, C, TILE, C)
    planes = planes_descriptor(planes_ptr, lines, pitch, OUTPUTS, TILE, CHUNK)
    value_weight = weight_descriptor(value_weight_ptr, OUTPUTS, C, CHUNK)
    gate_weight = weight_descriptor(gate_weight_ptr, OUTPUTS, C, CHUNK)
    gamma, beta = load_vector(norm_weight_ptr, C), load_vector(norm_bias_ptr, C)
    if CHUNK_STAGES is None:
        value_chunks = load_chunks(value_weight, OUTPUTS, CHUNK)
        gate_chunks = load_chunks(gate_weight, OUTPUTS, CHUNK)

    for tile in tl.range(
        tl.program_id(0), lines * tl.cdiv(length, TILE), tl.num_programs(0),
        num_stages=TILE_STAGES, warp_specialize=SPECIALIZE,
    ):  # fmt: skip
        line, j = locate(tile, length, TILE)
        mask = _load_mask(mask_ptr, line, j, length, TILE)
        z = load_pair(pair, line, j, 0)
        x, _, _ = normalize(z, gamma, beta, eps, planes.dtype)
        if CHUNK_STAGES is None:
            for first in tl.static_range(0, OUTPUTS, CHUNK):
                value, gate = value_and_gate(
                    x, value_chunks[first // CHUNK], value_bias_ptr,
                    x, gate_chunks[first // CHUNK], gate_bias_ptr, first, OUTPUTS, PRECISION, mask,
                )  # fmt: skip
                store_planes(planes, line, j, first, value * gate)
        else:
            for first in tl.range(0, OUTPUTS, CHUNK, num_stages=CHUNK_STAGES):
                value, gate = value_and_gate(
                    x, value_weight.load([first, 0]), value_bias_ptr,
                    x, gate_weight.load([first, 0]), gate_bias_ptr, first, OUTPUTS, PRECISION, mask,
                )  # fmt: skip
                store_planes(planes, line, j, first, value * gate)


@tegula.jit(do_not_specialize=["lines", "length"])
def project_backward_kernel(
    pair_ptr, mask_ptr, norm_weight_ptr, norm_bias_ptr, value_weight_ptr, value_bias_ptr,
    gate_weight_ptr, gate_bias_ptr, d_planes_ptr, d_value_ptr, d_logit_ptr, d_mask_ptr,
    lines, length, pitch, eps, C: tl.constexpr, OUTPUTS: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    pair = pair_descriptor(pair_ptr, lines, length, C, TILE, C)
    d_planes = planes_descriptor(d_planes_ptr, lines, pitch, OUTPUTS, TILE, CHUNK)
    d_value = planes_descriptor(d_value_ptr, lines, pitch, OUTPUTS, TILE, CHUNK)
    d_logit = planes_descriptor(d_logit_ptr, lines, pitch, OUTPUTS, TILE, CHUNK)
    value_weight = weight_descriptor(value_weight_ptr, OUTPUTS, C, CHUNK)
    gate_weight = weight_descriptor(gate_weight_ptr, OUTPUTS, C, CHUNK)
    gamma, beta = load_vector(norm_weight_ptr, C), load_vector(norm_bias_ptr, C)

    for tile in tl.range(
        tl.program_id(0), lines * tl.cdiv(length, TILE), tl.num_programs(0),
        num_stages=TILE_STAGES, warp_specialize=SPECIALIZE,
    ):  # fmt: skip
        line, j = locate(tile, length, TILE)
        mask = _load_mask(mask_ptr, line, j, length, TILE)
        z = load_pair(pair, line, j, 0)
        x, _, rstd = normalize(z, gamma, beta, eps, d_planes.dtype)
        scale = mask * gradient_scale(rstd, x.dtype)
        d_mask = tl.zeros([TILE], tl.float32)
        for first in tl.range(0, OUTPUTS, CHUNK, num_stages=CHUNK_STAGES):
            value, gate = value_and_gate(
                x, value_weight.load([first, 0]), value_bias_ptr,
                x, gate_weight.load([first, 0]), gate_bias_ptr, first, OUTPUTS, PRECISION,
            )  # fmt: skip
            gated = load_planes(d_planes, line, j, first).to(tl.float32) * gate
            if d_mask_ptr is not None:
                d_mask += tl.sum(gated * value, axis=1)
            store_planes(d_value, line, j, first, gated * scale)
            store_planes(d_logit, line, j, first, gated * scale * (value - value * gate))
        if d_mask_ptr is not None:
            columns = j + tl.arange(0, TILE)
            tl.store(d_mask_ptr + line.to(tl.int64) * length + columns, d_mask, columns < length)


def project(
    pair: Tensor, mask: Tensor | None, norm: Norm, value: Linear, gate: Linear, numerics: Numerics
) -> Tensor:
    """Returns a plane for each row of the weights, for the band of rows that `pair` holds."""
    batch, rows, length, c = pair.shape
    outputs = value.weight.shape[0]
    planes = new_planes(pair, outputs, numerics.dtype)
    card = card_of(pair)
    config = configs.project(card, c, outputs, numerics.dtype, pair.dtype, value.weight.dtype)
    project_kernel[configs.persistent_grid(card, batch * rows, length, config)](
        pair, mask, *norm, *value, *gate, planes, batch * rows, length, planes.shape[3],
        numerics.eps, c, outputs, numerics.precision, **config,
    )  # fmt: skip
    return planes


def project_backward(
    d_planes: Tensor,
    pair: Tensor,
    mask: Tensor | None,
    norm: Norm,
    value: Linear,
    gate: Linear,
    numerics: Numerics,
    d_value: Tensor,
    d_mask: Tensor | None,
) -> Tensor:
    """Returns the scaled gradient (see `norm_linear`) of the gates' logits.

    That of the values goes to `d_value`, which may be `d_planes`, and the mask's to `d_mask`.
    """
    batch, rows, length, c = pair.shape
    outputs = value.weight.shape[0]
    d_logit = new_planes(pair, outputs, numerics.dtype)
    card = card_of(pair)
    config = configs.project_backward(
        card, c, outputs, numerics.dtype, pair.dtype, value.weight.dtype
    )
    project_backward_kernel[configs.persistent_grid(card, batch * rows, length, config)](
        pair, mask, *norm, *value, *gate, d_planes, d_value, d_logit, d_mask, batch * rows, length,
        d_planes.shape[3], numerics.eps, c, outputs, numerics.precision, **config,
    )  # fmt: skip
    return d_logit
