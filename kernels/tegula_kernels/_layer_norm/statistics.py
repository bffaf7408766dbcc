"""A pass over whole rows, for kernels that then work on blocks of their columns.

Let n be a standardised row. Its record holds its mean and inverse deviation, then the *moments*
mean(v) and mean(v * n) of up to three *directions* v, then mean(u * v) of the first two. A
direction is a tensor shaped like the input, and a weight that multiplies its columns, or None.
"""

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import ceil_div
from .._common.norm import scale_columns

_RECORD = 9


@tegula.jit
def load_standardized(x, statistics_ptr, row):
    """Returns a block of the standardised rows, and their inverse deviations."""
    record = statistics_ptr + _RECORD * row
    mean, rstd = tl.load(record), tl.load(record + 1)
    return (x.to(tl.float32) - mean[:, None]) * rstd[:, None], rstd


@tegula.jit
def load_moments(statistics_ptr, row, DIRECTION: tl.constexpr):
    moments = statistics_ptr + _RECORD * row + 2 + 2 * DIRECTION
    return tl.load(moments), tl.load(moments + 1)


@tegula.jit
def load_mixed_moment(statistics_ptr, row):
    return tl.load(statistics_ptr + _RECORD * row + 8)


@tegula.jit
def load_direction(direction, offsets, inside, columns, WIDTH: tl.constexpr):
    values = tl.load(direction[0] + offsets, inside).to(tl.float32)
    return tl.where(inside, scale_columns(values, direction[1], columns, columns < WIDTH), 0.0)


@tegula.jit
def locate_block(row, rows, first, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Returns the offsets of a block of columns, which of them exist, and the columns."""
    columns = first + tl.arange(0, BLOCK)
    inside = (row < rows)[:, None] & (columns < WIDTH)[None, :]
    return row[:, None] * WIDTH + columns[None, :], inside, columns


@tegula.jit
def _mean_about(center, x_ptr, row, rows, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Returns the means, summed as distances from `center`."""
    total = tl.zeros([row.shape[0], BLOCK], tl.float32)
    for first in range(0, WIDTH, BLOCK):
        offsets, inside, _ = locate_block(row, rows, first, WIDTH, BLOCK)
        distance = tl.load(x_ptr + offsets, inside).to(tl.float32) - center[:, None]
        total += tl.where(inside, distance, 0.0) * (1.0 / WIDTH)
    return center + tl.sum(total, axis=1)


@tegula.jit(do_not_specialize=["rows"])
def row_statistics_kernel(
    x_ptr, directions, statistics_ptr, rows: tl.int64, eps,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    # The second pass removes the rounding of the first, so a constant row gives exact zeros.
    mean = _mean_about(tl.zeros([ROWS], tl.float32), x_ptr, row, rows, WIDTH, BLOCK)
    mean = _mean_about(mean, x_ptr, row, rows, WIDTH, BLOCK)

    squares = mixed = tl.zeros([ROWS, BLOCK], tl.float32)
    sums = products = [squares for _ in directions]
    for first in range(0, WIDTH, BLOCK):
        offsets, inside, columns = locate_block(row, rows, first, WIDTH, BLOCK)
        centered = tl.where(inside, tl.load(x_ptr + offsets, inside) - mean[:, None], 0.0)
        squares += centered * centered
        values = [load_direction(each, offsets, inside, columns, WIDTH) for each in directions]
        sums = [total + v for total, v in zip(sums, values, strict=True)]
        products = [total + v * centered for total, v in zip(products, values, strict=True)]
        if len(directions) > 1:
            mixed += values[0] * values[1]

    record = statistics_ptr + _RECORD * row
    rstd = tl.rsqrt(tl.sum(squares, axis=1) / WIDTH + eps)
    tl.store(record, mean)
    tl.store(record + 1, rstd)
    for n in tl.static_range(len(directions)):
        tl.store(record + 2 + 2 * n, tl.sum(sums[n], axis=1) / WIDTH)
        tl.store(record + 3 + 2 * n, tl.sum(products[n], axis=1) * rstd / WIDTH)
    if len(directions) > 1:
        tl.store(record + 8, tl.sum(mixed, axis=1) / WIDTH)


def row_statistics(
    x: Tensor,
    directions: tuple[tuple[Tensor, Tensor | None], ...],
    eps: float,
    config: dict[str, int],
) -> Tensor:
    """Returns the records. They fill whole tiles of rows, so that reading them needs no mask."""
    rows = x.numel() // config["WIDTH"]
    tiles = ceil_div(rows, config["ROWS"])
    statistics = x.new_empty((tiles * config["ROWS"], _RECORD), dtype=torch.float32)
    row_statistics_kernel[(tiles,)](x, directions, statistics, rows, eps, **config)
    return statistics
