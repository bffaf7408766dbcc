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
from ..._common.fitting import dtypes_of
from ..._common.linear import Linear, as_operand, weight_descriptor
from ..._common.norm import Norm, load_vector
from ..._common.norm_gradients import gradients_from_products, through_norm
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

    @staticmethod
    def allocate(pair: Tensor) -> "Statistics":
        mean = new_planes(pair, 1, torch.float32)
        return Statistics(mean, torch.empty_like(mean))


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


@tegula.jit
def _add_layer(
    total, d_ptr, weight_ptr, line, j, step, extent, pitch,
    OUTPUTS: tl.constexpr, CHUNK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Adds one chunk of a layer's D @ W."""
    d = planes_descriptor(d_ptr, extent, pitch, OUTPUTS, total.shape[0], CHUNK)
    weight = weight_descriptor(weight_ptr, OUTPUTS, total.shape[1], CHUNK)
    left = load_planes(d, line, j, step * CHUNK)
    right = as_operand(weight.load([step * CHUNK, 0]), left.dtype, PRECISION)
    return tl.dot(left, right, total, input_precision=PRECISION)


@tegula.jit(do_not_specialize=["extent"])
def input_gradient_kernel(
    x_ptr, statistics, gamma_ptr, d_ptrs, weight_ptrs, addend_ptr, d_x_ptr, extent, pitch,
    WIDTH: tl.constexpr, OUTPUTS: tl.constexpr, IS_PLANES: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, OUT_CHUNK: tl.constexpr, IN_CHUNK: tl.constexpr,
    STEPS: tl.constexpr, STAGES: tl.constexpr, SPECIALIZE: tl.constexpr, BY_POINTER: tl.constexpr,
):  # fmt: skip
    """x feeds one layer of the last stage, and perhaps then both of the first."""
    x = _descriptor(x_ptr, extent, pitch, WIDTH, TILE, WIDTH, IS_PLANES)
    d_x = _descriptor(d_x_ptr, extent, pitch, WIDTH, TILE, WIDTH, IS_PLANES)
    gamma = load_vector(gamma_ptr, WIDTH)

    for tile in tile_range(extent, TILE, 1, SPECIALIZE):
        line, j = locate(tile, extent, TILE)
        columns = j + tl.arange(0, TILE)
        start = line.to(tl.int64) * pitch
        mean = tl.load(statistics.mean + start + columns, columns < pitch, 0.0)
        deviation = tl.load(statistics.deviation + start + columns, columns < pitch, 1.0)

        # The layers advance together, so that one loop keeps all their loads in flight.
        e = tl.zeros([TILE, WIDTH], tl.float32)
        for step in tl.range(STEPS, num_stages=STAGES):
            for n in tl.static_range(len(OUTPUTS)):
                e = _add_layer(
                    e, d_ptrs[n], weight_ptrs[n], line, j, step, extent, pitch,
                    OUTPUTS[n], OUT_CHUNK if n == 0 else IN_CHUNK, PRECISION,
                )  # fmt: skip
        if gamma is not None:
            e *= gamma
        gradient = through_norm(e, _load(x, line, j, 0, IS_PLANES), mean, deviation)
        if addend_ptr is not None:
            gradient = combine_with_pair(
                tl.add, gradient, addend_ptr, line, j, 0, extent.length, WIDTH
            )
        if IS_PLANES:
            store_planes(d_x, line, j, 0, as_operand(gradient, d_x.dtype, PRECISION))
        elif BY_POINTER:
            positions = line.to(tl.int64) * extent.length + columns[:, None]
            inside = (columns < extent.length)[:, None]
            tl.store(d_x_ptr + positions * WIDTH + tl.arange(0, WIDTH)[None, :], gradient, inside)
        else:
            store_pair(d_x, line, j, 0, gradient)


@tegula.jit
def _multiply_share(
    x, statistics, d, m, n, extent, IS_PLANES: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """Returns an M x N block of D.T @ x, and of s, for this program's share of the positions."""
    products = tl.zeros([M, N], tl.float32)
    sums = tl.zeros([M, K], tl.float32)
    for tile in tl.range(
        tl.program_id(2), extent.lines * tl.cdiv(extent.length, K), tl.num_programs(2),
        num_stages=STAGES, warp_specialize=SPECIALIZE,
    ):  # fmt: skip
        line, j = locate(tile, extent, K)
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
    x_ptr, statistics, d_ptrs, products_ptr, sums_ptr, extent, pitch,
    WIDTH: tl.constexpr, OUTPUTS: tl.constexpr, IS_PLANES: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """The blocks of all layers run side by side, so that they find x in L2."""
    x = _descriptor(x_ptr, extent, pitch, WIDTH, K, N, IS_PLANES)
    statistics = Statistics(*[planes_descriptor(p, extent, pitch, 1, K, 1) for p in statistics])
    m, n = tl.program_id(0) * M, tl.program_id(1) * N
    for layer in tl.static_range(len(OUTPUTS)):
        d = planes_descriptor(d_ptrs[layer], extent, pitch, OUTPUTS[layer], K, M)
        if 0 <= m < OUTPUTS[layer]:
            products, sums = _multiply_share(
                x, statistics, d, m, n, extent, IS_PLANES, PRECISION,
                M, N, K, STAGES, SPECIALIZE,
            )  # fmt: skip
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
    is_planes: bool

    def sizes(self) -> tuple[Extent, int, int]:
        """Returns the extent, pitch and width. The padding of planes counts as positions."""
        _, batch, rows, pitch = self.statistics.mean.shape
        if self.is_planes:
            return Extent(batch * rows, pitch), pitch, self.x.shape[0]
        return Extent(batch * rows, self.x.shape[2]), pitch, self.x.shape[3]


Layers = Sequence[tuple[Linear, Tensor]]
"""Each layer that the norm feeds, with its scaled gradient."""


def _split(layers: Layers) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], tuple[int, ...]]:
    """Returns the layers' gradients, their weights and their numbers of outputs."""
    linears, gradients = zip(*layers, strict=True)
    weights = tuple([linear.weight for linear in linears])
    return gradients, weights, tuple([weight.shape[0] for weight in weights])


