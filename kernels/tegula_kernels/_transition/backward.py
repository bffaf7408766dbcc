"""The backward, which needs nothing of the forward but its arguments.

One kernel recomputes the hidden units and their gradients. Where registers allow, it also sums
the gradient of x; otherwise a second kernel does, from what the first stored.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.derivatives import Tensors
from .._common.device import card_of, ceil_div
from .._common.fitting import kinds_of
from .._common.linear import Linear, as_operand
from .._common.norm import Norm, center, load_norm, load_vector
from .._common.norm_gradients import gradients_from_products, through_norm
from .._common.positionwise import Settings, count_positions
from .._common.sums import sum_rows
from .._common.tiles import (
    Extent,
    load_pair,
    load_planes,
    pair_descriptor,
    persistent_grid,
    store_pair,
    store_planes,
    tile_range,
)
from . import configs
from .forward import add_rows, load_column
from .products import Factors, Products, blocks_descriptor
from .weights import down_descriptor, new_packed, pack, up_descriptor

# Positions go in slabs, for which the stored factors take at most this much memory.
SLAB_BYTES = 2**31


class _Statistics(NamedTuple):
    mean: Any
    rstd: Any


class _Rows(NamedTuple):
    """The tensors that have a row for each position, from a slab's first on."""

    x: Any
    d_out: Any
    d_x: Any


class _Mask(NamedTuple):
    values: Any
    gradient: Any


@tegula.jit
def _load_rows(ptr, j, extent, TILE: tl.constexpr, C: tl.constexpr, BY_POINTER: tl.constexpr):
    """Loads a tile through shared memory, or else in narrow slices straight into registers."""
    if BY_POINTER:
        rows = tl.arange(0, TILE)[:, None]
        ptr += j.to(tl.int64) * C + (rows * C + tl.arange(0, 16))
        slices = [tl.load(ptr + first, rows < extent.length - j, 0) for first in range(0, C, 16)]
        return tl.cat(slices, dim=1)
    else:
        return load_pair(pair_descriptor(ptr, extent, C, TILE, C), 0, j, 0)


@tegula.jit
def _store_column(ptr, j, extent, column):
    if ptr is not None:
        positions = j + tl.arange(0, column.shape[0])
        tl.store(ptr + positions, column, positions < extent.length)


@tegula.jit
def _store_hidden(blocks, tile, first, hidden):
    if blocks is not None:
        store_planes(blocks, tile, 0, first, hidden)


@tegula.jit
def _input_gradient(e, x, gamma, mean, rstd):
    if gamma is not None:
        e *= gamma
    return through_norm(e * rstd[:, None], x, mean, 1.0 / rstd)


