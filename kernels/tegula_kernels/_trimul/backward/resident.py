"""The backward of a gated projection in one kernel, for layers of at most 128 by 128.

Both weights stay in shared memory, and their products G of `norm_linear` in registers, so the
projections' gradients never leave the multiprocessor. That takes half of its registers, so the
last stage, `a` and `b` each have a launch. They hand on the sum of their D @ W, called e, and the
last one takes it through `norm_in`.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from ..._common.device import card_of
from ..._common.linear import Linear, weight_descriptor
from ..._common.norm import Norm, load_norm, normalize
from ..._common.norm_gradients import Shares, gradient_scale, through_norm
from ..._common.tiles import (
    Extent,
    locate,
    pair_descriptor,
    persistent_grid,
    planes_descriptor,
    store_pair,
    store_planes,
    tile_range,
)
from ..emit import apply_drop, drop_layout, emit_parameters
from ..operands import Numerics, Weights
from .gate import add_half, through_gate

_TILE = 64
# Producer warps would take registers that the products need.
_OPTIONS = {"num_warps": 8}


class _Totals(NamedTuple):
    """G and s so far. Each layer has two columns of `sums`, which add up to its s."""

    products: tuple[Any, Any]
    sums: Any


@tegula.jit
def _no_totals(OUTPUTS: tl.constexpr, *INPUTS: tl.constexpr):
    products = [tl.zeros([OUTPUTS, each], tl.float32) for each in INPUTS]
    return _Totals(products, tl.zeros([OUTPUTS, 8], tl.float32))


@tegula.jit
def _as_columns(deviation, LAYER: tl.constexpr):
    """A layer's two columns of bf16, which add up to the deviations, and zeros to fill a dot."""
    whole = tl.broadcast_to(deviation[:, None], (_TILE, 8))
    column, rest = tl.arange(0, 8)[None, :] - 2 * LAYER, whole - whole.to(tl.bfloat16)
    return tl.where(column == 0, whole, tl.where(column == 1, rest, 0.0)).to(tl.bfloat16)


@tegula.jit
def _add_tile(totals, *layers):
    """Each layer is its gradient, its input and its columns."""
    products, sums = (), totals.sums
    for total, (d, x, columns) in zip(totals.products, layers, strict=True):
        products += (tl.dot(d.T, x, total),)
        sums = tl.dot(d.T, columns, sums)
    return _Totals(products, sums)


@tegula.jit
def _store_shares(shares, totals):
    for layer, (share, products) in enumerate(zip(shares, totals.products, strict=True)):
        OUTPUTS, INPUTS = products.shape
        row = tl.arange(0, OUTPUTS) * tl.num_programs(0) + tl.program_id(0)
        tl.store(share.products + row[:, None] * INPUTS + tl.arange(0, INPUTS), products)
        is_own = tl.arange(0, 8)[None, :] // 2 == layer
        tl.store(share.sums + row, tl.sum(tl.where(is_own, totals.sums, 0.0), axis=1))


@tegula.jit
def _open_norm(norm, WIDTH: tl.constexpr):
    """Returns half of the norm's weight and of its bias, for `gate`."""
    gamma, beta = load_norm(norm, WIDTH)
    return Norm(0.5 if gamma is None else 0.5 * gamma, None if beta is None else 0.5 * beta)


@tegula.jit
def _open_layer(layer, OUTPUTS: tl.constexpr, INPUTS: tl.constexpr):
    weight = weight_descriptor(layer.weight, OUTPUTS, INPUTS, OUTPUTS).load([0, 0])
    return Linear(weight.to(tl.bfloat16), layer.bias)


@tegula.jit
def _tanh_and_value(gate_input, gate_layer, value_input, value_layer):
    logit = tl.dot(gate_input, gate_layer.weight.T)
    value = tl.dot(value_input, value_layer.weight.T)
    outputs = tl.arange(0, value.shape[1])
    tanh = tl.math.fast_tanh(add_half(logit, gate_layer.bias, outputs))
    return tanh, add_half(value, value_layer.bias, outputs)


