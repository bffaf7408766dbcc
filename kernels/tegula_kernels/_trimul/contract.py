"""The second stage: a matrix product in every plane. It also computes its own gradients."""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of, ceil_div
from . import configs


@tegula.jit
def _matrices(
    ptr, planes, rows, pitch, ROWS: tl.constexpr, COLUMNS: tl.constexpr, TRANSPOSED: tl.constexpr
):
    strides = [rows.to(tl.int64) * pitch.to(tl.int64), pitch.to(tl.int64), 1]
    if TRANSPOSED:
        return tl.make_tensor_descriptor(ptr, [planes, rows, pitch], strides, [1, COLUMNS, ROWS])
    else:
        return tl.make_tensor_descriptor(ptr, [planes, rows, pitch], strides, [1, ROWS, COLUMNS])


@tegula.jit
def _load(matrices, plane, row, column, TRANSPOSED: tl.constexpr):
    if TRANSPOSED:
        block = matrices.load([plane, column, row])
        return block.reshape(block.shape[1], block.shape[2]).T
    else:
        block = matrices.load([plane, row, column])
        return block.reshape(block.shape[1], block.shape[2])


class _Counts(NamedTuple):
    planes: int
    b_first: int
    """The plane at which `b` begins."""
    a_rows: int
    b_rows: int
    out_rows: int


@tegula.jit(do_not_specialize=["counts"])
def contract_kernel(
    a_ptr, b_ptr, out_ptr, counts, pitches, TRANSPOSED: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    planes, b_first, a_rows, b_rows, out_rows = counts
    a_pitch, b_pitch, out_pitch = pitches
    TRANSPOSE_A, TRANSPOSE_B = TRANSPOSED
    a = _matrices(a_ptr, planes, a_rows, a_pitch, M, K, TRANSPOSE_A)
    b = _matrices(b_ptr, b_first + planes, b_rows, b_pitch, K, N, TRANSPOSE_B)
    out = _matrices(out_ptr, planes, out_rows, out_pitch, M, N, False)
    depth = a_rows if TRANSPOSE_A else a_pitch
    down, across = tl.cdiv(out_rows, M), tl.cdiv(out_pitch, N)

    for tile in tl.range(
        tl.program_id(0), planes * down * across, tl.num_programs(0),
        warp_specialize=SPECIALIZE, independent=True,
    ):  # fmt: skip
        # Tiles that run at the same time are neighbours in a plane, and share operands in L2.
        plane, index = tile // (down * across), tile % (down * across)
        m, n = tl.swizzle2d(index // across, index % across, down, across, 16)
        total = tl.zeros([M, N], tl.float32)
        for k in tl.range(0, depth, K, num_stages=STAGES):
            left = _load(a, plane, m * M, k, TRANSPOSE_A)
            right = _load(b, b_first + plane, k, n * N, TRANSPOSE_B)
            total = tl.dot(
                left.to(out.dtype), right.to(out.dtype), total, input_precision=PRECISION
            )
        out.store([plane, m * M, n * N], total.to(out.dtype).reshape(1, M, N))


def multiply(
    a: Tensor, transpose_a: bool, b: Tensor, transpose_b: bool, out: Tensor, precision: str
) -> None:
    """Fills each plane of `out` with a product, from the first planes of `a` and the last of `b`.

    The dots are in `out`'s dtype. For tf32, the operands were rounded when they were stored.
    """
    channels, batch, rows, pitch = out.shape
    (_, _, a_rows, a_pitch), (b_channels, _, b_rows, b_pitch) = a.shape, b.shape
    card = card_of(out)
    counts = _Counts(channels * batch, (b_channels - channels) * batch, a_rows, b_rows, rows)
    arguments = a, b, out, counts, (a_pitch, b_pitch, pitch), (transpose_a, transpose_b), precision
    kinds = a.dtype, b.dtype, transpose_a, transpose_b, precision
    config = configs.contract(contract_kernel, arguments, card, kinds, out.dtype)
    tiles = channels * batch * ceil_div(rows, config["M"]) * ceil_div(pitch, config["N"])
    contract_kernel[(min(tiles, card.multiprocessors),)](*arguments, **config, launch_pdl=True)


def contract(planes: Tensor, outgoing: bool, precision: str, out: Tensor | None = None) -> Tensor:
    """Contracts the first half of `planes` with the second, for any group of channels."""
    if out is None:
        out = planes.new_empty(len(planes) // 2, *planes.shape[1:])
    multiply(planes, not outgoing, planes, outgoing, out, precision)
    return out


def half_gradient(
    d_out: Tensor,
    planes: Tensor,
    half: int,
    outgoing: bool,
    precision: str,
    out: Tensor | None = None,
) -> Tensor:
    """Returns the gradient of the first half of `planes` (0), or of the second (1)."""
    channels = d_out.shape[0]
    other = planes[:channels] if half else planes[channels:]
    if out is None:
        out = torch.empty_like(d_out)
    if outgoing:
        multiply(d_out, half == 1, other, False, out, precision)
    else:
        multiply(other, False, d_out, half == 0, out, precision)
    return out


def contract_backward(d_out: Tensor, planes: Tensor, outgoing: bool, precision: str) -> Tensor:
    """Returns the gradient of `planes`."""
    d_planes, channels = torch.empty_like(planes, dtype=d_out.dtype), d_out.shape[0]
    for half, out in enumerate((d_planes[:channels], d_planes[channels:])):
        half_gradient(d_out, planes, half, outgoing, precision, out)
    return d_planes
