"""One pass over `z` in each direction. A batch element is one line of positions."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.derivatives import Tensors
from .._common.device import Config, card_of, ceil_div, padded_width
from .._common.fitting import Choices, SideBySide, fitted, kinds_of, programs_of
from .._common.linear import Linear, as_operand
from .._common.norm import Norm, center, load_norm, load_vector, normalize, row_mean
from .._common.norm_gradients import gradients_from_products
from .._common.positionwise import Settings, count_positions
from .._common.tiles import Extent, load_pair, locate, pair_descriptor, store_pair, tile_range


@tegula.jit
def _load_weight(ptr, C: tl.constexpr, H: tl.constexpr, DTYPE: tl.constexpr, PRECISION):
    weight = tl.load(ptr + tl.arange(0, H)[:, None] * C + tl.arange(0, C)[None, :])
    return as_operand(weight, DTYPE, PRECISION)


@tegula.jit
def _in_planes(ptr, line, j, extent, H: tl.constexpr, TILE: tl.constexpr):
    """Returns the addresses of a tile of the bias, as [positions, heads], and their mask."""
    positions = j + tl.arange(0, TILE)[:, None]
    planes = (line.to(tl.int64) * H + tl.arange(0, H)[None, :]) * extent.length
    return ptr + planes + positions, positions < extent.length


@tegula.jit(do_not_specialize=["extent"])
def pair_bias_kernel(
    z_ptr, norm, weight_ptr, out_ptr, extent, eps,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    DTYPE: tl.constexpr = out_ptr.dtype.element_ty
    z = pair_descriptor(z_ptr, extent, C, TILE, C)
    norm, weight = load_norm(norm, C), _load_weight(weight_ptr, C, H, DTYPE, PRECISION)
    for tile in tile_range(extent, TILE, STAGES, False):
        line, j = locate(tile, extent, TILE)
        normal, _, _ = normalize(load_pair(z, line, j, 0), norm, eps)
        bias = tl.dot(as_operand(normal, DTYPE, PRECISION), weight.T, input_precision=PRECISION)
        at, inside = _in_planes(out_ptr, line, j, extent, H, TILE)
        tl.store(at, bias, inside)


@tegula.jit(do_not_specialize=["extent"])
def pair_bias_backward_kernel(
    z_ptr, gamma_ptr, weight_ptr, d_out_ptr, d_z_ptr, products_ptr, sums_ptr, extent, eps,
    C: tl.constexpr, H: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Each program also sums its share of G and s, which `_common.norm_gradients` defines."""
    DTYPE: tl.constexpr = d_out_ptr.dtype.element_ty
    z, d_z = [pair_descriptor(ptr, extent, C, TILE, C) for ptr in (z_ptr, d_z_ptr)]
    gamma, weight = load_vector(gamma_ptr, C), _load_weight(weight_ptr, C, H, DTYPE, PRECISION)
    products, sums = tl.zeros([C, H], tl.float32), tl.zeros([TILE, H], tl.float32)
    for tile in tile_range(extent, TILE, STAGES, False):
        line, j = locate(tile, extent, TILE)
        at, inside = _in_planes(d_out_ptr, line, j, extent, H, TILE)
        d_out = tl.load(at, inside, 0)
        x = load_pair(z, line, j, 0)
        normal, _, rstd = center(x, eps, x.dtype == tl.float32)
        normal *= rstd[:, None]
        d = as_operand(d_out, DTYPE, PRECISION)
        if products_ptr is not None:
            left = as_operand(normal, DTYPE, PRECISION).T
            products = tl.dot(left, d, products, input_precision=PRECISION)
            sums += d_out
        if d_z is not None:
            e = tl.dot(d, weight, input_precision=PRECISION)
            if gamma is not None:
                e *= gamma
            e -= row_mean(e)[:, None] + normal * row_mean(e * normal)[:, None]
            store_pair(d_z, line, j, 0, e * rstd[:, None])
    if products_ptr is not None:
        row = tl.arange(0, H) * tl.num_programs(0) + tl.program_id(0)
        tl.store(products_ptr + row[None, :] * C + tl.arange(0, C)[:, None], products)
        tl.store(sums_ptr + row, tl.sum(sums, axis=0))


@fitted
def _config(c: int, heads: int, most_programs: int) -> Choices:
    """Several programs on a multiprocessor hide each other's waits."""
    # A thread holds its part of a tile in fp32.
    tiles = [tile for tile in (64, 32) if tile * padded_width(c) <= 64 * 128] + [16]
    for programs in range(most_programs, 0, -1):
        configs = [{"TILE": tile, "STAGES": stages} for tile in tiles for stages in (3, 2)]
        yield [SideBySide(programs, config) for config in configs]
    yield [{"TILE": 16, "STAGES": 1}]


def _extent_of(z: Tensor) -> Extent:
    lines = math.prod(z.shape[:-3])
    return Extent(lines, count_positions("z", z) // lines)


def _count_programs(z: Tensor, extent: Extent, config: Config) -> int:
    tiles = extent.lines * ceil_div(extent.length, config["TILE"])
    return min(tiles, programs_of(config) * card_of(z).multiprocessors)


def forward(tensors: Tensors, settings: Settings, out: Tensor) -> None:
    z, norm_weight, norm_bias, weight = tensors
    (heads, c), extent, norm = weight.shape, _extent_of(z), Norm(norm_weight, norm_bias)
    arguments = (z, norm, weight, out, extent, settings.eps, c, heads, settings.precision)
    config = _config(pair_bias_kernel, arguments, card_of(z), kinds_of(arguments), c, heads, 3)
    pair_bias_kernel[(_count_programs(z, extent, config),)](*arguments, **config)


def backward(d_out: Tensor, tensors: Tensors, settings: Settings, needs: Sequence[bool]) -> Tensors:
    z, norm_weight, norm_bias, weight = tensors
    (heads, c), extent = weight.shape, _extent_of(z)
    d_z = torch.empty_like(z) if needs[0] else None

    def arguments(*shares: Any) -> tuple[Any, ...]:
        constants = c, heads, settings.precision
        return z, norm_weight, weight, d_out, d_z, *shares, extent, settings.eps, *constants

    # The shares' shapes depend on the config, so their dtype stands for them.
    asked = arguments(*[torch.float32 if any(needs[1:]) else None] * 2)
    config = _config(pair_bias_backward_kernel, asked, card_of(z), kinds_of(asked), c, heads, 2)
    programs = _count_programs(z, extent, config)
    products, sums = (
        z.new_empty(shape, dtype=torch.float32) if any(needs[1:]) else None
        for shape in ((heads, programs, c), (heads, programs))
    )
    pair_bias_backward_kernel[(programs,)](*arguments(products, sums), **config)
    if products is None or sums is None:
        return d_z, None, None, None
    norm, layers = Norm(norm_weight, norm_bias), [Linear(weight, None)]
    d_norm, (d_layer,) = gradients_from_products(products, sums, norm, layers)
    return d_z, *d_norm, d_layer.weight
