"""The gradients of the attention's queries, keys and values.

With p the softmax's weights, the logits' gradient is p * (d_out @ v.T - delta), where delta is each
query's d_out . out. Its sums run over keys for d_q, over queries for d_k, and over rows for the
bias. Each of the three has a kernel that recomputes p and keeps its sum in registers, so there are
no atomics and nothing of size L**3.
"""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of, ceil_div
from .._common.linear import as_operand
from . import configs
from .heads import (
    LOG2_E,
    Mask,
    bias_descriptor,
    heads_descriptor,
    is_huge,
    load_bias,
    load_head,
    load_kept,
    sizes_of,
    statistic_offset,
    store_head,
    store_statistic,
    strides_of,
)
from .items import item_range, items_of, key_ranges, load_bounds, locate_item


class Operands(NamedTuple):
    """What all three kernels read."""

    q: Tensor
    k: Tensor
    v: Tensor
    d_out: Tensor


class Softmax(NamedTuple):
    """What else they need to recompute the weights and the logits' gradient."""

    bias: Tensor
    mask: Mask
    log2_sum: Tensor
    delta: Tensor
    """Written by `query_gradient`, which must therefore run first."""
    scale: float

    @property
    def pitches(self) -> tuple[int, int]:
        return self.bias.shape[3], self.delta.shape[3]


@tegula.jit
def open_operands(ptrs, strides, sizes, QUERIES: tl.constexpr, KEYS: tl.constexpr, D: tl.constexpr):
    return Operands(
        heads_descriptor(ptrs.q, strides[0], sizes, sizes.queries, QUERIES, D),
        heads_descriptor(ptrs.k, strides[1], sizes, sizes.keys, KEYS, D),
        heads_descriptor(ptrs.v, strides[2], sizes, sizes.keys, KEYS, D),
        heads_descriptor(ptrs.d_out, strides[3], sizes, sizes.queries, QUERIES, D),
    )


@tegula.jit
def load_operand(heads, batch, row, head, first, PRECISION: tl.constexpr):
    return as_operand(load_head(heads, batch, row, head, first), heads.dtype, PRECISION)


@tegula.jit
def statistic_descriptor(ptr, pitch, sizes, QUERIES: tl.constexpr):
    shape = [sizes.batch * sizes.rows * sizes.heads, sizes.queries]
    return tl.make_tensor_descriptor(ptr, shape, [pitch.to(tl.int64), 1], [1, QUERIES])


@tegula.jit
def load_statistic(statistic, sizes, batch, row, head, query):
    block = statistic.load([(batch * sizes.rows + row) * sizes.heads + head, query])
    return block.reshape(block.shape[1])


@tegula.jit
def two_products(left, right, PRECISION: tl.constexpr):
    """Takes q and d_out on one side, and k and v on the other."""
    return [tl.dot(left[n], right[n].T, input_precision=PRECISION) for n in range(2)]


@tegula.jit
def logit_gradient(products, offsets, log2_sum, delta, scale):
    weights = tl.exp2(tl.fma(products[0], scale * LOG2_E, offsets) - log2_sum[:, None])
    return weights * (products[1] - delta[:, None])


@tegula.jit
def _load_factor(ptr, sizes, at, first, log2_sum):
    if ptr is None:
        return tl.full(log2_sum.shape, 1.0, tl.float32)
    else:
        queries = first + tl.arange(0, log2_sum.shape[0])
        return tl.load(ptr + statistic_offset(sizes, *at) + queries, is_huge(log2_sum), 1.0)


