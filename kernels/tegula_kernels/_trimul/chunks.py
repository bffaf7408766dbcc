"""Inference within a memory budget.

Batch elements go one at a time, and the hidden channels in groups, so that only the product is
whole. If that is still too much, the product too is made and emitted in bands of rows. Each group
of each band takes another pass over the input, which a banded update therefore cannot overwrite.
"""

import bisect
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._common.checks import all_dense, check_out, dense, is_dense
from .._common.device import ceil_div
from .._common.linear import Linear
from .._common.replay import Replayed
from .._common.tiles import new_planes, pitch_of
from .contract import contract, multiply
from .emit import emit
from .folding import can_fold, folded_bytes, new_rstd
from .inference import passing_product
from .operands import TENSOR_NAMES, Plan, Tensors, drop_mask_axes, rows_of_drop_mask, unpack
from .project import project
from .scaling import with_scale

# Groups of channels, and bands of rows, come in these multiples, which keep their slices aligned.
_CHANNELS = 8
_ROWS = 16


class _Chunk(NamedTuple):
    batch: int
    rows: int
    channels: int


def update_into(tensors: Tensors, plan: Plan, out: Tensor, workspace_bytes: int | None) -> None:
    """Writes the update to `out`, holding at most `workspace_bytes` of other memory meanwhile."""
    if out.numel() == 0:
        return
    check_out(out, TENSOR_NAMES, tensors)
    in_place = is_dense(tensors[0]) and tensors[0].data_ptr() == out.data_ptr()
    _replayed([*tensors, out], plan, in_place, workspace_bytes)
    torch.autograd.graph.increment_version(out)


def _update_in_chunks(
    tensors: list[Any], plan: Plan, in_place: bool, workspace_bytes: int | None
) -> tuple[()]:
    *tensors, out = tensors
    chunk = _choose(tensors, plan, in_place, workspace_bytes)
    tensors = all_dense(tensors)
    pair, mask, drop_mask, residual, *parameters = tensors
    plan = plan._replace(numerics=with_scale(plan.numerics, unpack(tensors, plan)[-1], pair))
    batch = len(pair)
    out = out.view(pair.shape)
    if workspace_bytes is None:
        *_, residual, weights = unpack(tensors, plan)
        rstd = new_rstd(tensors, plan)
        product = passing_product(pair, mask, weights, plan.numerics, plan.outgoing, rstd)
        emit(pair, product, weights, drop_mask, residual, plan.numerics, out, rstd)
        return ()
    if chunk.batch == batch:
        _update_in_bands(tensors, plan, chunk, out)
        return ()
    mask = None if mask is None else mask.view(pair.shape[:3])
    drop_mask = None if drop_mask is None else drop_mask_axes(drop_mask, pair)
    for index in range(batch):
        at = slice(index, index + 1)
        batched = (pair, mask, drop_mask, residual)
        element = (*(None if t is None else t[at] for t in batched), *parameters)
        _update_in_bands(element, plan, chunk, out[at])
    return ()


_replayed = Replayed(_update_in_chunks)


def _allocated(*sizes: int) -> int:
    """PyTorch's CUDA allocator hands out multiples of 512 bytes."""
    return sum(ceil_div(size, 512) * 512 for size in sizes)


