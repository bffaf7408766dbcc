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

from collections.abc import Sequence

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .linear import Linear
from .norm import Norm, row_mean
from .sums import sum_rows


@tegula.jit
def through_norm(e, x, mean, deviation):
    """Returns d_x. No fp32 copy of x outlives the sums, for there is no room for one beside e."""
    # Two fp16 values may differ by more than fp16 holds.
    rough_mean = mean if x.dtype == tl.float16 else mean.to(x.dtype)
    offset = row_mean(e)
    slope = row_mean(e * (x - rough_mean[:, None])) - offset * (mean - rough_mean)
    slope /= deviation * deviation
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
        row, inside = index * shares + share, share < shares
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


def gradients_from_products(
    products: Tensor, sums: Tensor, norm: Norm, layers: Sequence[Linear]
) -> tuple[Norm, Sequence[Linear]]:
    """Returns the gradients of the norm's parameters and of each layer's.

    `products` and `sums` are G and s as [outputs of all layers, shares, ...], where each share
    covers some of the positions. A constant may be added to each row of G. The width is a
    multiple of 8.
    """
    all_outputs, shares, width = products.shape
    terms = Norm(products.new_empty(all_outputs, width), products.new_empty(all_outputs, width))
    weights = tuple([weight for weight, _ in layers])
    d_layers = tuple(
        Linear(torch.empty_like(weight), None if bias is None else torch.empty_like(bias))
        for weight, bias in layers
    )
    weight_gradient_kernel[(all_outputs,)](
        products, sums, weights, d_layers, norm, terms, shares,
        tuple([weight.shape[0] for weight in weights]), width // 8,
        COLUMNS=max(128, tegula.next_power_of_2(width)), SHARES=32 if width <= 256 else 8,
        num_warps=8,
    )  # fmt: skip
    return Norm(*sum_rows(terms, norm)), d_layers
