"""One pass over `z` in each direction. A batch element is one line of positions."""

import functools
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.derivatives import Tensors
from .._common.device import Card, Config, card_of, ceil_div, first_fit, padded_width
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


@functools.cache
def _config(
    card: Card, c: int, heads: int, dtype: torch.dtype, z: torch.dtype, is_backward: bool
) -> tuple[Config, int]:
    """Returns the config, and how many programs share a multiprocessor."""
    width, heads = padded_width(c), max(16, padded_width(heads))

    def choices() -> Iterator[tuple[int, Config]]:
        for programs in (2, 1) if is_backward else (4, 3, 2, 1):
            for tile in (64, 32, 16):
                if tile * width > 64 * 128 and tile > 16:  # A thread holds it in fp32.
                    continue
                for stages in (3, 2, 1) if (programs, tile) == (1, 16) else (3, 2):
                    copies = tile * width * (is_backward or tile < 64 or dtype.itemsize == 4)
                    total = (stages + is_backward) * tile * width * z.itemsize + 8 * width
                    total += (copies + heads * (width + 2 * tile)) * dtype.itemsize
                    config = {"TILE": tile, "STAGES": stages, "programs": programs}
                    yield programs * (total + 2048), config

    config = first_fit(card, choices())
    return config, config.pop("programs")


def _plan(
    z: Tensor, heads: int, settings: Settings, is_backward: bool
) -> tuple[Extent, int, Config]:
    lines, card = math.prod(z.shape[:-3]), card_of(z)
    extent = Extent(lines, count_positions("z", z) // lines)
    config, programs = _config(card, z.shape[-1], heads, settings.dtype, z.dtype, is_backward)
    tiles = lines * ceil_div(extent.length, config["TILE"])
    return extent, min(tiles, programs * card.multiprocessors), config


def forward(tensors: Tensors, settings: Settings, out: Tensor) -> None:
    z, norm_weight, norm_bias, weight = tensors
    heads, c = weight.shape
    extent, programs, config = _plan(z, heads, settings, False)
    pair_bias_kernel[(programs,)](
        z, Norm(norm_weight, norm_bias), weight, out, extent, settings.eps,
        c, heads, settings.precision, **config,
    )  # fmt: skip


def backward(d_out: Tensor, tensors: Tensors, settings: Settings, needs: Sequence[bool]) -> Tensors:
    z, norm_weight, norm_bias, weight = tensors
    heads, c = weight.shape
    extent, programs, config = _plan(z, heads, settings, True)
    d_z = torch.empty_like(z) if needs[0] else None
    products, sums = (
        z.new_empty(shape, dtype=torch.float32) if any(needs[1:]) else None
        for shape in ((heads, programs, c), (heads, programs))
    )
    pair_bias_backward_kernel[(programs,)](
        z, norm_weight, weight, d_out, d_z, products, sums, extent, settings.eps,
        c, heads, settings.precision, **config,
    )  # fmt: skip
    if products is None or sums is None:
        return d_z, None, None, None
    norm, layers = Norm(norm_weight, norm_bias), [Linear(weight, None)]
    d_norm, (d_layer,) = gradients_from_products(products, sums, norm, layers)
    return d_z, *d_norm, d_layer.weight