def _peak_bytes(tensors: Tensors, plan: Plan, chunk: _Chunk) -> int:
    """The most that `update_into` holds at one time. It mirrors `_product`."""
    pair, mask, _, _, weights = unpack(tensors, plan)
    _, length, _, c = pair.shape
    h = weights.value_out.weight.shape[1]
    itemsize = plan.numerics.dtype.itemsize
    row = chunk.batch * pitch_of(length) * itemsize
    sizes = [t.nbytes for t in tensors if t is not None and not is_dense(t)]
    sizes.append(h * chunk.rows * row)
    if plan.numerics.dtype == torch.float16:
        sizes.append(4)  # The scale.
    if is_folded := can_fold(tensors, plan):
        sizes.append(4 * chunk.batch * length * pitch_of(length))  # The inverse deviations.
    # Beside these come the operands of the product, and later those of the last stage.
    last = _allocated(*sizes, *folded_bytes(c) * is_folded)
    if chunk.rows == length:
        sizes.append(2 * chunk.channels * length * row)
        if chunk.channels < h:
            inputs = (*weights.value_in, *weights.gate_in)
            sizes += [t.nbytes // h * chunk.channels for t in inputs if t is not None]
    else:
        sizes += [chunk.channels * length * row, chunk.channels * chunk.rows * row]
        if not plan.outgoing:
            sizes.append(chunk.rows * length * c * pair.itemsize)
            sizes.append(0 if mask is None else chunk.rows * length * mask.itemsize)
    return max(_allocated(*sizes), last)


def _choose(tensors: Tensors, plan: Plan, in_place: bool, budget: int | None) -> _Chunk:
    """Returns the chunk that fits the budget with the fewest passes over the input."""
    pair, *_, weights = unpack(tensors, plan)
    batch, length, h = len(pair), pair.shape[1], weights.value_out.weight.shape[1]
    whole = _Chunk(batch, length, h)
    if budget is None or _peak_bytes(tensors, plan, whole) <= budget:
        return whole

    def peak(rows: int, channels: int) -> int:
        return _peak_bytes(tensors, plan, _Chunk(1, rows, channels))

    groups = range(_CHANNELS, h + 1, _CHANNELS)
    bands = range(_ROWS, 0 if in_place else length, _ROWS)
    choices = [_Chunk(1, length, group) for group in groups if peak(length, group) <= budget]
    if not choices:
        for group in groups:
            count = bisect.bisect(bands, budget, key=lambda rows: peak(rows, group))
            choices += [_Chunk(1, bands[count - 1], group)] if count else []
    if not choices:
        least = min(peak(rows, group) for rows in (length, *bands[:1]) for group in (_CHANNELS, h))
        raise ValueError(f"workspace_bytes must be at least {least} for this call, but is {budget}")
    return min(choices, key=lambda each: ceil_div(length, each.rows) * ceil_div(h, each.channels))


def _update_in_bands(tensors: Tensors, plan: Plan, chunk: _Chunk, out: Tensor) -> None:
    pair, _, drop_mask, residual, weights = unpack(tensors, plan)
    rstd = new_rstd(tensors, plan)
    for first in range(0, pair.shape[1], chunk.rows):
        rows = slice(first, first + chunk.rows)
        band = pair[:, rows]
        addend = band if residual is pair else None if residual is None else residual[:, rows]
        product = _product(tensors, plan, rows, chunk.channels, rstd)
        drop = rows_of_drop_mask(drop_mask, pair, rows)
        of_band = None if rstd is None else rstd[:, :, rows]
        emit(band, product, weights, drop, addend, plan.numerics, out[:, rows], of_band)
        del product


def _product(
    tensors: Tensors, plan: Plan, rows: slice, channels: int, rstd: Tensor | None
) -> Tensor:
    """Returns a band of the product, for which it projects `channels` hidden channels at a time."""
    pair, mask, _, _, weights = unpack(tensors, plan)
    outgoing, precision = plan.outgoing, plan.numerics.precision
    h = weights.value_out.weight.shape[1]
    mask = None if mask is None else mask.view(pair.shape[:3])
    product = new_planes(pair[:, rows], h, plan.numerics.dtype)
    is_whole = product.shape[2] == pair.shape[1]

    def planes(source: Tensor, mask: Tensor | None, halves: slice, group: slice) -> Tensor:
        """Projects a group of channels of a (half 0), of b (half 1), or of both."""

        def part(t: Tensor) -> Tensor:
            return t.view(2, h, *t.shape[1:])[halves, group].contiguous().flatten(0, 1)

        value, gate = (
            Linear(part(layer.weight), None if layer.bias is None else part(layer.bias))
            for layer in (weights.value_in, weights.gate_in)
        )
        filled = rstd if source is pair else None
        return project(source, mask, weights.norm_in, value, gate, plan.numerics, rstd=filled)

    # These rows of the product come from the same rows of a, or from those columns.
    at = (slice(None), rows) if outgoing else (slice(None), slice(None), rows)
    strip = dense(pair[at]), None if mask is None else mask[at].contiguous()
    for first in range(0, h, channels):
        group = slice(first, first + channels)
        if is_whole:
            contract(planes(pair, mask, slice(0, 2), group), outgoing, precision, product[group])
        else:
            a, b = planes(*strip, slice(0, 1), group), planes(pair, mask, slice(1, 2), group)
            multiply(a, not outgoing, b, outgoing, product[group], precision)
            del a, b
    return product
