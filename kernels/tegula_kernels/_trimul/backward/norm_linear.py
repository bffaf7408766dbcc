"""The backward of a LayerNorm that feeds linear layers, which both ends of the update need.

`_common.norm_gradients` has the formulas. Here each layer's gradient d arrives as planes, divided
by the deviation. With this *scaled gradient* D,

    e = (D @ W) * gamma,     s = D.T @ deviation,     G = D.T @ x, less its row means

So the matrix products read x as it is, and n is never stored. x is a pair tensor at `norm_in`, and
planes at `norm_out`: `IS_PLANES` says which.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from ..._common.device import card_of, ceil_div
from ..._common.fitting import kinds_of
from ..._common.linear import Linear, as_operand, weight_descriptor
from ..._common.norm import Norm, load_vector
from ..._common.norm_gradients import Shares, gradients_from_products, through_norm
from ..._common.tiles import (
    Extent,
    combine_with_pair,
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
from . import configs


class Statistics(NamedTuple):
    """An fp32 plane each."""

    mean: Tensor
    deviation: Tensor
    """The inverse of `gradient_scale`."""

    @staticmethod
    def allocate(pair: Tensor) -> "Statistics":
        mean = new_planes(pair, 1, torch.float32)
        return Statistics(mean, torch.empty_like(mean))


@tegula.jit
def _load_statistics(statistics, line, j, pitch, TILE: tl.constexpr):
    start, columns = line.to(tl.int64) * pitch, j + tl.arange(0, TILE)
    mean = tl.load(statistics.mean + start + columns, columns < pitch, 0.0)
    return mean, tl.load(statistics.deviation + start + columns, columns < pitch, 1.0)


class _Source(NamedTuple):
    x: Tensor
    statistics: Statistics
    gradients: tuple[Tensor, ...]
    """The scaled gradient of each layer that the norm feeds."""
    eps: float


class _Form(NamedTuple):
    width: int
    outputs: tuple[int, ...]
    is_planes: bool
    precision: str


@tegula.jit
def _descriptor(
    ptr, extent, pitch, WIDTH: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr,
    IS_PLANES: tl.constexpr,
):  # fmt: skip
    if IS_PLANES:
        return planes_descriptor(ptr, extent, pitch, WIDTH, TILE, CHUNK)
    else:
        return pair_descriptor(ptr, extent, WIDTH, TILE, CHUNK)


@tegula.jit
def _load(x, line, j, channel, IS_PLANES: tl.constexpr):
    return load_planes(x, line, j, channel) if IS_PLANES else load_pair(x, line, j, channel)


@tegula.jit(do_not_specialize=["extent"])
def input_gradient_kernel(
    source, gamma_ptr, weight_ptrs, addend_ptr, d_x_ptr, extent, pitch,
    FORM: tl.constexpr, STEPS: tl.constexpr,
):  # fmt: skip
    WIDTH, OUTPUTS, IS_PLANES, PRECISION = FORM
    TILE: tl.constexpr = STEPS.tile
    x = _descriptor(source.x, extent, pitch, WIDTH, TILE, WIDTH, IS_PLANES)
    d_x = _descriptor(d_x_ptr, extent, pitch, WIDTH, TILE, WIDTH, IS_PLANES)
    gamma = load_vector(gamma_ptr, WIDTH)

    for tile in tile_range(extent, TILE, 1, STEPS.specialize):
        line, j = locate(tile, extent, TILE)
        mean, deviation = _load_statistics(source.statistics, line, j, pitch, TILE)

        # The layers advance together, so that one loop keeps all their loads in flight.
        e = tl.zeros([TILE, WIDTH], tl.float32)
        for step in tl.range(STEPS.count, num_stages=STEPS.stages):
            for n in tl.static_range(len(OUTPUTS)):
                chunk = STEPS.chunks[n]
                d = planes_descriptor(source.gradients[n], extent, pitch, OUTPUTS[n], TILE, chunk)
                weight = weight_descriptor(weight_ptrs[n], OUTPUTS[n], WIDTH, chunk)
                left = load_planes(d, line, j, step * chunk)
                right = as_operand(weight.load([step * chunk, 0]), left.dtype, PRECISION)
                e = tl.dot(left, right, e, input_precision=PRECISION)
        if gamma is not None:
            e *= gamma
        gradient = through_norm(e, _load(x, line, j, 0, IS_PLANES), mean, deviation, source.eps)
        if addend_ptr is not None:
            gradient = combine_with_pair(
                tl.add, gradient, addend_ptr, line, j, 0, extent.length, WIDTH
            )
        if IS_PLANES:
            store_planes(d_x, line, j, 0, as_operand(gradient, d_x.dtype, PRECISION))
        elif STEPS.stores_by_pointer:
            columns = j + tl.arange(0, TILE)
            positions = line.to(tl.int64) * extent.length + columns[:, None]
            inside = (columns < extent.length)[:, None]
            tl.store(d_x_ptr + positions * WIDTH + tl.arange(0, WIDTH)[None, :], gradient, inside)
        else:
            store_pair(d_x, line, j, 0, gradient)


@tegula.jit
def _multiply_share(x, statistics, d, m, n, extent, FORM: tl.constexpr, BLOCK: tl.constexpr):
    """Returns an M x N block of D.T @ x, and of s, for this program's share of the positions."""
    _, _, IS_PLANES, PRECISION = FORM
    M, N, K, STAGES, SPECIALIZE = BLOCK
    products = tl.zeros([M, N], tl.float32)
    sums = tl.zeros([M, K], tl.float32)
    tiles = extent.lines * tl.cdiv(extent.length, K)
    for tile in tl.range(
        tl.program_id(2), tiles, tl.num_programs(2), num_stages=STAGES, warp_specialize=SPECIALIZE
    ):
        # The kernels before and after this one go forwards, so each starts with what L2 holds.
        line, j = locate(tiles - 1 - tile, extent, K)
        left = load_planes(d, line, j, m).T
        right = _load(x, line, j, n, IS_PLANES)
        if right.dtype != tl.bfloat16 or left.dtype != tl.bfloat16:
            # It may be rounded for the dot, and a large mean would then cost digits.
            right -= load_planes(statistics.mean, line, j, 0)
        right = as_operand(right, left.dtype, PRECISION)
        products = tl.dot(left, right, products, input_precision=PRECISION)
        sums += left * load_planes(statistics.deviation, line, j, 0).T
    return products, tl.sum(sums, axis=1)


