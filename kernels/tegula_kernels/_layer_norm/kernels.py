"""LayerNorm's kernels and their launches.

A row that fits in a program's registers is read once. A wider one is read first by
`statistics`, and the main kernels then work on blocks of its columns.
"""

import functools

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.checks import all_dense
from .._common.device import card_of, ceil_div
from .._common.norm import affine, center, row_mean, scale_columns
from .._common.sums import sum_rows
from .statistics import load_moments, load_standardized, row_statistics

# The widest rows that stay in registers, and the block of columns for all wider ones.
_FORWARD_WIDTH = 16384
_BACKWARD_WIDTH = 8192
_BLOCK = 4096


@tegula.jit
def _standardize(x, statistics_ptr, row, eps):
    if statistics_ptr is None:
        centered, _, rstd = center(x, eps, True)
        return centered * rstd[:, None], rstd
    else:
        return load_standardized(x, statistics_ptr, row)


@tegula.jit
def _block_columns(WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    if BLOCK < WIDTH:
        columns += tl.program_id(1) * BLOCK
    return columns


@tegula.jit(do_not_specialize=["rows"])
def layer_norm_kernel(
    x_ptr, weight_ptr, bias_ptr, statistics_ptr, out_ptr, rows: tl.int64, eps,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = _block_columns(WIDTH, BLOCK)
    offsets = row[:, None] * WIDTH + columns[None, :]
    inside = (row < rows)[:, None] & (columns < WIDTH)[None, :]
    normal, _ = _standardize(tl.load(x_ptr + offsets, inside), statistics_ptr, row, eps)
    out = affine(normal, weight_ptr, bias_ptr, columns, columns < WIDTH)
    tl.store(out_ptr + offsets, out, inside)


@tegula.jit(do_not_specialize=["rows"])
def layer_norm_backward_kernel(
    x_ptr, d_out_ptr, weight_ptr, statistics_ptr, d_x_ptr, d_weight_ptr, d_bias_ptr,
    rows: tl.int64, eps, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Writes `d_x`, and each program's share of the parameters' gradients as one row."""
    program = tl.program_id(0).to(tl.int64)
    columns = _block_columns(WIDTH, BLOCK)
    weight = scale_columns(
        tl.full([1, BLOCK], 1.0, tl.float32), weight_ptr, columns, columns < WIDTH
    )
    d_weight = tl.zeros([ROWS, BLOCK], tl.float32)
    d_bias = tl.zeros([ROWS, BLOCK], tl.float32)
    STAGES: tl.constexpr = 3 if x_ptr.dtype.element_ty == tl.float32 else 4
    step = tl.num_programs(0) * ROWS
    for first in tl.range(program * ROWS, rows, step, num_stages=STAGES, independent=True):
        row = first + tl.arange(0, ROWS)
        offsets = row[:, None] * WIDTH + columns[None, :]
        inside = (row < rows)[:, None] & (columns < WIDTH)[None, :]
        x = tl.load(x_ptr + offsets, inside, 0.0)
        d_out = tl.load(d_out_ptr + offsets, inside, 0.0).to(tl.float32)
        normal, rstd = _standardize(x, statistics_ptr, row, eps)
        d_weight += d_out * normal
        d_bias += d_out
        d_normal = d_out * weight
        if statistics_ptr is None:
            offset, slope = row_mean(d_normal), row_mean(d_normal * normal)
        else:
            offset, slope = load_moments(statistics_ptr, row, 0)
        d_x = (d_normal - offset[:, None] - normal * slope[:, None]) * rstd[:, None]
        tl.store(d_x_ptr + offsets, d_x, inside)
    if d_weight_ptr is not None:
        tl.store(d_weight_ptr + program * WIDTH + columns, tl.sum(d_weight, 0), columns < WIDTH)
    if d_bias_ptr is not None:
        tl.store(d_bias_ptr + program * WIDTH + columns, tl.sum(d_bias, 0), columns < WIDTH)


@functools.cache
def tiling(width: int, widest: int) -> dict[str, int]:
    """Gives each thread about 16 elements of the tile."""
    block = width if width <= widest else _BLOCK
    padded = tegula.next_power_of_2(block)
    rows = max(1, (2048 if block == padded else 4096) // padded)
    warps = min(max(4, padded // 512), 16)
    return {"WIDTH": width, "ROWS": rows, "BLOCK": block, "num_warps": warps}


def forward(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    width: int,
    eps: float,
    dtype: torch.dtype,
) -> Tensor:
    """Normalises each run of `width` elements of `x`."""
    x, weight, bias = all_dense((x, weight, bias))
    out = torch.empty_like(x, dtype=dtype)
    if x.numel() == 0:
        return out
    rows = x.numel() // width
    config = tiling(width, _FORWARD_WIDTH)
    blocks = ceil_div(width, config["BLOCK"])
    statistics = row_statistics(x, (), eps, config) if blocks > 1 else None
    grid = (ceil_div(rows, config["ROWS"]), blocks)
    layer_norm_kernel[grid](x, weight, bias, statistics, out, rows, eps, **config)
    return out


def backward(
    d_out: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, width: int, eps: float
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Returns the gradients of `x`, `weight` and `bias`."""
    d_out, x, weight, bias = all_dense((d_out, x, weight, bias))
    d_x = torch.empty_like(x)
    if x.numel() == 0:
        d_weight, d_bias = (p if p is None else torch.zeros_like(p) for p in (weight, bias))
        return d_x, d_weight, d_bias
    config = tiling(width, _BACKWARD_WIDTH)
    programs, blocks = backward_grid(x, config)
    statistics = row_statistics(x, ((d_out, weight),), eps, config) if blocks > 1 else None
    shares = [
        p if p is None else x.new_empty((programs, width), dtype=torch.float32)
        for p in (weight, bias)
    ]
    layer_norm_backward_kernel[(programs, blocks)](
        x, d_out, weight, statistics, d_x, *shares, x.numel() // width, eps, **config
    )
    d_weight, d_bias = sum_rows(shares, (weight, bias))
    return d_x, d_weight, d_bias


def backward_grid(x: Tensor, config: dict[str, int]) -> tuple[int, int]:
    """Returns how many persistent programs share the rows, and the number of blocks of columns."""
    width = config["WIDTH"]
    blocks = ceil_div(width, config["BLOCK"])
    # Eight warps on a multiprocessor keep memory busy, if their loads are vectors and run ahead.
    warps = 8 if width % 8 == 0 else 16
    resident = card_of(x).multiprocessors * max(1, warps // config["num_warps"])
    return min(ceil_div(x.numel() // width, config["ROWS"]), max(1, resident // blocks)), blocks
