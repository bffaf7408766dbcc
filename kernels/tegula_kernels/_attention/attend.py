"""The attention itself: softmax(scale * q @ k.T + bias) @ v over the keys that a row keeps.

With small heads, the exponentials and the instructions around them take longer than the dots. The
usual running maximum doubles those instructions, and bf16, with the range of fp32, seldom needs it.
So bf16 first goes through `quick_kernel`, which exponentiates the logits as they are, and flags the
queries whose sums left a safe range or met a NaN. `careful_kernel` then redoes the flagged tiles,
and does the rows that keep no key. It serves the other types alone.

Both kernels do the same arithmetic on logits of ordinary size. Whether a tile was redone, perhaps
because of a masked-out neighbour, therefore changes no bit of such a query's result.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice

from .._common.device import card_of, ceil_div
from .._common.linear import as_operand
from . import configs
from .heads import (
    LOG2_E,
    Mask,
    Sizes,
    bias_descriptor,
    heads_descriptor,
    is_huge,
    line_of,
    load_bias,
    load_head,
    load_kept,
    sizes_of,
    store_head,
    store_statistic,
    strides_of,
)
from .items import item_range, items_of, key_ranges, load_bounds, locate_item

_INFINITY = float("inf")
_MASKED_LOGIT = -1e9

# Logits up to this size need no shift. It leaves half of the exponent's range to the values.
_SAFE_LOGIT = 64.0
_LEAST_TOTAL, _MOST_TOTAL = 2.0**-_SAFE_LOGIT, 2.0**120

# One byte flags the 16 queries of a warp, and a word the 64 of a tile of `careful_kernel`.
_FLAGGED, _CAREFUL_QUERIES = 16, 64
_SCANNED = 128


class Statistics(NamedTuple):
    """What to record of each query's logits. Each is a `new_statistic`, or None."""

    log2_sum: Tensor | None = None
    """The log-sum-exp in units of log 2, for the backward."""
    factor: Tensor | None = None
    """A huge log-sum-exp, as from a bias that holds a mask, has no digits left for the sum. It is
    then recorded without it, and this is the sum's inverse. It counts where `is_huge` says so."""
    log_sum: Tensor | None = None
    maximum: Tensor | None = None


class _Sums(NamedTuple):
    """What queries gather from their keys. Totals have eight columns, or are None.

    Threads then need not exchange their shares of a total for each tile.
    """

    values: Any
    rounded: Any
    """The total of the weights as the dot took them. Dividing by it undoes their rounding where
    one of them dominates, as a shift to exactly 1 would."""
    exact: Any


@tegula.jit
def _no_sums(queries, IS_RECORDED: tl.constexpr):
    IS_ROUNDED: tl.constexpr = queries.dtype == tl.bfloat16
    total = tl.zeros([queries.shape[0], 8], tl.float32)
    rounded, exact = total if IS_ROUNDED else None, total if IS_RECORDED or not IS_ROUNDED else None
    return _Sums(tl.zeros(queries.shape, tl.float32), rounded, exact)


@tegula.jit
def _accumulate(sums, weights, values, PRECISION: tl.constexpr):
    result, rounded, exact = sums
    operand = as_operand(weights, values.dtype, PRECISION)
    result = tl.dot(operand, values, result, input_precision=PRECISION)
    if rounded is not None:
        rounded = tl.dot(operand, tl.full([values.shape[0], 8], 1, values.dtype), rounded)
    if exact is not None:
        for first in tl.static_range(0, weights.shape[1], 8):
            exact += weights[:, first : first + 8]
    return _Sums(result, rounded, exact)


@tegula.jit
def _divisor(sums):
    return tl.sum(sums.exact, axis=1) if sums.rounded is None else tl.max(sums.rounded, axis=1)


@tegula.jit
def _weighted_mean(sums, total):
    return sums.values * libdevice.fast_dividef(1.0, total)[:, None]


