"""The first stage: LayerNorm and the gated, masked projection, from a pair tensor to planes."""

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.fitting import dtypes_of
from .._common.linear import Linear, as_operand, chunk_range, open_linear, value_and_gate
from .._common.norm import Norm, load_norm, normalize
from .._common.tiles import (
    Extent,
    load_pair,
    locate,
    pair_descriptor,
    persistent_grid,
    pitch_of,
    planes_descriptor,
    store_planes,
    tile_range,
)
from . import configs
from .operands import Numerics
from .scaling import scaled


@tegula.jit
def load_mask(mask_ptr, line, j, length, TILE: tl.constexpr):
    """Returns a tile's mask. It is zero past the end of the line, which pads the planes."""
    columns = j + tl.arange(0, TILE)
    mask = columns < length
    if mask_ptr is not None:
        mask = tl.load(mask_ptr + line.to(tl.int64) * length + columns, mask, 0)
    return mask.to(tl.float32)[:, None]


@tegula.jit(do_not_specialize=["extent"], do_not_specialize_on_alignment=["mask_ptr"])
def project_kernel(
    pair_ptr, mask_ptr, norm, value_layer, gate_layer, scale_ptr, planes_ptr, extent, pitch, eps,
    C: tl.constexpr, OUTPUTS: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    pair = pair_descriptor(pair_ptr, extent, C, TILE, C)
    planes = planes_descriptor(planes_ptr, extent, pitch, OUTPUTS, TILE, CHUNK)
    norm = load_norm(norm, C)
    value_layer = open_linear(value_layer, OUTPUTS, C, CHUNK, CHUNK_STAGES)
    gate_layer = open_linear(gate_layer, OUTPUTS, C, CHUNK, CHUNK_STAGES)

    for tile in tile_range(extent, TILE, TILE_STAGES, SPECIALIZE):
        line, j = locate(tile, extent, TILE)
        mask = scaled(load_mask(mask_ptr, line, j, extent.length, TILE), scale_ptr)
        x, _, _ = normalize(load_pair(pair, line, j, 0), norm, eps)
        if mask_ptr is not None:
            # A product with the mask would keep NaN. In 16 bits, a select would cost more.
            x = tl.where(mask != 0, x, 0.0)
        x = as_operand(x, planes.dtype, PRECISION)
        for first in chunk_range(OUTPUTS, CHUNK, CHUNK_STAGES):
            value, gate = value_and_gate(
                x, value_layer, x, gate_layer, first, OUTPUTS, PRECISION, mask
            )
            store_planes(planes, line, j, first, as_operand(value * gate, x.dtype, PRECISION))


def project(
    pair: Tensor, mask: Tensor | None, norm: Norm, value: Linear, gate: Linear, numerics: Numerics
) -> Tensor:
    """Returns a plane for each row of the weights, for the band of rows that `pair` holds."""
    batch, rows, length, c = pair.shape
    dtype, precision, eps, _, scale = numerics
    outputs, pitch = value.weight.shape[0], pitch_of(length)
    planes = torch.empty(outputs, batch, rows, pitch, dtype=dtype, device=pair.device)
    card, extent = card_of(pair), Extent(batch * rows, length)
    arguments = (
        pair, mask, norm, value, gate, scale, planes, extent, pitch, eps, c, outputs, precision,
    )  # fmt: skip
    kinds = precision, dtypes_of(pair, mask, *norm, value.bias, gate.bias)
    config = configs.project(
        project_kernel, arguments, card, kinds, c, outputs, dtype, value.weight.dtype
    )
    project_kernel[persistent_grid(card, extent, config["TILE"])](*arguments, **config)
    return planes
