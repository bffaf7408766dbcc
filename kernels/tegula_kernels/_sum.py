"""Sums in a fixed order, which make gradients repeatable where atomics would not."""

from torch import Tensor

import tegula
import tegula.language as tl

from ._device import ceil_div


@tegula.jit(do_not_specialize=["rows", "width"])
def sum_rows_kernel(x_ptr, out_ptr, rows, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    blocks = tl.cdiv(width, COLUMNS)
    matrix = (tl.program_id(0) // blocks).to(tl.int64)
    columns = tl.program_id(0) % blocks * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first in range(0, rows, ROWS):
        row = first + tl.arange(0, ROWS)[:, None]
        inside = (row < rows) & (columns < width)[None, :]
        total += tl.load(x_ptr + (matrix * rows + row) * width + columns[None, :], inside, 0.0)
    tl.store(out_ptr + matrix * width + columns, tl.sum(total, axis=0), columns < width)


def sum_rows(x: Tensor, like: Tensor) -> Tensor:
    """Sums `x`, [..., rows, width], over its rows, into a tensor of `like`'s shape and dtype."""
    out = like.new_empty(like.shape)
    rows, width = x.shape[-2:]
    grid = (out.numel() // width * ceil_div(width, 32),)
    sum_rows_kernel[grid](x, out, rows, width, ROWS=128, COLUMNS=32, num_warps=8)
    return out
