"""The second stage: a matrix product in every plane. It also computes its own gradients."""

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


@tegula.jit(do_not_specialize=["planes", "a_rows", "b_rows", "out_rows"])
def contract_kernel(
    a_ptr, b_ptr, out_ptr, planes, a_rows, a_pitch, b_rows, b_pitch, out_rows, out_pitch,
    TRANSPOSE_A: tl.constexpr, TRANSPOSE_B: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    a = _matrices(a_ptr, planes, a_rows, a_pitch, M, K, TRANSPOSE_A)
    b = _matrices(b_ptr, planes, b_rows, b_pitch, K, N, TRANSPOSE_B)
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
            right = _load(b, plane, k, n * N, TRANSPOSE_B)
            total = tl.dot(
                left.to(out.dtype), right.to(out.dtype), total, input_precision=PRECISION
            )
        out.store([plane, m * M, n * N], total.to(out.dtype).reshape(1, M, N))


def multiply(
    a: Tensor, transpose_a: bool, b: Tensor, transpose_b: bool, out: Tensor, precision: str
) -> None:
    """Fills each plane of `out` with the product of the same planes of `a` and `b`.

    The dots are in `out`'s dtype. For tf32, the operands were rounded when they were stored.
    """
    channels, batch, rows, pitch = out.shape
    (_, _, a_rows, a_pitch), (_, _, b_rows, b_pitch) = a.shape, b.shape
    card = card_of(out)
    arguments = (
        a, b, out, channels * batch, a_rows, a_pitch, b_rows, b_pitch, rows, pitch,
        transpose_a, transpose_b, precision,
    )  # fmt: skip
    kinds = a.dtype, b.dtype, transpose_a, transpose_b, precision
    config = configs.contract(contract_kernel, arguments, card, kinds, out.dtype)
    tiles = channels * batch * ceil_div(rows, config["M"]) * ceil_div(pitch, config["N"])
    contract_kernel[(min(tiles, card.multiprocessors),)](*arguments, **config)


def contract(planes: Tensor, outgoing: bool, precision: str, out: Tensor | None = None) -> Tensor:
    """Contracts the first half of `planes` with the second, for any group of channels."""
    b = planes[planes.shape[0] // 2 :]
    if out is None:
        out = torch.empty_like(b)
    multiply(planes, not outgoing, b, outgoing, out, precision)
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
