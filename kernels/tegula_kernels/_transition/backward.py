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
from .products import Factors, Shares, blocks_descriptor, multiply, products_grid
from .weights import down_descriptor, pack, up_descriptor

# Positions go in slabs, for which the stored factors take at most this much memory.
SLAB_BYTES = 2**31


class _Statistics(NamedTuple):
    mean: Any
    rstd: Any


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


@tegula.jit(do_not_specialize=["extent", "tiles"], do_not_specialize_on_alignment=["mask_ptr"])
def hidden_gradient_kernel(
    x_ptr, mask_ptr, norm, packed, d_out_ptr, factors, statistics, d_x_ptr, d_mask_ptr,
    extent, tiles, eps,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr, ADDS_INPUT: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, STAGES: tl.constexpr, SPECIALIZE: tl.constexpr,
    X_BY_POINTER: tl.constexpr,
):  # fmt: skip
    """Writes each of its results whose pointer is not None."""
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

    for tile in tile_range(extent, TILE, 1, SPECIALIZE):
        j = tile * TILE
        mask = load_column(mask_ptr, j, extent, TILE, 0)
        x = _load_rows(x_ptr, j, extent, TILE, C, X_BY_POINTER)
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
        for first in tl.range(0, H, CHUNK, num_stages=STAGES, independent=True):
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
            x = _load_rows(x_ptr, j, extent, TILE, C, X_BY_POINTER)
            d_x = _input_gradient(e, x, norm.weight, mean, rstd)
            store_pair(d_xs, 0, j, 0, add_rows(d_x, d_out_ptr, j, extent) if ADDS_INPUT else d_x)


@tegula.jit(do_not_specialize=["extent", "tiles"])
def input_gradient_kernel(
    x_ptr, statistics, gamma_ptr, up_ptr, d_gate_ptr, d_value_ptr, addend_ptr, d_x_ptr,
    extent, tiles,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, STAGES: tl.constexpr, SPECIALIZE: tl.constexpr,
):  # fmt: skip
    xs, d_xs = [pair_descriptor(ptr, extent, C, TILE, C) for ptr in (x_ptr, d_x_ptr)]
    blocks = [blocks_descriptor(p, tiles, H, TILE, CHUNK, TILE) for p in (d_gate_ptr, d_value_ptr)]
    up = up_descriptor(up_ptr, C, H, CHUNK, (CHUNK, C))
    gamma = load_vector(gamma_ptr, C)

    for tile in tile_range(extent, TILE, 1, SPECIALIZE):
        j = tile * TILE
        mean = load_column(statistics.mean, j, extent, TILE, 0.0)
        rstd = load_column(statistics.rstd, j, extent, TILE, 1.0)
        e = tl.zeros([TILE, C], tl.float32)
        for first in tl.range(0, H, CHUNK, num_stages=STAGES):
            for half in tl.static_range(2):
                d = load_planes(blocks[half], tile, 0, first)
                e = tl.dot(d, up.load([2 * first + half * CHUNK, 0]), e, input_precision=PRECISION)
        d_x = _input_gradient(e, load_pair(xs, 0, j, 0), gamma, mean, rstd)
        if addend_ptr is not None:
            d_x = add_rows(d_x, addend_ptr, j, extent)
        store_pair(d_xs, 0, j, 0, d_x)


def backward(d_out: Tensor, tensors: Tensors, settings: Settings, needs: Sequence[bool]) -> Tensors:
    x, mask, _, norm_weight, norm_bias, *weights = tensors
    norm, (h, c), rows = Norm(norm_weight, norm_bias), weights[0].shape, count_positions("x", x)
    card, dtype, precision = card_of(x), settings.dtype, settings.precision
    config, input_config = configs.backward(card, c, dtype, x.dtype, d_out.dtype, precision)
    tile, needs_weights = config["TILE"], any(needs[3:])
    is_split = needs[0] and input_config is not None
    packed = pack(weights, settings, config["CHUNK"])
    d_x = torch.empty_like(x) if needs[0] else None
    d_mask = torch.empty_like(mask) if needs[1] else None

    slabs = ceil_div(rows * (3 * h + 2 * c) * dtype.itemsize, SLAB_BYTES)
    slab_rows = ceil_div(rows, slabs * tile) * tile
    starts = range(0, rows, slab_rows)
    # The products can read the gradient where it is, unless the dots take another type.
    is_operand = d_out.dtype == dtype and (dtype.itemsize == 2 or precision != "tf32")

    def new(is_needed: bool, *shape: int, dtype: torch.dtype = dtype) -> Any:
        return x.new_empty(shape, dtype=dtype) if is_needed else None

    blocks = (slab_rows // tile, h, tile)
    factors = Factors(
        new(needs_weights or is_split, *blocks),
        new(needs_weights or is_split, *blocks),
        new(needs_weights, *blocks),
        new(needs_weights, slab_rows, c),
        new(needs_weights and not is_operand, slab_rows, c),
    )
    statistics = _Statistics(*(new(is_split, slab_rows, dtype=torch.float32) for _ in range(2)))
    if needs_weights:
        products_config = configs.products(card, c, h, tile, dtype)
        grid = products_grid(card, c, h, slab_rows, products_config)
        shares = Shares.allocate(x, c, h, len(starts) * grid[2])

    for slab, start in enumerate(starts):
        extent = Extent(1, min(slab_rows, rows - start))
        x_from, mask_from, d_out_from, d_x_from, d_mask_from = (
            t if t is None or start == 0 else t.view(rows, -1)[start:]
            for t in (x, mask, d_out, d_x, d_mask)
        )
        hidden_gradient_kernel[persistent_grid(card, extent, tile)](
            x_from, mask_from, norm, packed, d_out_from, factors, statistics,
            None if is_split else d_x_from, d_mask_from, extent, blocks[0], settings.eps,
            c, h, precision, settings.adds_input, **config,
        )  # fmt: skip
        if is_split:
            # Fusing the product with gamma into its uses would keep gamma in registers beside e.
            input_gradient_kernel[persistent_grid(card, extent, tile)](
                x_from, statistics, norm_weight, packed.up, factors.d_gate, factors.d_value,
                d_out_from if settings.adds_input else None, d_x_from, extent, blocks[0],
                c, h, precision, enable_fp_fusion=False, **input_config,
            )  # fmt: skip
        if needs_weights:
            stored = factors._replace(d_out=d_out_from) if is_operand else factors
            multiply(stored, shares, extent, slab, grid, precision, products_config)

    if not needs_weights:
        return d_x, d_mask, *[None] * 6
    layers = [Linear(weight, None) for weight in weights[:2]]
    d_norm, (d_gate, d_value) = gradients_from_products(shares.up, shares.sums, norm, layers)
    (d_down,) = sum_rows([shares.down], [weights[2]])
    return d_x, d_mask, None, *d_norm, d_gate.weight, d_value.weight, d_down