@tegula.jit(do_not_specialize=["masks", "extent", "tiles"])
def hidden_gradient_kernel(
    rows, masks, norm, packed, factors, statistics, extent, eps, tiles,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr, ADDS_INPUT: tl.constexpr,
    TILING: tl.constexpr,
):  # fmt: skip
    """Writes each of its results whose pointer is not None."""
    TILE: tl.constexpr = TILING.tile
    CHUNK: tl.constexpr = TILING.chunk
    (x_ptr, d_out_ptr, d_x_ptr), (mask_ptr, d_mask_ptr) = rows, masks
    DTYPE: tl.constexpr = packed.up.dtype.element_ty
    d_outs, d_xs, normals, operands = [
        pair_descriptor(ptr, extent, C, TILE, C)
        for ptr in (d_out_ptr, d_x_ptr, factors.normal, factors.d_out)
    ]
    d_gates, d_values, hiddens = [
        blocks_descriptor(ptr, tiles, H, TILE, CHUNK, TILE) for ptr in factors[:3]
    ]
    ups = up_descriptor(packed.up, C, H, CHUNK, (2 * CHUNK, C))
    norm, downs = load_norm(norm, C), down_descriptor(packed.down, C, H, CHUNK)

    for tile in tile_range(extent, TILE, 1, TILING.specialize):
        j = tile * TILE
        mask = load_column(mask_ptr, j, extent, TILE, 0)
        x = _load_rows(x_ptr, j, extent, TILE, C, TILING.by_pointer)
        normal, mean, rstd = center(x, eps, x.dtype == tl.float32)
        normal *= rstd[:, None]
        _store_column(statistics.mean, j, extent, mean)
        _store_column(statistics.rstd, j, extent, rstd)
        if normals is not None:
            store_pair(normals, 0, j, 0, as_operand(normal, DTYPE, PRECISION))
        if norm.weight is not None:
            normal *= norm.weight
        normal = as_operand(normal if norm.bias is None else normal + norm.bias, DTYPE, PRECISION)
        d_out = as_operand(load_pair(d_outs, 0, j, 0), DTYPE, PRECISION)
        if operands is not None:
            store_pair(operands, 0, j, 0, d_out)

        e, d_mask = tl.zeros([TILE, C], tl.float32), tl.zeros([TILE], tl.float32)
        for first in tl.range(0, H, CHUNK, num_stages=TILING.stages, independent=True):
            up, down = ups.load([2 * first, 0]), downs.load([0, first])
            both = tl.dot(normal, up.T, input_precision=PRECISION)
            d_hidden = tl.dot(d_out, down, input_precision=PRECISION)
            gate, value = both[:, :CHUNK], both[:, CHUNK:]
            if DTYPE == tl.bfloat16:
                sigmoid = tl.fma(tl.math.fast_tanh(0.5 * gate), 0.5, 0.5)
            else:
                sigmoid = tl.sigmoid(gate)
            silu = gate * sigmoid
            hidden = silu * value
            if d_mask_ptr is not None:
                d_mask += tl.sum(d_hidden * hidden, axis=1)
            if mask is not None:
                hidden, d_hidden = hidden * mask[:, None], d_hidden * mask[:, None]
            slope = tl.fma(sigmoid, 1.0 - silu, silu)
            d_gate = as_operand(d_hidden * value * slope, DTYPE, PRECISION)
            d_value = as_operand(d_hidden * silu, DTYPE, PRECISION)
            hidden = as_operand(hidden, DTYPE, PRECISION)
            if d_xs is not None:
                e = tl.dot(tl.cat(d_gate, d_value, dim=1), up, e, input_precision=PRECISION)
            _store_hidden(d_gates, tile, first, d_gate)
            _store_hidden(d_values, tile, first, d_value)
            _store_hidden(hiddens, tile, first, hidden)

        _store_column(d_mask_ptr, j, extent, d_mask)
        if d_xs is not None:
            x = _load_rows(x_ptr, j, extent, TILE, C, TILING.by_pointer)
            d_x = _input_gradient(e, x, norm.weight, mean, rstd)
            store_pair(d_xs, 0, j, 0, add_rows(d_x, d_out_ptr, j, extent) if ADDS_INPUT else d_x)


@tegula.jit(do_not_specialize=["extent", "tiles"])
def input_gradient_kernel(
    rows, statistics, gamma_ptr, up_ptr, factors, extent, tiles,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr, ADDS_INPUT: tl.constexpr,
    TILING: tl.constexpr,
):  # fmt: skip
    TILE: tl.constexpr = TILING.tile
    CHUNK: tl.constexpr = TILING.chunk
    xs, d_xs = [pair_descriptor(ptr, extent, C, TILE, C) for ptr in (rows.x, rows.d_x)]
    blocks = [blocks_descriptor(ptr, tiles, H, TILE, CHUNK, TILE) for ptr in factors[:2]]
    up = up_descriptor(up_ptr, C, H, CHUNK, (CHUNK, C))
    gamma = load_vector(gamma_ptr, C)

    for tile in tile_range(extent, TILE, 1, TILING.specialize):
        j = tile * TILE
        mean = load_column(statistics.mean, j, extent, TILE, 0.0)
        rstd = load_column(statistics.rstd, j, extent, TILE, 1.0)
        e = tl.zeros([TILE, C], tl.float32)
        for first in tl.range(0, H, CHUNK, num_stages=TILING.stages):
            for half in tl.static_range(2):
                d = load_planes(blocks[half], tile, 0, first)
                e = tl.dot(d, up.load([2 * first + half * CHUNK, 0]), e, input_precision=PRECISION)
        d_x = _input_gradient(e, load_pair(xs, 0, j, 0), gamma, mean, rstd)
        store_pair(d_xs, 0, j, 0, add_rows(d_x, rows.d_out, j, extent) if ADDS_INPUT else d_x)