def input_gradient(
    source: NormInput, norm: Norm, layers: Layers, addend: Tensor | None, precision: str
) -> Tensor:
    """Returns d_x + addend. `layers` has the last stage's layer, then none or two of the first."""
    extent, pitch, width = source.sizes()
    gradients, weights, outputs = _split(layers)
    dtype = gradients[0].dtype
    d_x = torch.empty_like(source.x, dtype=dtype if source.is_planes else None)
    card = card_of(d_x)
    arguments = (
        source.x, source.statistics, norm.weight, gradients, weights, addend, d_x, extent, pitch,
        width, outputs, source.is_planes, precision,
    )  # fmt: skip
    kinds = source.is_planes, precision, dtypes_of(source.x, norm.weight, weights[0], addend)
    config = configs.input_gradient(
        input_gradient_kernel, arguments, card, kinds, width, outputs, dtype
    )
    input_gradient_kernel[persistent_grid(card, extent, config["TILE"])](*arguments, **config)
    return d_x


def parameter_gradients(
    source: NormInput, norm: Norm, layers: Layers, precision: str
) -> tuple[Norm, Sequence[Linear]]:
    """Returns the gradients of the norm's parameters and of each layer's."""
    gradients, _, outputs = _split(layers)
    products, sums = _weight_products(source, gradients, outputs, precision)
    return gradients_from_products(products, sums, norm, [layer for layer, _ in layers])


def _weight_products(
    source: NormInput, gradients: tuple[Tensor, ...], outputs: tuple[int, ...], precision: str
) -> tuple[Tensor, Tensor]:
    """Splits the positions into as many shares as fill the card."""
    extent, pitch, width = source.sizes()
    card = card_of(source.x)
    inputs = source.x, source.statistics, gradients
    sizes = extent, pitch, width, outputs, source.is_planes, precision
    # The results' shapes follow from the config, so their dtype stands in for them.
    config = configs.weight_products(
        weight_products_kernel, (*inputs, torch.float32, torch.float32, *sizes), card,
        (source.x.dtype, source.is_planes, precision), width, outputs, gradients[0].dtype,
    )  # fmt: skip
    down = sum(ceil_div(count, config["M"]) for count in outputs)
    across = ceil_div(width, config["N"])
    tiles = extent.lines * ceil_div(extent.length, config["K"])
    shares = min(tiles, max(1, card.multiprocessors // (down * across)))
    products = source.statistics.mean.new_empty((sum(outputs), shares, width))
    sums = source.statistics.mean.new_empty((sum(outputs), shares))
    weight_products_kernel[(down, across, shares)](*inputs, products, sums, *sizes, **config)
    return products, sums
