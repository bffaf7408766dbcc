"""The first stage: LayerNorm and the gated, masked projection, from a pair tensor to planes."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.fitting import kinds_of
from .._common.linear import Linear, as_operand
from .._common.norm import Norm
from .._common.tiles import (
    Extent,
    load_pair,
    locate,
    new_planes,
    pair_descriptor,
    persistent_grid,
    store_planes,
    tile_range,
)
from . import configs
from .folding import store_rstd
from .gating import (
    Layers,
    Source,
    gated,
    multiply,
    normal_rows,
    open_layer,
    open_source,
    output_chunks,
)
from .layouts import in_elements, layout_of
from .operands import Numerics
from .scaling import scaled


@tegula.jit
def load_mask(mask_ptr, line, j, length, TILE: tl.constexpr, BY_COLUMNS: tl.constexpr = False):
    """Returns a tile's mask. It is zero past the end of the line, which pads the planes."""
    columns = j + tl.arange(0, TILE)
    mask = columns < length
    if mask_ptr is not None:
        row, column = line.to(tl.int64), columns
        if BY_COLUMNS:
            column = line % length
            row += columns - column
        mask = tl.load(mask_ptr + row * length + column, mask, 0)
    return mask.to(tl.float32)[:, None]


@tegula.jit
def _columns_descriptor(ptr, batch, length, C: tl.constexpr, *BLOCK: tl.constexpr):
    row = length.to(tl.int64) * C
    shape, strides = [batch, length, length, C], [row * length, C, row, 1]
    return tl.make_tensor_descriptor(ptr, shape, strides, [1, 1, *BLOCK])


@tegula.jit
def _load_column(pair, line, j, channel):
    block = pair.load([line // pair.shape[1], line % pair.shape[1], j, channel])
    return block.reshape(block.shape[2], block.shape[3])


class _Parameters(NamedTuple):
    norm: Norm
    layers: Layers
    eps: float
    scale: Tensor | None


@tegula.jit(do_not_specialize=["extent", "layout"], do_not_specialize_on_alignment=["mask_ptr"])
def project_kernel(
    pair_ptr, mask_ptr, parameters, planes_ptr, rstd_ptr, extent, layout,
    C: tl.constexpr, OUTPUTS: tl.constexpr, PRECISION: tl.constexpr, BY_COLUMNS: tl.constexpr,
    TILING: tl.constexpr,
):  # fmt: skip
    BLOCK: tl.constexpr = TILING.tile, TILING.slab or C
    if BY_COLUMNS:
        load = _load_column
        pair = _columns_descriptor(pair_ptr, layout.batch, extent.length, C, *BLOCK)
    else:
        load, pair = load_pair, pair_descriptor(pair_ptr, extent, C, *BLOCK)
    _, _, _, pitch, channel_stride, _, line_stride = in_elements(layout)
    planes = tl.make_tensor_descriptor(
        planes_ptr, [extent.lines, OUTPUTS, pitch], [line_stride, channel_stride, 1],
        [1, TILING.chunk, TILING.tile],
    )  # fmt: skip
    source = Source(load, pair, C, parameters.norm, parameters.eps, planes.dtype, PRECISION)
    source = open_source(source, TILING)
    layers = Layers(*[open_layer(layer, OUTPUTS, C, TILING) for layer in parameters.layers])
    # Unrolled chunks are stored one step late, so that the tensor cores have work meanwhile.
    IS_LATE: tl.constexpr = TILING.stages is None

    for tile in tile_range(extent, TILING.tile, TILING.tile_stages, TILING.specialize):
        line, j = locate(tile, extent, TILING.tile)
        mask = load_mask(mask_ptr, line, j, extent.length, TILING.tile, BY_COLUMNS)
        mask = scaled(mask, parameters.scale)
        x, rstd = normal_rows(source, line, j, TILING, None if mask_ptr is None else mask)
        if rstd_ptr is not None:
            store_rstd(rstd_ptr, line, j, pitch, rstd, parameters.eps)
        held = None
        for first in output_chunks(OUTPUTS, TILING):
            products = multiply(layers, x, x, first, PRECISION, TILING)
            if held is not None:
                store_planes(planes, line, j, *held)
            chunk = gated(layers, products, first, mask, OUTPUTS, planes.dtype)
            chunk = as_operand(chunk, planes.dtype, PRECISION)
            if IS_LATE and first + TILING.chunk < OUTPUTS:
                held = first, chunk
            else:
                store_planes(planes, line, j, first, chunk)


def project(
    pair: Tensor,
    mask: Tensor | None,
    norm: Norm,
    value: Linear,
    gate: Linear,
    numerics: Numerics,
    allocate: Callable[[Tensor, int, torch.dtype], Tensor] = new_planes,
    rstd: Tensor | None = None,
    by_columns: bool = False,
) -> Tensor:
    """Returns a plane for each row of the weights, for the band of rows that `pair` holds.

    It also fills `rstd`, which `folding` describes. `by_columns` transposes the planes of a square
    `pair`, and takes no `rstd`.
    """
    batch, rows, length, c = pair.shape
    dtype, precision, eps, _, scale = numerics
    outputs = value.weight.shape[0]
    planes = allocate(pair, outputs, dtype)
    card, extent = card_of(pair), Extent(batch * rows, length)
    tensors = pair, mask, _Parameters(norm, Layers(gate, value), eps, scale), planes, rstd
    arguments = *tensors, extent, layout_of(planes), c, outputs, precision, by_columns
    dots = configs.Dots(dtype, precision, value.weight.dtype, card.has_wgmma)
    kinds = kinds_of(tensors), by_columns
    config = configs.project(project_kernel, arguments, card, kinds, c, outputs, dots)
    grid = persistent_grid(card, extent, config["TILING"].tile)
    project_kernel[grid](*arguments, **config)
    return planes