def _new_factors(
    d_out: Tensor, rows: int, h: int, settings: Settings, needs_weights: bool, is_split: bool
) -> tuple[Factors, _Statistics]:
    def new(is_needed: bool, *shape: int, dtype: torch.dtype = settings.dtype) -> Any:
        return d_out.new_empty(shape, dtype=dtype) if is_needed else None

    c, is_rounded = d_out.shape[-1], d_out.dtype == torch.float32 and settings.precision == "tf32"
    factors = Factors(
        new(needs_weights or is_split, rows * h),
        new(needs_weights or is_split, rows * h),
        new(needs_weights, rows * h),
        new(needs_weights, rows, c),
        # The products read the gradient where it is, if the dots can take it so.
        new(needs_weights and (is_rounded or d_out.dtype != settings.dtype), rows, c),
    )
    return factors, _Statistics(*(new(is_split, rows, dtype=torch.float32) for _ in range(2)))


def backward(d_out: Tensor, tensors: Tensors, settings: Settings, needs: Sequence[bool]) -> Tensors:
    x, mask, _, norm_weight, norm_bias, *weights = tensors
    norm, (h, c), count = Norm(norm_weight, norm_bias), weights[0].shape, count_positions("x", x)
    card, (dtype, precision, eps, adds_input) = card_of(x), settings
    needs_weights, is_split = any(needs[3:]), needs[0] and (c > 128 or dtype.itemsize == 4)
    d_x = torch.empty_like(x) if needs[0] else None
    d_mask = torch.empty_like(mask) if needs[1] else None

    slabs = ceil_div(count * (3 * h + 2 * c) * dtype.itemsize, SLAB_BYTES)
    height = ceil_div(count, slabs * configs.LARGEST_TILE) * configs.LARGEST_TILE
    starts = range(0, count, height)
    factors, statistics = _new_factors(d_out, height, h, settings, needs_weights, is_split)
    packed, constants = new_packed(weights[0], dtype), (c, h, precision, adds_input)
    for slab, start in enumerate(starts):
        extent = Extent(1, min(height, count - start))
        parts = [
            t if t is None or start == 0 else t.view(count, -1)[start:]
            for t in (x, d_out, d_x, mask, d_mask)
        ]
        rows = _Rows(*parts[:3])
        fused = rows._replace(d_x=None) if is_split else rows
        given = (fused, _Mask(*parts[3:]), norm, packed, factors, statistics, extent, eps)
        kinds, asked = (kinds_of(given), constants), (*given, 1, *constants)
        config = configs.hidden_gradient(
            hidden_gradient_kernel, asked, card, kinds, c, dtype, precision
        )
        tiling = config["TILING"]
        tiles, grid = height // tiling.tile, persistent_grid(card, extent, tiling.tile)
        if slab == 0:
            pack(weights, packed, tiling.chunk, precision)
        hidden_gradient_kernel[grid](*given, tiles, *constants, **config)
        if is_split:
            arguments = (
                rows, statistics, norm_weight, packed.up, factors[:2], extent, tiles, *constants
            )  # fmt: skip
            sizes = tiling, config["num_warps"]
            config = configs.input_gradient(input_gradient_kernel, arguments, card, kinds, *sizes)
            input_gradient_kernel[grid](*arguments, **config)
        if needs_weights:
            stored = factors._replace(d_out=rows.d_out) if factors.d_out is None else factors
            if slab == 0:
                products = Products(stored, h, tiling.tile, len(starts), precision)
            products.add(stored, extent, slab)

    if not needs_weights:
        return d_x, d_mask, *[None] * 6
    shares, layers = products.shares, [Linear(weight, None) for weight in weights[:2]]
    d_norm, (d_gate, d_value) = gradients_from_products(shares.up, shares.sums, norm, layers)
    (d_down,) = sum_rows([shares.down], [weights[2]])
    return d_x, d_mask, None, *d_norm, d_gate.weight, d_value.weight, d_down