class _Last(NamedTuple):
    pair: Tensor
    product: Tensor
    drop_mask: Tensor | None
    d_out: Tensor
    d_product: Tensor
    e: Tensor


@tegula.jit(do_not_specialize=["extent", "lines_per_drop"])
def resident_emit_kernel(
    tensors, parameters, shares, extent, pitch, lines_per_drop,
    C: tl.constexpr, H: tl.constexpr, DROP_VARIES: tl.constexpr,
):  # fmt: skip
    pair, d_out, es = [
        pair_descriptor(ptr, extent, C, _TILE, C)
        for ptr in (tensors.pair, tensors.d_out, tensors.e)
    ]
    product, d_product = [
        planes_descriptor(ptr, extent, pitch, H, _TILE, H)
        for ptr in (tensors.product, tensors.d_product)
    ]
    norm_in, norm_out = _open_norm(parameters.norm_in, C), _open_norm(parameters.norm_out, H)
    value_layer = _open_layer(parameters.value, C, H)
    gate_layer = _open_layer(parameters.gate, C, C)
    totals = _no_totals(C, H, C)

    for tile in tile_range(extent, _TILE, 2, False):
        line, j = locate(tile, extent, _TILE)
        # Loads that stand together share one ring, whose state takes registers.
        t, z, d = product.load([line, 0, j]), pair.load([line, j, 0]), d_out.load([line, j, 0])
        t = t.reshape(H, _TILE).T
        y, t_mean, t_rstd = normalize(t, norm_out, parameters.norm_out_eps)
        y = y.to(tl.bfloat16)
        z = z.reshape(_TILE, C)
        x, z_mean, z_rstd = normalize(z, norm_in, parameters.norm_in_eps)
        t_rstd, z_rstd = gradient_scale(t, t_mean, t_rstd), gradient_scale(z, z_mean, z_rstd)
        t_deviation = 1.0 / t_rstd
        t_columns, z_columns = _as_columns(t_deviation, 0), _as_columns(1.0 / z_rstd, 1)
        tanh, value = _tanh_and_value(x.to(tl.bfloat16), gate_layer, y, value_layer)

        d = d.reshape(_TILE, C) * (0.5 * t_rstd[:, None])
        at = (line // lines_per_drop, j, 0)
        d = apply_drop(d, tensors.drop_mask, *at, extent.length, C, DROP_VARIES)
        d_value, d_logit = through_gate(d, tanh, value, (t_deviation * z_rstd)[:, None])

        e = tl.dot(d_logit, gate_layer.weight)
        e_of_t = tl.dot(d_value, value_layer.weight)
        totals = _add_tile(totals, (d_value, t, t_columns), (d_logit, z, z_columns))
        store_pair(es, line, j, 0, e)
        e_of_t *= 2 * norm_out.weight
        d_t = through_norm(e_of_t, t, t_mean, t_deviation, parameters.norm_out_eps)
        store_planes(d_product, line, j, 0, d_t)
    _store_shares(shares, totals)


@tegula.jit
def _load_mask(ptr, line, j, length):
    """It is converted after the first dots, which hides its latency without spare registers."""
    columns = j + tl.arange(0, _TILE)
    return (
        1.0
        if ptr is None
        else tl.load(ptr + line.to(tl.int64) * length + columns, columns < length, 0)
    )


class _First(NamedTuple):
    pair: Tensor
    mask: Tensor | None
    d_planes: Tensor
    addend: Tensor | None
    e: Tensor


@tegula.jit(do_not_specialize=["extent"])
def resident_project_kernel(
    tensors, norm, value_layer, gate_layer, shares, extent, pitch, eps,
    C: tl.constexpr, H: tl.constexpr, IS_LAST: tl.constexpr,
):  # fmt: skip
    pair, addends, es = [
        pair_descriptor(ptr, extent, C, _TILE, C)
        for ptr in (tensors.pair, tensors.addend, tensors.e)
    ]
    d_planes = planes_descriptor(tensors.d_planes, extent, pitch, H, _TILE, H)
    norm = _open_norm(norm, C)
    value_layer = _open_layer(value_layer, H, C)
    gate_layer = _open_layer(gate_layer, H, C)
    totals = _no_totals(H, C, C)

    for tile in tile_range(extent, _TILE, 2, False):
        line, j = locate(tile, extent, _TILE)
        mask = _load_mask(tensors.mask, line, j, extent.length)
        # These are used last. Asked for here, they arrive in time without a second buffer.
        earlier = es.load([line, j, 0])
        addend = None if addends is None else addends.load([line, j, 0])
        z, d = pair.load([line, j, 0]), d_planes.load([line, 0, j])
        z = z.reshape(_TILE, C)
        x, mean, rstd = normalize(z, norm, eps)
        rstd = gradient_scale(z, mean, rstd)
        x, deviation = x.to(tl.bfloat16), 1.0 / rstd
        columns = [_as_columns(deviation, layer) for layer in range(2)]
        tanh, value = _tanh_and_value(x, gate_layer, x, value_layer)
        d = d.reshape(H, _TILE).T * (0.5 * rstd * tl.cast(mask, tl.float32))[:, None]
        d_value, d_logit = through_gate(d, tanh, value)

        e = tl.dot(d_logit, gate_layer.weight, tl.dot(d_value, value_layer.weight))
        totals = _add_tile(totals, (d_value, z, columns[0]), (d_logit, z, columns[1]))
        e += earlier.reshape(_TILE, C)
        if IS_LAST:
            e = through_norm(e * (2 * norm.weight), z, mean, deviation, eps)
        if addend is not None:
            e += addend.reshape(_TILE, C)
        store_pair(es, line, j, 0, e)
    _store_shares(shares, totals)


def can_stay(pair: Tensor, product: Tensor, d_out: Tensor) -> bool:
    """Whether the kernels here can serve. They need all of a Hopper's shared memory."""
    return (
        card_of(pair).has_wgmma
        and pair.dtype == product.dtype == d_out.dtype == torch.bfloat16
        and {pair.shape[3], product.shape[0]} <= {64, 128}
    )


def _grid(pair: Tensor) -> tuple[tuple[int], Extent]:
    batch, rows, length, _ = pair.shape
    extent = Extent(batch * rows, length)
    return persistent_grid(card_of(pair), extent, _TILE), extent


def emit_backward(
    d_out: Tensor,
    pair: Tensor,
    product: Tensor,
    weights: Weights,
    drop_mask: Tensor | None,
    numerics: Numerics,
) -> tuple[Tensor, Tensor, tuple[Shares, Shares]]:
    """Returns the product's gradient, e, and the shares of the value's layer and the gate's."""
    c, (h, _, _, pitch) = pair.shape[3], product.shape
    grid, extent = _grid(pair)
    d_product, e = torch.empty_like(product), torch.empty_like(pair)
    shares = Shares.allocate(pair, c, *grid, h), Shares.allocate(pair, c, *grid, c)
    lines_per_drop, drop_varies = drop_layout(drop_mask, pair)
    resident_emit_kernel[grid](
        _Last(pair, product, drop_mask, d_out, d_product, e), emit_parameters(weights, numerics),
        shares, extent, pitch, lines_per_drop, c, h, drop_varies, **_OPTIONS,
    )  # fmt: skip
    return d_product, e, shares


def project_backward(
    d_planes: Tensor,
    pair: Tensor,
    mask: Tensor | None,
    parameters: tuple[Norm, Linear, Linear],
    eps: float,
    e: Tensor,
    is_last: bool,
    addend: Tensor | None,
) -> Shares:
    """Adds the term of `a` or of `b` to e, and returns the shares of both layers.

    The last call leaves the gradient of `pair` in its place, plus `addend`.
    """
    c, (h, _, _, pitch) = pair.shape[3], d_planes.shape
    grid, extent = _grid(pair)
    shares = Shares.allocate(pair, 2 * h, *grid, c)
    halves = tuple(
        Shares(shares.products[at], shares.sums[at]) for at in (slice(h), slice(h, None))
    )
    resident_project_kernel[grid](
        _First(pair, mask, d_planes, addend, e), *parameters, halves, extent, pitch, eps,
        c, h, is_last, **_OPTIONS,
    )  # fmt: skip
    return shares
