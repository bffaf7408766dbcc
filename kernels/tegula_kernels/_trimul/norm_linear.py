"""The backward of a LayerNorm that feeds linear layers, which both ends of the update need.

With n = (x - mean) / deviation, a layer computes (n * gamma + beta) @ W.T + bias. Let d be the
gradient of that, and D = d / deviation the *scaled gradient*, which arrives as planes. Then

    d_x     = e - mean(e) - n * mean(e * n),     e = (D @ W) * gamma, summed over the layers
    d_bias  = s,                                 s = D.T @ deviation
    d_W     = G * gamma + outer(s, beta),        G = d.T @ n = D.T @ x, less its row means
    d_gamma = column sums of W * G
    d_beta  = s @ W

So the matrix products read x as it is, n is never stored, and the norm's parameters need no pass
of their own. `statistics` are two fp32 planes: the means and the deviations of x. In `x` itself,
`IS_PLANES` tells the two forms apart.

fp16 lacks the range for D. There the planes hold d, and the kernels below divide by the deviation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._device import card_of, ceil_div
from .._norm import row_mean
from .._sum import sum_rows
from . import configs
from .operands import Linear, Norm
from .tiles import (
    combine_with_pair,
    load_pair,
    load_planes,
    load_vector,
    locate,
    pair_descriptor,
    planes_descriptor,
    store_pair,
    store_planes,
    weight_descriptor,
)


@tegula.jit
def _descriptor(
    ptr, lines, length, pitch, WIDTH: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr,
    IS_PLANES: tl.constexpr,
):  # fmt: skip
    if IS_PLANES:
        return planes_descriptor(ptr, lines, pitch, WIDTH, TILE, CHUNK)
    else:
        return pair_descriptor(ptr, lines, length, WIDTH, TILE, CHUNK)


@tegula.jit
def _load(x, line, j, channel, IS_PLANES: tl.constexpr):
    return load_planes(x, line, j, channel) if IS_PLANES else load_pair(x, line, j, channel)


@tegula.jit
def _add_layer(
    total, d_ptr, weight_ptr, line, j, step, lines, pitch,
    OUTPUTS: tl.constexpr, CHUNK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Adds one chunk of a layer's D @ W."""
    if d_ptr is not None:
        d = planes_descriptor(d_ptr, lines, pitch, OUTPUTS, total.shape[0], CHUNK)
        weight = weight_descriptor(weight_ptr, OUTPUTS, total.shape[1], CHUNK)
        left = load_planes(d, line, j, step * CHUNK)
        right = weight.load([step * CHUNK, 0]).to(left.dtype)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    return total


@tegula.jit
def _through_norm(e, x, mean, deviation):
    """Returns d_x. No fp32 copy of x outlives the sums, for there is no room for one beside e."""
    rough_mean = mean.to(x.dtype)
    offset = row_mean(e)
    slope = row_mean(e * (x - rough_mean[:, None])) - offset * (mean - rough_mean)
    slope /= deviation * deviation
    return e - offset[:, None] - (x - mean[:, None]) * slope[:, None]


