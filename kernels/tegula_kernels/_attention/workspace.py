"""The update within a memory budget, for inference.

Once the bias is known, no row needs another. So a first pass computes the bias, and the three
stages then run on one band of rows at a time, which may overwrite its own input.
"""

import bisect
from typing import Any

import torch
from torch import Tensor

from .._common.checks import all_dense, check_out, dense, is_dense
from .._common.derivatives import Tensors
from .._common.device import ceil_div
from .._common.library import define
from .._common.replay import Replayed
from .attend import count_flags
from .heads import Sizes, padded, words_of
from .prepare import new_bias
from .update import TENSOR_NAMES, Call, Plan, by_position, in_frame, open_call, operation
from .weights import needs_rounding


def _is_copied(name: str, tensor: Tensor | None, out: Tensor) -> bool:
    """A mask may have any strides, so it needs a copy only if `out` might overwrite it."""
    if tensor is None or is_dense(tensor):
        return False
    is_shared = tensor.untyped_storage().data_ptr() == out.untyped_storage().data_ptr()
    return name != "mask" or tensor.is_neg() or is_shared


def _peak_bytes(tensors: Tensors, plan: Plan, out: Tensor, batch: int, rows: int) -> int:
    z, *_, bias_weight, out_weight = tensors
    length, heads, size = z.shape[1], len(bias_weight), plan.dtype.itemsize
    named = zip(TENSOR_NAMES, tensors, strict=True)
    sizes = [tensor.nbytes for name, tensor in named if _is_copied(name, tensor, out)]
    if needs_rounding(out_weight, plan.dtype, plan.precision):
        sizes += [weight.numel() * size for weight in tensors[6:]]
    sizes += [batch * heads * length * padded.fn(length) * size]
    sizes += [batch * rows * length * out_weight.shape[1] * size] * 4
    sizes += [4 * batch * rows * words_of.fn(length), 8 * batch * rows]
    sizes += [4 * count_flags(Sizes(batch, rows, heads, length, length))]
    # PyTorch's CUDA allocator hands out multiples of 512 bytes.
    return sum(ceil_div(each, 512) * 512 for each in sizes)


def _choose(tensors: Tensors, plan: Plan, out: Tensor, budget: int | None) -> tuple[int, int]:
    """Returns how many batch elements, and how many of their rows, go at a time."""
    batch, length = tensors[0].shape[:2]
    if budget is None or _peak_bytes(tensors, plan, out, batch, length) <= budget:
        return batch, length
    heights = range(1, length + 1)
    rows = bisect.bisect(heights, budget, key=lambda n: _peak_bytes(tensors, plan, out, 1, n))
    if rows == 0:
        least = _peak_bytes(tensors, plan, out, 1, 1)
        raise ValueError(f"workspace_bytes must be at least {least}, but is {budget}")
    return 1, ceil_div(length, ceil_div(length, rows))


def _part(call: Call, axis: int, first: int, count: int) -> Call:
    def cut(tensor: Any) -> Any:
        is_whole = tensor is None or tensor.shape[axis] == 1
        return tensor if is_whole else tensor[(*[slice(None)] * axis, slice(first, first + count))]

    z = cut(call.z)
    residual = z if call.residual is call.z else cut(call.residual)
    return call._replace(z=z, mask=cut(call.mask), residual=residual, drop_mask=cut(call.drop_mask))


def _update_in_bands(call: Call, rows: int, out: Tensor) -> None:
    bias, length = new_bias(out, call.sizes, call.plan.dtype), out.shape[1]
    unfilled: Tensor | None = by_position(bias, call.plan)
    if rows < length:
        call.project(unfilled, only_bias=True)
        unfilled = None
    for first in range(0, length, rows):
        band = _part(call, 1, first, rows)
        band.emit(band.attend(band.project(unfilled), bias, False)[0], out[:, first : first + rows])


@Replayed
def _fill(given: Tensors, plan: Plan, batch: int, rows: int) -> Tensors:
    out, z, mask, *rest = given
    z, *rest = all_dense([z, *rest])
    tensors = (z, mask, *rest)
    whole, call = out.view(z.shape), open_call(tensors, plan)
    for first in range(0, len(whole), batch):
        part = in_frame(whole[first : first + batch], plan)
        _update_in_bands(_part(call, 0, first, batch), rows, part)
    return []


def update_into(out: Tensor, budget: int | None, *arguments: Any) -> None:
    tensors, plan = operation.split(arguments)
    if out.numel() == 0:
        return
    check_out(out, TENSOR_NAMES, tensors)
    batch, rows = _choose(tensors, plan, out, budget)
    z, mask, *rest = tensors
    _fill(
        [out, z, dense(mask) if _is_copied("mask", mask, out) else mask, *rest], plan, batch, rows
    )
    torch.autograd.graph.increment_version(out)


update_into_operator = define(
    f"_{operation.name}_into(Tensor(a!) result, SymInt? workspace_bytes, {operation.schema}) -> ()",
    update_into,
    fake=lambda *arguments: None,
)
