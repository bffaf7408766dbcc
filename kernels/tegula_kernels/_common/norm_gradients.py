"""The gradients of a LayerNorm and of the linear layers that it feeds.

With n = (x - mean) / deviation, a layer computes (n * gamma + beta) @ W.T + bias. Let d be the
gradient of that, G = d.T @ n, and s the column sums of d. Then

    d_x     = e - mean(e) - n * mean(e * n),     e = (d @ W) * gamma / deviation, over all layers
    d_bias  = s
    d_W     = G * gamma + outer(s, beta)
    d_gamma = column sums of W * G
    d_beta  = s @ W

So the norm's parameters need no pass of their own.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice

from .linear import Linear
from .norm import Norm, row_mean
from .sums import sum_rows


@tegula.jit
def gradient_scale(x, mean, rstd):
    """The inverse deviation, for a kernel that takes G from rows of bf16 that keep their means.

    A constant row adds nothing to G, but mean * rstd could be so large as to round the other rows'
    terms away. It gets a smaller scale, whose negative sign tells `through_norm` to undo it.
    """
    if x.dtype == tl.bfloat16:
        # With 8 digits and up to 1,000 channels, only a constant row has such a ratio.
        size = tl.abs(mean)
        rstd = tl.where(size * rstd > 2.0**13, libdevice.fast_dividef(-64.0, size), rstd)
    return rstd


@tegula.jit
def through_norm(e, x, mean, deviation, eps=None):
    """Returns d_x. With `eps`, the deviation is the inverse of a `gradient_scale`.

    No fp32 copy of x outlives the sums, for there is no room for one beside e.
    """
    # Two fp16 values may differ by more than fp16 holds.
    rough_mean = mean if x.dtype == tl.float16 else mean.to(x.dtype)
    offset = row_mean(e)
    slope = row_mean(e * (x - rough_mean[:, None])) - offset * (mean - rough_mean)
    slope /= deviation * deviation
    if x.dtype == tl.bfloat16:  # Its result has too few digits to show what cancels here.
        factor = 1.0 if eps is None else tl.where(deviation < 0, deviation * tl.rsqrt(eps), 1.0)
        shift = (mean * slope - offset * factor)[:, None]
        e = e + shift if eps is None else tl.fma(e, factor[:, None], shift)
        return tl.fma(x.to(tl.float32), -slope[:, None], e)
    # With this sign the difference is not the forward's, which would have to be kept.
    return e - offset[:, None] + (mean[:, None] - x) * slope[:, None]


@tegula.jit(do_not_specialize=["shares", "outputs", "eighths"])
def weight_gradient_kernel(
    products_ptr, sums_ptr, weight_ptrs, d_layers, norm, d_norm_terms, shares, outputs, eighths,
    COLUMNS: tl.constexpr, SHARES: tl.constexpr,
):  # fmt: skip
    """Adds up the shares of one output, and writes its gradients and its terms of the norm's."""
    index, columns, width = tl.program_id(0), tl.arange(0, COLUMNS), 8 * eighths
    exists = columns < width
    products = tl.zeros([SHARES, COLUMNS], tl.float32)
    sums = tl.zeros([SHARES], tl.float32)
    for first in range(0, shares, SHARES):
        share = first + tl.arange(0, SHARES)
        row, inside = index.to(tl.int64) * shares + share, share < shares
        at = row[:, None] * width + columns
        products += tl.load(products_ptr + at, inside[:, None] & exists, 0.0)
        sums += tl.load(sums_ptr + row, inside, 0.0)
    g, s = tl.sum(products, axis=0), tl.sum(sums)
    g -= tl.sum(g) / width
    d_weight = g if norm.weight is None else g * tl.load(norm.weight + columns, exists)
    if norm.bias is not None:
        d_weight += tl.load(norm.bias + columns, exists) * s

    output = index
    for layer in tl.static_range(len(outputs)):
        if 0 <= output < outputs[layer]:
            d_weight_ptr, d_bias_ptr = d_layers[layer]
            weight = tl.load(weight_ptrs[layer] + output * width + columns, exists).to(tl.float32)
            tl.store(d_norm_terms.weight + index * width + columns, weight * g, exists)
            tl.store(d_norm_terms.bias + index * width + columns, weight * s, exists)
            tl.store(d_weight_ptr + output * width + columns, d_weight, exists)
            if d_bias_ptr is not None:
                tl.store(d_bias_ptr + output, s)
        output -= outputs[layer]


class Shares(NamedTuple):
    """G and s as [outputs, shares, ...], where each share covers some of the positions.

    A constant may be added to each row of G. The width is a multiple of 8.
    """

    products: Tensor
    sums: Tensor

    @staticmethod
    def allocate(like: Tensor, outputs: int, count: int, width: int) -> "Shares":
        products = like.new_empty((outputs, count, width), dtype=torch.float32)
        return Shares(products, products.new_empty((outputs, count)))


class NormGradients:
    """The gradients of a norm's parameters and of its layers', from shares that come in parts."""

    def __init__(self, norm: Norm, layers: Sequence[Linear]) -> None:
        self._norm, self._layers, self._done = norm, layers, 0
        self._d_layers = [
            Linear(torch.empty_like(weight), None if bias is None else torch.empty_like(bias))
            for weight, bias in layers
        ]
        like = layers[0].weight
        shape = sum(layer.weight.shape[0] for layer in layers), like.shape[1]
        self._terms = Norm(*[like.new_empty(shape, dtype=torch.float32) for _ in range(2)])

    def add(self, shares: Shares, which: Iterable[int], rows: slice | None = None) -> None:
        """Takes the shares of some layers, one after another, or of these rows of each."""
        pairs = [(self._layers[index], self._d_layers[index]) for index in which]
        if rows is not None:
            pairs = [(layer.rows(rows), d_layer.rows(rows)) for layer, d_layer in pairs]
        weights = tuple([layer.weight for layer, _ in pairs])
        terms = Norm(*[t[self._done :] for t in self._terms]) if self._done else self._terms
        outputs, count, width = shares.products.shape
        weight_gradient_kernel[(outputs,)](
            *shares, weights, tuple([d_layer for _, d_layer in pairs]), self._norm, terms, count,
            tuple([weight.shape[0] for weight in weights]), width // 8,
            COLUMNS=max(128, tegula.next_power_of_2(width)), SHARES=32 if width <= 256 else 8,
            num_warps=8,
        )  # fmt: skip
        self._done += outputs

    def finish(self) -> tuple[Norm, Sequence[Linear]]:
        return Norm(*sum_rows(self._terms, self._norm)), self._d_layers


def gradients_from_products(
    products: Tensor, sums: Tensor, norm: Norm, layers: Sequence[Linear]
) -> tuple[Norm, Sequence[Linear]]:
    """Returns the gradients of the norm's parameters and of each layer's, from all `Shares`."""
    gradients = NormGradients(norm, layers)
    gradients.add(Shares(products, sums), range(len(layers)))
    return gradients.finish()
