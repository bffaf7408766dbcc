"""The gradient of the attention's bias, which is that of the logits summed over the rows.

A program keeps one tile of it in registers while it goes through its share of the rows. The shares
are then added in a fixed order.
"""

import functools

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of, ceil_div
from . import configs
from .attend_backward import (
    Operands,
    Softmax,
    load_operand,
    load_statistic,
    logit_gradient,
    open_operands,
    statistic_descriptor,
    two_products,
)
from .heads import (
    LOG2_E,
    line_of,
    load_kept,
    sizes_of,
    strides_of,
)

_SCANNED_ROWS = 256
_MOST_SHARES = 16
# Starting a share, and storing and adding its sum, takes about as long as this many rows.
_ROWS_OF_OVERHEAD = 10
_SUMMED_KEYS = 256


@tegula.jit(do_not_specialize=["sizes", "shares"])
def find_rows_kernel(mask, ranges_ptr, sizes, shares, KEYS: tl.constexpr):
    """Stores three rows for each share and tile of keys.

    They are the share's first, and the ends of those that keep all the keys and of those that keep
    any.
    """
    index, across = tl.program_id(0), tl.cdiv(sizes.keys, KEYS)
    key, batch = index % across * KEYS, index // across % sizes.batch
    height = tl.cdiv(sizes.rows, shares)
    first = tl.minimum(index // across // sizes.batch * height, sizes.rows)
    last = tl.minimum(first + height, sizes.rows)
    whole, end = last, first
    for start in range(first, last, _SCANNED_ROWS):
        row = tl.minimum(start + tl.arange(0, _SCANNED_ROWS), last - 1)
        bounds = mask.bounds + 2 * line_of(sizes, batch, row)
        keeps_all = tl.load(bounds) >= tl.minimum(key + KEYS, sizes.keys)
        whole = tl.minimum(whole, tl.min(tl.where(keeps_all, last, row)))
        end = tl.maximum(end, tl.max(tl.where(tl.load(bounds + 1) > key, row + 1, first)))
    for n, row in enumerate((first, whole, end)):
        tl.store(ranges_ptr + 3 * index + n, row)


@tegula.jit(do_not_specialize=["strides", "sizes"])
def bias_gradient_kernel(
    ptrs, strides, softmax, ranges_ptr, sums_ptr, pitches, sizes,
    D: tl.constexpr, PRECISION: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """A program's tile has `PARTS` parts of `KEYS` keys, which take turns with the registers."""
    PARTS: tl.constexpr = TILING.parts
    QUERIES: tl.constexpr = TILING.queries
    KEYS: tl.constexpr = TILING.keys
    AHEAD: tl.constexpr = TILING.ahead
    q, k, v, d_out = open_operands(ptrs, strides, sizes, QUERIES, KEYS, D)
    statistics = [
        statistic_descriptor(p, pitches[1], sizes, QUERIES)
        for p in (softmax.log2_sum, softmax.delta)
    ]
    # Programs that run together are at the same rows, and share them in L2.
    index, across = tl.program_id(0), tl.cdiv(sizes.keys, KEYS * PARTS)
    down = tl.cdiv(sizes.queries, QUERIES)
    key, query = index % across * KEYS * PARTS, index // across % down * QUERIES
    plane = index // across // down
    head, batch = plane % sizes.heads, plane // sizes.heads % sizes.batch
    ranges_ptr += 3 * (plane // sizes.heads * across + index % across)
    first, whole, end = [tl.load(ranges_ptr + n) for n in range(3)]

    keys = [key + n * KEYS for n in range(PARTS)]
    # With descriptors' loads ahead of it, ptxas keeps no address of the loop in uniform registers.
    rows = query + tl.arange(0, QUERIES)[:, None]
    columns = [j + tl.arange(0, KEYS)[None, :] for j in keys]
    inside = [(rows < sizes.queries) & (each < pitches[0]) for each in columns]
    bias = (
        softmax.bias
        + ((batch * sizes.heads + head).to(tl.int64) * sizes.queries + rows) * pitches[0]
    )
    offsets = [tl.load(bias + columns[n], inside[n], 0) for n in range(PARTS)]
    offsets = [each.to(tl.float32) * LOG2_E for each in offsets]
    totals = [tl.zeros([QUERIES, KEYS], tl.float32) for _ in keys]
    for is_masked in tl.static_range(2):
        start, stop = (whole, end) if is_masked else (first, whole)
        for row in tl.range(
            start, stop, num_stages=TILING.stages, warp_specialize=TILING.specialize
        ):
            at = (batch, row, head)
            left = [load_operand(x, *at, query, PRECISION) for x in (q, d_out)]
            right = [[load_operand(x, *at, j, PRECISION) for x in (k, v)] for j in keys]
            log2_sum, delta = [load_statistic(x, sizes, *at, query) for x in statistics]
            if is_masked:
                kept = [load_kept(softmax.mask, sizes, batch, row, j, KEYS) for j in keys]
            products = [two_products(left, right[n], PRECISION) for n in range(AHEAD)]
            for n in tl.static_range(PARTS):
                if n + AHEAD < PARTS:
                    products += (two_products(left, right[n + AHEAD], PRECISION),)
                total = totals[n] + logit_gradient(
                    products[n], offsets[n], log2_sum, delta, softmax.scale
                )
                totals[n] = tl.where(kept[n][None, :], total, totals[n]) if is_masked else total

    sums_ptr += (plane.to(tl.int64) * sizes.queries + rows) * pitches[0]
    for n in tl.static_range(PARTS):
        tl.store(sums_ptr + columns[n], totals[n], inside[n])


@tegula.jit(do_not_specialize=["sum_strides", "strides", "shape", "shares"])
def sum_shares_kernel(
    sums_ptr, sum_strides, out_ptr, strides, shape, shares,
    HEADS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    """With `CHANNELS`, the heads are the first of that many channels, and the others get zeros."""
    _, heads, queries, keys = shape
    index, across = tl.program_id(0).to(tl.int64), tl.cdiv(keys, _SUMMED_KEYS)
    key = index % across * _SUMMED_KEYS + tl.arange(0, _SUMMED_KEYS)[None, :]
    query, plane = index // across % queries, index // across // queries
    groups = tl.cdiv(heads, HEADS)
    batch, head = plane // groups, plane % groups * HEADS + tl.arange(0, HEADS)[:, None]
    sums_ptr += batch * sum_strides[1] + head * sum_strides[2] + query * sum_strides[3] + key
    total = tl.zeros([HEADS, _SUMMED_KEYS], tl.float32)
    for share in range(shares):
        total += tl.load(
            sums_ptr + tl.cast(share, tl.int64) * sum_strides[0], (head < heads) & (key < keys), 0.0
        )
    if CHANNELS is None:
        out_ptr += batch * strides[0] + head * strides[1] + query * strides[2] + key
        tl.store(out_ptr, total, (head < heads) & (key < keys))
    else:
        position = batch * strides[0] + query * strides[2] + key * strides[3]
        tl.store(out_ptr + position * CHANNELS + head, total, (head < CHANNELS) & (key < keys))


@functools.lru_cache(maxsize=256)
def _count_shares(tiles: int, rows: int, programs_at_once: int) -> int:
    def duration(shares: int) -> int:
        waves = ceil_div(tiles * shares, programs_at_once)
        return waves * (ceil_div(rows, shares) + _ROWS_OF_OVERHEAD)

    return min(range(1, _MOST_SHARES + 1), key=duration)


def bias_gradient_shares(operands: Operands, softmax: Softmax, precision: str) -> Tensor:
    """Returns fp32 [shares, batch, heads, queries, keys]."""
    q, bias = operands.q, softmax.bias
    sizes, card, d = sizes_of(q, operands.k), card_of(q), q.shape[4]
    config = configs.bias_gradient(card, d, q.dtype)
    tiling = config["TILING"]
    keys = tiling.keys * tiling.parts
    columns = sizes.batch * ceil_div(sizes.keys, keys)
    tiles = columns * sizes.heads * ceil_div(sizes.queries, tiling.queries)
    shares = _count_shares(tiles, sizes.rows, tiling.programs * card.multiprocessors)
    ranges = bias.new_empty((shares * columns, 3), dtype=torch.int32)
    find_rows_kernel[(shares * columns,)](softmax.mask, ranges, sizes, shares, keys)
    sums = bias.new_empty((shares, *bias.shape), dtype=torch.float32)
    bias_gradient_kernel[(tiles * shares,)](
        operands, strides_of(*operands), softmax, ranges, sums, softmax.pitches, sizes,
        d, precision, **config,
    )  # fmt: skip
    return sums[..., : sizes.keys]


def sum_shares(sums: Tensor, out: Tensor, channels: int | None = None) -> None:
    """Fills `out`, [batch, heads, queries, keys], whose keys are neighbours in memory.

    With `channels`, it is instead a view of a pair tensor of that width, which is filled whole.
    """
    shares, batch, heads, queries, keys = sums.shape
    group = min(channels, 16) if channels else 4
    strides = tuple(step // channels for step in out.stride()) if channels else out.stride()
    programs = batch * ceil_div(heads, group) * queries * ceil_div(keys, _SUMMED_KEYS)
    sum_shares_kernel[(programs,)](
        sums,
        sums.stride()[:4],
        out,
        strides,
        (batch, heads, queries, keys),
        shares,
        group,
        channels,
    )