@tegula.jit(do_not_specialize=["lines", "length"])
def input_gradient_kernel(
    x_ptr, statistics_ptr, gamma_ptr, d_out_ptr, out_weight_ptr, d_value_ptr, value_weight_ptr,
    d_gate_ptr, gate_weight_ptr, addend_ptr, d_x_ptr, lines, length, pitch,
    WIDTH: tl.constexpr, OUT: tl.constexpr, IN: tl.constexpr, IS_PLANES: tl.constexpr,
    PRECISION: tl.constexpr, TILE: tl.constexpr, OUT_CHUNK: tl.constexpr, IN_CHUNK: tl.constexpr,
    STEPS: tl.constexpr, STAGES: tl.constexpr, SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """x feeds one layer of the last stage, OUT wide, and perhaps both of the first, IN wide."""
    x = _descriptor(x_ptr, lines, length, pitch, WIDTH, TILE, WIDTH, IS_PLANES)
    d_x = _descriptor(d_x_ptr, lines, length, pitch, WIDTH, TILE, WIDTH, IS_PLANES)
    gamma = load_vector(gamma_ptr, WIDTH)

    for tile in tl.range(
        tl.program_id(0), lines * tl.cdiv(length, TILE), tl.num_programs(0),
        num_stages=1, warp_specialize=SPECIALIZE,
    ):  # fmt: skip
        line, j = locate(tile, length, TILE)
        columns = j + tl.arange(0, TILE)
        mean_ptr = statistics_ptr + line.to(tl.int64) * pitch + columns
        mean = tl.load(mean_ptr, columns < pitch, 0.0)
        deviation = tl.load(mean_ptr + lines.to(tl.int64) * pitch, columns < pitch, 1.0)

        # The layers advance together, so that one loop keeps all their loads in flight.
        e = tl.zeros([TILE, WIDTH], tl.float32)
        for step in tl.range(STEPS, num_stages=STAGES):
            at = (line, j, step, lines, pitch)
            e = _add_layer(e, d_out_ptr, out_weight_ptr, *at, OUT, OUT_CHUNK, PRECISION)
            e = _add_layer(e, d_value_ptr, value_weight_ptr, *at, IN, IN_CHUNK, PRECISION)
            e = _add_layer(e, d_gate_ptr, gate_weight_ptr, *at, IN, IN_CHUNK, PRECISION)
        if d_out_ptr.dtype.element_ty == tl.float16:
            e /= deviation[:, None]
        if gamma is not None:
            e *= gamma
        gradient = _through_norm(e, _load(x, line, j, 0, IS_PLANES), mean, deviation)
        if addend_ptr is not None:
            gradient = combine_with_pair(tl.add, gradient, addend_ptr, line, j, 0, length, WIDTH)
        if IS_PLANES:
            store_planes(d_x, line, j, 0, gradient)
        else:
            store_pair(d_x, line, j, 0, gradient)


@tegula.jit
def _multiply_share(
    x, statistics, d, m, n, lines, length, IS_PLANES: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """Returns an M x N block of D.T @ x, and of s, for this program's share of the positions."""
    products = tl.zeros([M, N], tl.float32)
    sums = tl.zeros([M, K], tl.float32)
    for tile in tl.range(
        tl.program_id(2), lines * tl.cdiv(length, K), tl.num_programs(2),
        num_stages=STAGES, warp_specialize=SPECIALIZE,
    ):  # fmt: skip
        line, j = locate(tile, length, K)
        left = load_planes(d, line, j, m).T
        right = _load(x, line, j, n, IS_PLANES)
        if right.dtype == tl.float32 or left.dtype == tl.float16:
            # It may be rounded for the dot, and a large mean would then cost digits.
            right -= load_planes(statistics, line, j, 0)
        if left.dtype == tl.float16:
            deviation = load_planes(statistics, line, j, 1)
            right *= tl.where(deviation > 0, 1 / deviation, 0)
        products = tl.dot(left, right.to(left.dtype), products, input_precision=PRECISION)
        sums += left * (1.0 if left.dtype == tl.float16 else load_planes(statistics, line, j, 1).T)
    return products, tl.sum(sums, axis=1)


@tegula.jit(do_not_specialize=["lines", "length"])
def weight_products_kernel(
    x_ptr, statistics_ptr, d_ptrs, products_ptr, sums_ptr, lines, length, pitch,
    WIDTH: tl.constexpr, OUTPUTS: tl.constexpr, IS_PLANES: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    """The blocks of all layers run side by side, so that they find x in L2."""
    x = _descriptor(x_ptr, lines, length, pitch, WIDTH, K, N, IS_PLANES)
    statistics = planes_descriptor(statistics_ptr, lines, pitch, 2, K, 1)
    m, n = tl.program_id(0) * M, tl.program_id(1) * N
    for layer in tl.static_range(len(OUTPUTS)):
        d = planes_descriptor(d_ptrs[layer], lines, pitch, OUTPUTS[layer], K, M)
        if 0 <= m < OUTPUTS[layer]:
            products, sums = _multiply_share(
                x, statistics, d, m, n, lines, length, IS_PLANES, PRECISION,
                M, N, K, STAGES, SPECIALIZE,
            )  # fmt: skip
            outputs, columns = m + tl.arange(0, M), n + tl.arange(0, N)
            row = (sum(OUTPUTS[:layer]) + outputs) * tl.num_programs(2) + tl.program_id(2)
            inside = (outputs < OUTPUTS[layer])[:, None] & (columns < WIDTH)[None, :]
            tl.store(products_ptr + row[:, None] * WIDTH + columns[None, :], products, inside)
            tl.store(sums_ptr + row, sums, (outputs < OUTPUTS[layer]) & (n == 0))
        m -= tl.cdiv(OUTPUTS[layer], M) * M


@tegula.jit(do_not_specialize=["shares"])
def weight_gradient_kernel(
    products_ptr, sums_ptr, weight_ptrs, d_layers, gamma_ptr, beta_ptr, gamma_terms_ptr,
    beta_terms_ptr, shares, WIDTH: tl.constexpr, OUTPUTS: tl.constexpr, SHARES: tl.constexpr,
):  # fmt: skip
    """Adds up the shares of one output, and writes its gradients and its terms of the norm's."""
    index, columns = tl.program_id(0), tl.arange(0, WIDTH)
    products = tl.zeros([SHARES, WIDTH], tl.float32)
    sums = tl.zeros([SHARES], tl.float32)
    for first in range(0, shares, SHARES):
        share = first + tl.arange(0, SHARES)
        row, inside = index * shares + share, share < shares
        products += tl.load(products_ptr + row[:, None] * WIDTH + columns, inside[:, None], 0.0)
        sums += tl.load(sums_ptr + row, inside, 0.0)
    g, s = tl.sum(products, axis=0), tl.sum(sums)
    g -= tl.sum(g) / WIDTH
    d_weight = g if gamma_ptr is None else g * tl.load(gamma_ptr + columns)
    if beta_ptr is not None:
        d_weight += tl.load(beta_ptr + columns) * s

    for layer in tl.static_range(len(OUTPUTS)):
        output = index - sum(OUTPUTS[:layer])
        if 0 <= output < OUTPUTS[layer]:
            d_weight_ptr, d_bias_ptr = d_layers[layer]
            weight = tl.load(weight_ptrs[layer] + output * WIDTH + columns).to(tl.float32)
            tl.store(gamma_terms_ptr + index * WIDTH + columns, weight * g)
            tl.store(beta_terms_ptr + index * WIDTH + columns, weight * s)
            tl.store(d_weight_ptr + output * WIDTH + columns, d_weight)
            if d_bias_ptr is not None:
                tl.store(d_bias_ptr + output, s)


class NormInput(NamedTuple):
    """What a LayerNorm read."""

    x: Tensor
    statistics: Tensor
    is_planes: bool

    def sizes(self) -> tuple[int, int, int, int]:
        """Returns lines, length, pitch and width. The padding of planes counts as positions."""
        _, batch, rows, pitch = self.statistics.shape
        if self.is_planes:
            return batch * rows, pitch, pitch, self.x.shape[0]
        return batch * rows, self.x.shape[2], pitch, self.x.shape[3]


Layers = Sequence[tuple[Linear, Tensor]]
"""Each layer that the norm feeds, with its scaled gradient."""


def input_gradient(
    source: NormInput, norm: Norm, layers: Layers, addend: Tensor | None, precision: str
) -> Tensor:
    """Returns d_x + addend. `layers` has the last stage's layer, then none or two of the first."""
    lines, length, pitch, width = source.sizes()
    d_x = torch.empty_like(source.x)
    operands: list[Tensor | None] = [t for layer, d in layers for t in (d, layer.weight)]
    operands += [None] * (6 - len(operands))
    weight, d = layers[0][0].weight, layers[0][1]
    last, first = weight.shape[0], layers[1][0].weight.shape[0] if len(layers) > 1 else 0
    card = card_of(d_x)
    config = configs.input_gradient(card, width, last, first, d.dtype, d_x.dtype, weight.dtype)
    # Fusing the product with gamma into its uses would keep gamma in registers beside e.
    input_gradient_kernel[configs.persistent_grid(card, lines, length, config)](
        source.x, source.statistics, norm.weight, *operands, addend, d_x, lines, length, pitch,
        width, last, first, source.is_planes, precision, enable_fp_fusion=False, **config,
    )  # fmt: skip
    return d_x


def parameter_gradients(
    source: NormInput, norm: Norm, layers: Layers, precision: str
) -> tuple[Norm, Sequence[Linear]]:
    """Returns the gradients of the norm's parameters and of each layer's."""
    linears, gradients = zip(*layers, strict=True)
    weights = tuple(linear.weight for linear in linears)
    outputs = tuple(weight.shape[0] for weight in weights)
    products, sums = _weight_products(source, gradients, outputs, precision)
    all_outputs, shares, width = products.shape
    terms = products.new_empty((2, all_outputs, width)).unbind()
    d_layers = tuple(
        Linear(torch.empty_like(weight), None if bias is None else torch.empty_like(bias))
        for weight, bias in linears
    )
    weight_gradient_kernel[(all_outputs,)](
        products, sums, weights, d_layers, *norm, *terms, shares, width, outputs,
        SHARES=32, num_warps=8,
    )  # fmt: skip
    return Norm(*sum_rows(terms, norm)), d_layers


def _weight_products(
    source: NormInput, gradients: tuple[Tensor, ...], outputs: tuple[int, ...], precision: str
) -> tuple[Tensor, Tensor]:
    """Splits the positions into as many shares as fill the card."""
    lines, length, pitch, width = source.sizes()
    card = card_of(source.x)
    config = configs.weight_products(card, width, max(outputs), gradients[0].dtype, source.x.dtype)
    down = sum(ceil_div(count, config["M"]) for count in outputs)
    across = ceil_div(width, config["N"])
    tiles = lines * ceil_div(length, config["K"])
    shares = min(tiles, max(1, card.multiprocessors // (down * across)))
    products = source.statistics.new_empty((sum(outputs), shares, width))
    sums = source.statistics.new_empty((sum(outputs), shares))
    weight_products_kernel[(down, across, shares)](
        source.x, source.statistics, gradients, products, sums, lines, length, pitch,
        width, outputs, source.is_planes, precision, **config,
    )  # fmt: skip
    return products, sums