@tegula.jit(do_not_specialize=["strides", "sizes", "items"])
def query_gradient_kernel(
    ptrs, out_ptr, d_q_ptr, factor_ptr, rescaled_ptr, strides, softmax, pitches, sizes, items,
    D: tl.constexpr, PRECISION: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    ROWS: tl.constexpr = TILING.parts
    QUERIES: tl.constexpr = TILING.queries
    KEYS: tl.constexpr = TILING.keys
    AHEAD: tl.constexpr = TILING.ahead
    q, k, v, d_out = open_operands(ptrs, strides, sizes, QUERIES, KEYS, D)
    out = heads_descriptor(out_ptr, strides[4], sizes, sizes.queries, QUERIES, D)
    d_q = heads_descriptor(d_q_ptr, strides[5], sizes, sizes.queries, QUERIES, D)
    if rescaled_ptr is not None:
        rescaled = heads_descriptor(rescaled_ptr, strides[5], sizes, sizes.queries, QUERIES, D)
    bias = bias_descriptor(softmax.bias, pitches[0], sizes, QUERIES, KEYS)
    log2_sum = statistic_descriptor(softmax.log2_sum, pitches[1], sizes, QUERIES)

    bounds = load_bounds(softmax.mask, sizes, items, tl.program_id(0), ROWS)
    for item in item_range(items, TILING):
        batch, row, head, query = locate_item(item, items, ROWS, QUERIES)
        whole, end = key_ranges(bounds, KEYS)
        bounds = load_bounds(softmax.mask, sizes, items, item + tl.num_programs(0), ROWS)
        at = [(batch, row + n, head) for n in range(ROWS)]
        left = [[load_operand(x, *a, query, PRECISION) for x in (q, d_out)] for a in at]
        outs = [load_head(out, *a, query) for a in at]
        log2_sums = [load_statistic(log2_sum, sizes, *a, query) for a in at]
        deltas = [tl.sum(left[n][1].to(tl.float32) * outs[n], axis=1) for n in range(ROWS)]
        factors = [_load_factor(factor_ptr, sizes, at[n], query, log2_sums[n]) for n in range(ROWS)]
        for n in tl.static_range(ROWS):
            store_statistic(softmax.delta, sizes, *at[n], query, deltas[n] * factors[n])
            if rescaled_ptr is not None:
                store_head(rescaled, *at[n], query, left[n][1] * factors[n][:, None])
        totals = [tl.zeros([QUERIES, D], tl.float32) for _ in range(ROWS)]
        for is_masked in tl.static_range(2):
            first, last = (whole, end) if is_masked else (0, whole)
            for key in tl.range(first, last, KEYS, num_stages=TILING.stages):
                right = [[load_operand(x, *a, key, PRECISION) for x in (k, v)] for a in at]
                offsets = load_bias(bias, sizes, batch, head, query, key)
                if is_masked:
                    kept = [load_kept(softmax.mask, sizes, *a[:2], key, KEYS) for a in at]
                products = [two_products(left[n], right[n], PRECISION) for n in range(AHEAD)]
                offsets = offsets.to(tl.float32) * LOG2_E
                for n in tl.static_range(ROWS):
                    if n + AHEAD < ROWS:
                        products += (two_products(left[n + AHEAD], right[n + AHEAD], PRECISION),)
                    d = logit_gradient(products[n], offsets, log2_sums[n], deltas[n], softmax.scale)
                    if is_masked:
                        d = tl.where(kept[n][None, :], d, 0.0)
                    d = as_operand(d, q.dtype, PRECISION)
                    totals[n] = tl.dot(d, right[n][0], totals[n], input_precision=PRECISION)
        for n in tl.static_range(ROWS):
            store_head(d_q, *at[n], query, totals[n] * (factors[n] * softmax.scale)[:, None])


@tegula.jit(do_not_specialize=["strides", "sizes", "items"])
def key_gradient_kernel(
    ptrs, d_k_ptr, d_v_ptr, strides, softmax, pitches, sizes, items,
    D: tl.constexpr, PRECISION: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """Its tiles are [keys, queries]. Keys do not mix, so the mask applies only to the results."""
    ROWS: tl.constexpr = TILING.parts
    QUERIES: tl.constexpr = TILING.queries
    KEYS: tl.constexpr = TILING.keys
    AHEAD: tl.constexpr = TILING.ahead
    q, k, v, d_out = open_operands(ptrs, strides, sizes, QUERIES, KEYS, D)
    d_k = heads_descriptor(d_k_ptr, strides[4], sizes, sizes.keys, KEYS, D)
    d_v = heads_descriptor(d_v_ptr, strides[5], sizes, sizes.keys, KEYS, D)
    bias = bias_descriptor(softmax.bias, pitches[0], sizes, QUERIES, KEYS)
    statistics = [
        statistic_descriptor(p, pitches[1], sizes, QUERIES)
        for p in (softmax.log2_sum, softmax.delta)
    ]

    _, next_ends = load_bounds(softmax.mask, sizes, items, tl.program_id(0), ROWS)
    for item in item_range(items, TILING):
        batch, row, head, key = locate_item(item, items, ROWS, KEYS)
        ends = next_ends
        _, next_ends = load_bounds(softmax.mask, sizes, items, item + tl.num_programs(0), ROWS)
        at = [(batch, row + n, head) for n in range(ROWS)]
        left = [[load_operand(x, *a, key, PRECISION) for x in (k, v)] for a in at]
        kept = [load_kept(softmax.mask, sizes, *a[:2], key, KEYS) for a in at]
        d_keys = [tl.zeros([KEYS, D], tl.float32) for _ in range(ROWS)]
        d_values = [tl.zeros([KEYS, D], tl.float32) for _ in range(ROWS)]
        for query in tl.range(0, sizes.queries, QUERIES, num_stages=TILING.stages):
            right = [[load_operand(x, *a, query, PRECISION) for x in (q, d_out)] for a in at]
            rows = [[load_statistic(x, sizes, *a, query) for x in statistics] for a in at]
            offsets = load_bias(bias, sizes, batch, head, query, key)
            products = [two_products(left[n], right[n], PRECISION) for n in range(AHEAD)]
            offsets = offsets.T.to(tl.float32) * LOG2_E
            for n in tl.static_range(ROWS):
                if n + AHEAD < ROWS:
                    products += (two_products(left[n + AHEAD], right[n + AHEAD], PRECISION),)
                logits = tl.fma(products[n][0], softmax.scale * LOG2_E, offsets)
                # A row that keeps no key weighs all alike, as if its logits were zero.
                weights = tl.exp2(logits * (ends[n] > 0).to(tl.float32) - rows[n][0][None, :])
                operand = as_operand(weights, q.dtype, PRECISION)
                d_values[n] = tl.dot(operand, right[n][1], d_values[n], input_precision=PRECISION)
                d = as_operand(weights * (products[n][1] - rows[n][1][None, :]), q.dtype, PRECISION)
                d_keys[n] = tl.dot(d, right[n][0], d_keys[n], input_precision=PRECISION)
        for n in tl.static_range(ROWS):
            store_head(d_k, *at[n], key, tl.where(kept[n][:, None], d_keys[n] * softmax.scale, 0.0))
            has_weight = kept[n] | (ends[n] == 0)
            store_head(d_v, *at[n], key, tl.where(has_weight[:, None], d_values[n], 0.0))


def query_gradient(
    operands: Operands,
    out: Tensor,
    softmax: Softmax,
    precision: str,
    d_q: Tensor,
    factor: Tensor | None = None,
) -> Operands:
    """Fills `d_q`, and returns the operands for the other two kernels.

    Every gradient is linear in a query's weights and in its d_out. So those kernels get the
    weights' `factor` (see `Statistics`) in a copy of d_out, and spend no instruction on it.
    """
    rescaled = None if factor is None else torch.empty_like(d_q)
    q, bias = operands.q, softmax.bias
    sizes, card, d = sizes_of(q, operands.k), card_of(q), q.shape[4]
    config = configs.query_gradient(card, d, q.dtype, bias.dtype)
    tiling = config["TILING"]
    items = items_of(sizes, tiling.parts, ceil_div(sizes.queries, tiling.queries))
    query_gradient_kernel[(min(items.total, tiling.programs * card.multiprocessors),)](
        operands, out, d_q, factor, rescaled, strides_of(*operands, out, d_q), softmax,
        softmax.pitches, sizes, items, d, precision, **config,
    )  # fmt: skip
    return operands if rescaled is None else operands._replace(d_out=rescaled)


def key_gradients(
    operands: Operands, softmax: Softmax, precision: str, d_k: Tensor, d_v: Tensor
) -> None:
    q, bias = operands.q, softmax.bias
    sizes, card, d = sizes_of(q, operands.k), card_of(q), q.shape[4]
    config = configs.key_gradients(card, d, q.dtype, bias.dtype)
    tiling = config["TILING"]
    items = items_of(sizes, tiling.parts, ceil_div(sizes.keys, tiling.keys))
    key_gradient_kernel[(min(items.total, tiling.programs * card.multiprocessors),)](
        operands, d_k, d_v, strides_of(*operands, d_k, d_v), softmax, softmax.pitches, sizes,
        items, d, precision, **config,
    )  # fmt: skip