@tegula.jit(do_not_specialize=["extent"])
def weight_products_kernel(
    source, products_ptr, sums_ptr, extent, pitch, FORM: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """The blocks of all layers run side by side, so that they find x in L2."""
    x_ptr, statistics, d_ptrs, _ = source
    WIDTH, OUTPUTS, IS_PLANES, _ = FORM
    x = _descriptor(x_ptr, extent, pitch, WIDTH, K, N, IS_PLANES)
    statistics = Statistics(*[planes_descriptor(p, extent, pitch, 1, K, 1) for p in statistics])
    m, n = tl.program_id(0) * M, tl.program_id(1) * N
    for layer in tl.static_range(len(OUTPUTS)):
        d = planes_descriptor(d_ptrs[layer], extent, pitch, OUTPUTS[layer], K, M)
        if 0 <= m < OUTPUTS[layer]:
            products, sums = _multiply_share(
                x, statistics, d, m, n, extent, FORM, (M, N, K, STAGES, SPECIALIZE)
            )
            outputs, columns = m + tl.arange(0, M), n + tl.arange(0, N)
            row = (sum(OUTPUTS[:layer]) + outputs) * tl.num_programs(2) + tl.program_id(2)
            inside = (outputs < OUTPUTS[layer])[:, None] & (columns < WIDTH)[None, :]
            tl.store(products_ptr + row[:, None] * WIDTH + columns[None, :], products, inside)
            tl.store(sums_ptr + row, sums, (outputs < OUTPUTS[layer]) & (n == 0))
        m -= tl.cdiv(OUTPUTS[layer], M) * M


class NormInput(NamedTuple):
    """What a LayerNorm read."""

    x: Tensor
    statistics: Statistics
    eps: float
    is_planes: bool


Layers = Sequence[tuple[Linear, Tensor]]
"""Each layer that the norm feeds, with its scaled gradient."""


def _describe(
    read: NormInput, layers: Layers, precision: str
) -> tuple[_Source, Extent, int, _Form]:
    """The third result is the pitch. The padding of planes counts as positions."""
    x, statistics, eps, is_planes = read
    _, batch, rows, pitch = statistics.mean.shape
    length, width = (pitch, x.shape[0]) if is_planes else x.shape[2:]
    gradients = tuple([d for _, d in layers])
    form = _Form(width, tuple([d.shape[0] for d in gradients]), is_planes, precision)
    return _Source(x, statistics, gradients, eps), Extent(batch * rows, length), pitch, form


def input_gradient(
    read: NormInput, norm: Norm, layers: Layers, addend: Tensor | None, precision: str
) -> Tensor:
    """Returns d_x + addend."""
    source, extent, pitch, form = _describe(read, layers, precision)
    card, dtype = card_of(read.x), source.gradients[0].dtype
    d_x = torch.empty_like(read.x, dtype=dtype if read.is_planes else None)
    weights = tuple([layer.weight for layer, _ in layers])
    arguments = source, norm.weight, weights, addend, d_x, extent, pitch, form
    config = configs.input_gradient(
        input_gradient_kernel, arguments, card, kinds_of(arguments), form.width, form.outputs, dtype
    )
    input_gradient_kernel[persistent_grid(card, extent, config["STEPS"].tile)](*arguments, **config)
    return d_x


def parameter_gradients(
    read: NormInput, norm: Norm, layers: Layers, precision: str
) -> tuple[Norm, Sequence[Linear]]:
    """Returns the gradients of the norm's parameters and of each layer's."""
    source, extent, pitch, form = _describe(read, layers, precision)
    card, (width, outputs, _, _) = card_of(read.x), form
    # The results' shapes follow from the config, so their dtype stands in for them.
    arguments = source, torch.float32, torch.float32, extent, pitch, form
    sizes = width, outputs, source.gradients[0].dtype, precision
    config = configs.weight_products(
        weight_products_kernel, arguments, card, kinds_of(arguments), *sizes
    )
    down = sum(ceil_div(count, config["M"]) for count in outputs)
    across = ceil_div(width, config["N"])
    tiles = extent.lines * ceil_div(extent.length, config["K"])
    # The positions are split into as many shares as fill the card.
    count = min(tiles, max(1, card.multiprocessors // (down * across)))
    shares = Shares.allocate(read.x, sum(outputs), count, width)
    weight_products_kernel[(down, across, count)](source, *shares, extent, pitch, form, **config)
    return gradients_from_products(*shares, norm, [layer for layer, _ in layers])