@tegula.jit
def _quick_step(
    queries, sums, k, v, bias, mask, sizes, at, key, scale,
    IS_MASKED: tl.constexpr, AHEAD: tl.constexpr,
):  # fmt: skip
    """Adds a tile of keys to each row. The next rows' logits are under way during a row's turn."""
    batch, row, head, query = at
    ROWS: tl.constexpr = len(queries)
    KEYS: tl.constexpr = k.block_shape[3]
    keys = [load_head(k, batch, row + n, head, key) for n in range(ROWS)]
    values = [load_head(v, batch, row + n, head, key) for n in range(ROWS)]
    offsets = load_bias(bias, sizes, batch, head, query, key)
    if IS_MASKED:
        kept = [load_kept(mask, sizes, batch, row + n, key, KEYS) for n in range(ROWS)]
    products = [tl.dot(queries[n], keys[n].T) for n in range(min(AHEAD + 1, ROWS))]
    offsets = offsets.to(tl.float32) * LOG2_E
    for n in tl.static_range(ROWS):
        if n > 0 and n + AHEAD < ROWS:
            products += (tl.dot(queries[n + AHEAD], keys[n + AHEAD].T),)
        logits = tl.fma(products[n], scale, offsets)
        if IS_MASKED:
            logits = tl.where(kept[n][None, :], logits, -_INFINITY)
        sums[n] = _accumulate(sums[n], tl.exp2(logits), values[n], "tf32")
    return sums


@tegula.jit
def _store_flags(ptr, item, sums, totals, ends):
    """One flag serves all of an item's rows. Those that keep no key need none."""
    WARPS: tl.constexpr = totals[0].shape[0] // _FLAGGED
    probe = sum([each.values for each in sums[1:]], sums[0].values)
    is_safe = tl.abs(tl.sum(probe, axis=1)) < _INFINITY
    for total, end in zip(totals, ends):  # noqa: B905
        is_safe &= (total >= tl.where(end > 0, _LEAST_TOTAL, 0.0)) & (total <= _MOST_TOTAL)
    flags = tl.max((~is_safe).reshape(WARPS, _FLAGGED), axis=1)
    ptr = ptr.to(tl.pointer_type(tl.int8))
    tl.store(ptr + item.to(tl.int64) * WARPS + tl.arange(0, WARPS), flags)


