"""The second stage: a matrix product in every plane. It also computes its own gradients."""

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of, ceil_div
from . import configs
from .layouts import in_elements, layout_of


@tegula.jit
def _matrices(ptr, layout, ROWS: tl.constexpr, COLUMNS: tl.constexpr, TRANSPOSED: tl.constexpr):
    BLOCK: tl.constexpr = [1, 1, COLUMNS, ROWS] if TRANSPOSED else [1, 1, ROWS, COLUMNS]
    return tl.make_tensor_descriptor(ptr, layout[:4], [*layout[4:], 1], BLOCK)


@tegula.jit
def _load(matrices, channel, element, row, column, TRANSPOSED: tl.constexpr):
    if TRANSPOSED:
        block = matrices.load([channel, element, column, row])
        return block.reshape(block.shape[2], block.shape[3]).T
    else:
        block = matrices.load([channel, element, row, column])
        return block.reshape(block.shape[2], block.shape[3])


@tegula.jit(do_not_specialize=["layouts"])
def contract_kernel(
    a_ptr, b_ptr, out_ptr, layouts, TRANSPOSED: tl.constexpr, PRECISION: tl.constexpr,
    POLICY: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    of_a, of_b, of_out = [in_elements(layout) for layout in layouts]
    TRANSPOSE_A, TRANSPOSE_B = TRANSPOSED
    a = _matrices(a_ptr, of_a, M, K, TRANSPOSE_A)
    b = _matrices(b_ptr, of_b, K, N, TRANSPOSE_B)
    out = _matrices(out_ptr, of_out, M, N, False)
    b_first = of_b.channels - of_out.channels
    depth = of_a.rows if TRANSPOSE_A else of_a.pitch
    down, across = tl.cdiv(of_out.rows, M), tl.cdiv(of_out.pitch, N)

    for tile in tl.range(
        tl.program_id(0), of_out.channels * of_out.batch * down * across, tl.num_programs(0),
        warp_specialize=SPECIALIZE, independent=True,
    ):  # fmt: skip
        # Tiles that run at the same time are neighbours in a plane, and share operands in L2.
        plane, index = tile // (down * across), tile % (down * across)
        channel, element = plane // of_out.batch, plane % of_out.batch
        n, m = tl.swizzle2d(index // down, index % down, across, down, 8)
        total = tl.zeros([M, N], tl.float32)
        for k in tl.range(0, depth, K, num_stages=STAGES):
            left = _load(a, channel, element, m * M, k, TRANSPOSE_A)
            right = _load(b, b_first + channel, element, k, n * N, TRANSPOSE_B)
            total = tl.dot(
                left.to(out.dtype), right.to(out.dtype), total, input_precision=PRECISION
            )
        block = total.to(out.dtype).reshape(1, 1, M, N)
        out.store([channel, element, m * M, n * N], block, eviction_policy=POLICY)


def multiply(
    a: Tensor, transpose_a: bool, b: Tensor, transpose_b: bool, out: Tensor, precision: str,
    eviction_policy: str = "",
) -> None:  # fmt: skip
    """Fills each plane of `out` with a product, from the first planes of `a` and the last of `b`.

    The dots are in `out`'s dtype. For tf32, the operands were rounded when they were stored.
    """
    channels, batch, rows, pitch = out.shape
    card, layouts = card_of(out), (layout_of(a), layout_of(b), layout_of(out))
    arguments = a, b, out, layouts, (transpose_a, transpose_b), precision, eviction_policy
    kinds = a.dtype, b.dtype, transpose_a, transpose_b, precision
    config = configs.contract(contract_kernel, arguments, card, kinds, out.dtype)
    tiles = channels * batch * ceil_div(rows, config["M"]) * ceil_div(pitch, config["N"])
    # The fewest programs that need no more rounds. More would only compete for memory.
    programs = ceil_div(tiles, ceil_div(tiles, card.multiprocessors))
    contract_kernel[(programs,)](*arguments, **config, launch_pdl=True)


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
