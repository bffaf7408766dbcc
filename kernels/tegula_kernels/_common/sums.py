"""Sums in a fixed order, which make gradients repeatable where atomics would not."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .device import ceil_div


@tegula.jit
def _sum_block(x_ptr, out_ptr, rows, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    blocks = tl.cdiv(width, COLUMNS)
    matrix = (tl.program_id(0) // blocks).to(tl.int64)
    columns = tl.program_id(0) % blocks * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first in range(0, rows, ROWS):
        row = first + tl.arange(0, ROWS)[:, None]
        inside = (row < rows) & (columns < width)[None, :]
        total += tl.load(x_ptr + (matrix * rows + row) * width + columns[None, :], inside, 0.0)
    tl.store(out_ptr + matrix * width + columns, tl.sum(total, axis=0), columns < width)


@tegula.jit(do_not_specialize=["rows", "width"])
def sum_rows_kernel(x_ptrs, out_ptrs, rows, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    for n in tl.static_range(len(out_ptrs)):
        if out_ptrs[n] is not None and tl.program_id(1) == n:
            _sum_block(x_ptrs[n], out_ptrs[n], rows, width, ROWS, COLUMNS)


def sum_rows(xs: Sequence[Tensor | None], likes: Sequence[Tensor | None]) -> tuple[Any, ...]:
    """Sums each `x` over its rows, into a tensor of its `like`'s shape and dtype, or skips it.

    They share one shape, [..., rows, width], and one launch.
    """
    outs = tuple(None if like is None else like.new_empty(like.shape) for like in likes)
    for x, out in zip(xs, outs, strict=True):
        if x is not None and out is not None:
            rows, width = x.shape[-2:]
            grid = (out.numel() // width * ceil_div(width, 32), len(outs))
            sum_rows_kernel[grid](tuple(xs), outs, rows, width, ROWS=128, COLUMNS=32, num_warps=8)
            break
    return outs


def sum_to_shape(x: Tensor, like: Tensor) -> Tensor:
    """Sums `x` over each axis on which `like` has size 1, into a tensor of `like`'s dtype."""
    axes = [axis for axis in range(x.ndim) if x.shape[axis] != like.shape[axis]]
    for axis in axes:
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        dtype = like.dtype if axis == axes[-1] else torch.float32
        total = x.new_empty((), dtype=dtype).expand(*before, 1, *after)
        (x,) = sum_rows([x.view(-1, x.shape[axis], math.prod(after))], [total])
    return x.to(like.dtype)