@tegula.jit(do_not_specialize=["strides", "sizes", "items"])
def quick_kernel(
    ptrs, strides, bias_ptr, pitch, mask, log2_sum_ptr, flags_ptr, sizes, items, scale,
    D: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    ROWS: tl.constexpr = TILING.parts
    QUERIES: tl.constexpr = TILING.queries
    KEYS: tl.constexpr = TILING.keys
    q = heads_descriptor(ptrs[0], strides[0], sizes, sizes.queries, QUERIES, D)
    k = heads_descriptor(ptrs[1], strides[1], sizes, sizes.keys, KEYS, D)
    v = heads_descriptor(ptrs[2], strides[2], sizes, sizes.keys, KEYS, D)
    out = heads_descriptor(ptrs[3], strides[3], sizes, sizes.queries, QUERIES, D)
    bias = bias_descriptor(bias_ptr, pitch, sizes, QUERIES, KEYS)

    bounds = load_bounds(mask, sizes, items, tl.program_id(0), ROWS)
    for item in item_range(items, TILING):
        batch, row, head, query = locate_item(item, items, ROWS, QUERIES)
        (whole, end), ends = key_ranges(bounds, KEYS), bounds[1]
        bounds = load_bounds(mask, sizes, items, item + tl.num_programs(0), ROWS)
        queries = [load_head(q, batch, row + n, head, query) for n in range(ROWS)]
        sums = [_no_sums(each, log2_sum_ptr is not None) for each in queries]
        for is_masked in tl.static_range(2):
            first, last = (whole, end) if is_masked else (0, whole)
            for key in tl.range(first, last, KEYS, num_stages=TILING.stages):
                sums = _quick_step(
                    queries, sums, k, v, bias, mask, sizes, (batch, row, head, query),
                    key, scale * LOG2_E, is_masked, TILING.ahead,
                )  # fmt: skip

        totals = [_divisor(each) for each in sums]
        for n in tl.static_range(ROWS):
            at = (batch, row + n, head, query)
            store_head(out, *at, _weighted_mean(sums[n], totals[n]))
            if log2_sum_ptr is not None:
                log2_sum = libdevice.fast_log2f(tl.sum(sums[n].exact, axis=1))
                store_statistic(log2_sum_ptr, sizes, *at, log2_sum)
        _store_flags(flags_ptr, item, sums, totals, ends)


@tegula.jit
def _attend_carefully(
    q, k, v, out, bias, mask, statistics, sizes, at, whole, end, scale,
    PRECISION: tl.constexpr,
):  # fmt: skip
    batch, row, head, query = at
    QUERIES: tl.constexpr = q.block_shape[3]
    KEYS: tl.constexpr = k.block_shape[3]
    queries = as_operand(load_head(q, batch, row, head, query), q.dtype, PRECISION)
    top, shift = tl.full([QUERIES], -_INFINITY, tl.float32), tl.zeros([QUERIES], tl.float32)
    IS_RECORDED: tl.constexpr = statistics.log2_sum is not None or statistics.log_sum is not None
    sums = _no_sums(queries, IS_RECORDED)
    for is_masked in tl.static_range(2):
        for key in range(whole if is_masked else 0, end if is_masked else whole, KEYS):
            keys = as_operand(load_head(k, batch, row, head, key), q.dtype, PRECISION)
            values = as_operand(load_head(v, batch, row, head, key), q.dtype, PRECISION)
            offsets = load_bias(bias, sizes, batch, head, query, key).to(tl.float32) * LOG2_E
            logits = tl.fma(tl.dot(queries, keys.T, input_precision=PRECISION), scale, offsets)
            if is_masked:
                kept = load_kept(mask, sizes, batch, row, key, KEYS)
                logits = tl.where(kept[None, :], logits, -_INFINITY)
                values = tl.where(kept[:, None], values, 0)
            top = tl.maximum(top, tl.max(logits, axis=1))
            new_shift = tl.where(top == -_INFINITY, 0.0, top)
            if q.dtype == tl.bfloat16:
                new_shift = tl.where(tl.abs(top) <= _SAFE_LOGIT, 0.0, new_shift)
            # The shift falls only when the first kept key comes, and there is nothing to scale.
            decay, shift = tl.exp2(tl.minimum(shift - new_shift, 0.0))[:, None], new_shift
            sums = _Sums(*[None if each is None else each * decay for each in sums])
            sums = _accumulate(sums, tl.exp2(logits - shift[:, None]), values, PRECISION)
    store_head(out, *at, _weighted_mean(sums, _divisor(sums)))
    if IS_RECORDED:
        total = tl.sum(sums.exact, axis=1)
        log2_sum = tl.log2(total) + shift
        store_statistic(statistics.log_sum, sizes, *at, log2_sum * (1 / LOG2_E))
        if statistics.factor is not None:
            factor = tl.where(is_huge(shift), 1.0 / total, 1.0)
            store_statistic(statistics.factor, sizes, *at, factor)
            log2_sum = tl.where(is_huge(shift), shift, log2_sum)
        store_statistic(statistics.log2_sum, sizes, *at, log2_sum)
        store_statistic(statistics.maximum, sizes, *at, top * (1 / LOG2_E))


@tegula.jit
def _average(v, out, statistics, sizes, batch, row, head):
    """A row that keeps no key weighs all alike. Values that are not finite count as zeros."""
    QUERIES: tl.constexpr = out.block_shape[3]
    total = tl.zeros(v.block_shape[3:], tl.float32)
    for key in range(0, sizes.keys, total.shape[0]):
        values = load_head(v, batch, row, head, key).to(tl.float32)
        total += tl.where(tl.abs(values) < _INFINITY, values, 0.0) / sizes.keys
    mean = tl.sum(total, axis=0)[None, :].broadcast_to(QUERIES, total.shape[1])
    log2_sum = tl.log2(tl.full([QUERIES], sizes.keys, tl.float32))
    masked = tl.full([QUERIES], _MASKED_LOGIT, tl.float32)
    for query in tl.range(0, sizes.queries, QUERIES, independent=True):
        at = (batch, row, head, query)
        store_head(out, *at, mean)
        store_statistic(statistics.log2_sum, sizes, *at, log2_sum)
        store_statistic(statistics.log_sum, sizes, *at, masked)
        store_statistic(statistics.maximum, sizes, *at, masked)


@tegula.jit
def _find_task(task, flags_ptr, mask, sizes, items, ROWS: tl.constexpr):
    """A task is one row of an item. Returns its place, its row's bounds, and if there is work."""
    item = tl.minimum(task // ROWS, items.total - 1)
    batch, row, head, query = locate_item(item, items, ROWS, _CAREFUL_QUERIES)
    row += task % ROWS
    bounds = mask.bounds + 2 * line_of(sizes, batch, row)
    whole, end = tl.load(bounds), tl.load(bounds + 1)
    is_flagged = flags_ptr is None or tl.load(flags_ptr + item) != 0
    exists = (task < items.total * ROWS) & (row < sizes.rows) & (query < sizes.queries)
    return (batch, row, head, query), whole, end, exists & tl.where(end > 0, is_flagged, query == 0)


@tegula.jit(do_not_specialize=["strides", "sizes", "items"])
def careful_kernel(
    ptrs, strides, bias_ptr, pitch, mask, statistics, flags_ptr, sizes, items, scale,
    D: tl.constexpr, PRECISION: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """Without flags it takes all tiles. With them, no program may have more than `_SCANNED`."""
    q = heads_descriptor(ptrs[0], strides[0], sizes, sizes.queries, _CAREFUL_QUERIES, D)
    k = heads_descriptor(ptrs[1], strides[1], sizes, sizes.keys, KEYS, D)
    v = heads_descriptor(ptrs[2], strides[2], sizes, sizes.keys, KEYS, D)
    out = heads_descriptor(ptrs[3], strides[3], sizes, sizes.queries, _CAREFUL_QUERIES, D)
    bias = bias_descriptor(bias_ptr, pitch, sizes, _CAREFUL_QUERIES, KEYS)
    first, last = tl.program_id(0), items.total * ROWS - 1
    if flags_ptr is not None:
        ours = first + tl.arange(0, _SCANNED) * tl.num_programs(0)
        has_work = _find_task(ours, flags_ptr, mask, sizes, items, ROWS)[3]
        first, last = tl.min(tl.where(has_work, ours, last)), tl.max(tl.where(has_work, ours, -1))

    for task in tl.range(first, last + 1, tl.num_programs(0), independent=True):
        at, whole, end, has_work = _find_task(task, flags_ptr, mask, sizes, items, ROWS)
        if has_work and end > 0:
            _attend_carefully(
                q, k, v, out, bias, mask, statistics, sizes, at, whole & -KEYS, end,
                scale * LOG2_E, PRECISION,
            )  # fmt: skip
        elif has_work:
            _average(v, out, statistics, sizes, *at[:3])


def count_flags(sizes: Sizes) -> int:
    """An upper bound on the words of flags."""
    return sizes.batch * sizes.rows * sizes.heads * (sizes.queries // _CAREFUL_QUERIES + 4)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor,
    mask: Mask,
    scale: float,
    precision: str,
    out: Tensor,
    statistics: Statistics,
) -> None:
    """Fills `out` and `statistics`. No size may be zero."""
    sizes, card, d = sizes_of(q, k), card_of(q), q.shape[4]
    ptrs = (q, k, v, out)
    shared: Any = (ptrs, strides_of(*ptrs), bias, bias.shape[3], mask)
    flags, rows, tiles = None, 1, ceil_div(sizes.queries, _CAREFUL_QUERIES)
    programs = items_of(sizes, rows, tiles).total
    if q.dtype == torch.bfloat16 and statistics.maximum is None:
        config = configs.quick(card, d, bias.dtype, statistics.log2_sum is not None)
        tiling = config["TILING"]
        rows, tiles = tiling.parts, ceil_div(sizes.queries, tiling.queries)
        items, words = items_of(sizes, rows, tiles), tiling.queries // _CAREFUL_QUERIES
        flags, tiles = q.new_empty(items.total * words, dtype=torch.int32), tiles * words
        quick_kernel[(min(items.total, tiling.programs * card.multiprocessors),)](
            *shared, statistics.log2_sum, flags, sizes, items, scale, d, **config
        )
        # An odd number spreads the tiles of one place in their heads over all programs.
        fewest = ceil_div(len(flags) * rows, _SCANNED)
        programs = min(programs, max(2 * card.multiprocessors - 1, fewest) | 1)
    careful_kernel[(programs,)](
        *shared, statistics, flags, sizes, items_of(sizes, rows, tiles), scale, d, precision, rows,
        **configs.careful(card, d, q.dtype, bias.dtype),
    )  # fmt: skip
