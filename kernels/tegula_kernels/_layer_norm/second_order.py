"""The kernels of LayerNorm's forward-mode and second derivatives.

For a row x, let n = (x - mean) * rstd and y = n * weight + bias. The derivative of n along v is

    J(v)    = rstd * P(v),     P(v) = v - mean(v) - n * mean(v * n)

and that of J(u) along v is

    H(u, v) = -rstd**2 * (P(u) * mean(v * n) + P(v) * mean(u * n) + n * mean(u * P(v)))

A name that begins with `t_` is a tangent: the direction in which its argument moves.
"""

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.checks import all_dense
from .._common.device import ceil_div
from .._common.norm import affine, scale_columns
from .._common.sums import sum_rows
from .kernels import backward_grid, tiling
from .statistics import (
    load_direction,
    load_mixed_moment,
    load_moments,
    load_standardized,
    locate_block,
    row_statistics,
)

_WIDEST = 4096


@tegula.jit
def _project(v, normal, statistics_ptr, row, DIRECTION: tl.constexpr):
    offset, slope = load_moments(statistics_ptr, row, DIRECTION)
    return v - offset[:, None] - normal * slope[:, None]


@tegula.jit(do_not_specialize=["rows"])
def tangent_kernel(
    x_ptr, weight_ptr, t_x_ptr, t_weight_ptr, t_bias_ptr, statistics_ptr, out_ptr, rows: tl.int64,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    offsets, inside, columns = locate_block(row, rows, tl.program_id(1) * BLOCK, WIDTH, BLOCK)
    normal, rstd = load_standardized(tl.load(x_ptr + offsets, inside), statistics_ptr, row)
    t_x = tl.load(t_x_ptr + offsets, inside).to(tl.float32)
    t_normal = _project(t_x, normal, statistics_ptr, row, 0) * rstd[:, None]
    out = affine(t_normal, weight_ptr, t_bias_ptr, columns, columns < WIDTH)
    if t_weight_ptr is not None:
        out += scale_columns(normal, t_weight_ptr, columns, columns < WIDTH)
    tl.store(out_ptr + offsets, out, inside)


@tegula.jit(do_not_specialize=["rows"])
def curvature_kernel(
    x_ptr, d_out_ptr, directions, statistics_ptr, d_x_ptr, d_weight_ptr, rows: tl.int64,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """The directions are u = d_out * weight, v = t_x and, with a weight, d_out * t_weight."""
    program = tl.program_id(0).to(tl.int64)
    first_column = tl.program_id(1) * BLOCK
    d_weight = tl.zeros([ROWS, BLOCK], tl.float32)
    for first in tl.range(program * ROWS, rows, tl.num_programs(0) * ROWS, independent=True):
        row = first + tl.arange(0, ROWS)
        offsets, inside, columns = locate_block(row, rows, first_column, WIDTH, BLOCK)
        normal, rstd = load_standardized(tl.load(x_ptr + offsets, inside, 0), statistics_ptr, row)
        projected = [
            _project(
                load_direction(v, offsets, inside, columns, WIDTH), normal, statistics_ptr, row, n
            )
            for n, v in enumerate(directions)
        ]
        u_mean, u_slope = load_moments(statistics_ptr, row, 0)
        v_mean, v_slope = load_moments(statistics_ptr, row, 1)
        mixed = load_mixed_moment(statistics_ptr, row) - u_mean * v_mean - u_slope * v_slope
        bend = projected[0] * v_slope[:, None] + projected[1] * u_slope[:, None]
        d_x = (bend + normal * mixed[:, None]) * -rstd[:, None]
        if d_weight_ptr is not None:
            d_x += projected[2]
            d_weight += tl.load(d_out_ptr + offsets, inside, 0) * projected[1] * rstd[:, None]
        tl.store(d_x_ptr + offsets, d_x * rstd[:, None], inside)
    if d_weight_ptr is not None:
        columns = first_column + tl.arange(0, BLOCK)
        tl.store(d_weight_ptr + program * WIDTH + columns, tl.sum(d_weight, 0), columns < WIDTH)


def tangent(
    x: Tensor,
    weight: Tensor | None,
    t_x: Tensor,
    t_weight: Tensor | None,
    t_bias: Tensor | None,
    width: int,
    eps: float,
    dtype: torch.dtype,
) -> Tensor:
    """Returns the tangent of y: J(t_x) * weight + n * t_weight + t_bias."""
    x, weight, t_x, t_weight, t_bias = all_dense((x, weight, t_x, t_weight, t_bias))
    out = torch.empty_like(x, dtype=dtype)
    if x.numel() == 0:
        return out
    rows, config = x.numel() // width, tiling(width, _WIDEST)
    statistics = row_statistics(x, ((t_x, None),), eps, config)
    grid = (ceil_div(rows, config["ROWS"]), ceil_div(width, config["BLOCK"]))
    tangent_kernel[grid](x, weight, t_x, t_weight, t_bias, statistics, out, rows, **config)
    return out


def curvature(
    d_out: Tensor,
    x: Tensor,
    weight: Tensor | None,
    t_x: Tensor,
    t_weight: Tensor | None,
    width: int,
    eps: float,
) -> tuple[Tensor, Tensor | None]:
    """Returns the Hessian of sum(d_out * y), in `x` and `weight`, times their tangents.

    That is H(d_out * weight, t_x) + J(d_out * t_weight), and the column sums of d_out * J(t_x).
    """
    d_out, x, weight, t_x, t_weight = all_dense((d_out, x, weight, t_x, t_weight))
    d_x = torch.empty_like(x)
    if x.numel() == 0:
        return d_x, None if weight is None else torch.zeros_like(weight)
    config = tiling(width, _WIDEST)
    grid = backward_grid(x, config)
    directions = ((d_out, weight), (t_x, None), (d_out, t_weight))[: 2 if weight is None else 3]
    statistics = row_statistics(x, directions, eps, config)
    shares = None if weight is None else x.new_empty((grid[0], width), dtype=torch.float32)
    rows = x.numel() // width
    curvature_kernel[grid](x, d_out, directions, statistics, d_x, shares, rows, **config)
    return d_x, sum_rows([shares], [weight])[0]
