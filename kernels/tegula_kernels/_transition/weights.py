"""The weights in the form that the dots read.

`up` has a chunk of the gates' rows, then the same chunk of the values', and so on, so that one wide
dot gives both. `down` is the output's weight. Zeros fill the last chunk.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import ceil_div
from .._common.linear import as_operand
from .configs import LARGEST_CHUNK

_COLUMNS = 16


class Packed(NamedTuple):
    up: Tensor
    down: Tensor


@tegula.jit(do_not_specialize=["c", "h"])
def pack_kernel(
    gate_ptr, value_ptr, out_ptr, packed, c, h, CHUNK: tl.constexpr, PRECISION: tl.constexpr
):
    DTYPE: tl.constexpr = packed.up.dtype.element_ty
    first = tl.program_id(0) * CHUNK
    units = first + tl.arange(0, CHUNK)[:, None]
    channels = tl.program_id(1) * _COLUMNS + tl.arange(0, _COLUMNS)[None, :]
    inside = (units < h) & (channels < c)
    gate = tl.load(gate_ptr + units * c + channels, inside, 0)
    value = tl.load(value_ptr + units * c + channels, inside, 0)
    out = tl.load(out_ptr + channels * h + units, inside, 0)
    up_ptr = packed.up + (first + units) * c + channels
    tl.store(up_ptr, as_operand(gate, DTYPE, PRECISION), channels < c)
    tl.store(up_ptr + CHUNK * c, as_operand(value, DTYPE, PRECISION), channels < c)
    down_ptr = packed.down + channels * (tl.num_programs(0) * CHUNK) + units
    tl.store(down_ptr, as_operand(out, DTYPE, PRECISION), channels < c)


@tegula.jit
def up_descriptor(ptr, C: tl.constexpr, H: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr):
    return tl.make_tensor_descriptor(ptr, [2 * tegula.cdiv(H, CHUNK) * CHUNK, C], [C, 1], BLOCK)


@tegula.jit
def down_descriptor(ptr, C: tl.constexpr, H: tl.constexpr, CHUNK: tl.constexpr):
    PADDED: tl.constexpr = tegula.cdiv(H, CHUNK) * CHUNK
    return tl.make_tensor_descriptor(ptr, [C, PADDED], [PADDED, 1], [C, CHUNK])


def new_packed(gate: Tensor, dtype: torch.dtype) -> Packed:
    """Allocates enough for any chunk."""
    h, c = gate.shape
    size = ceil_div(h, LARGEST_CHUNK) * LARGEST_CHUNK * c
    return Packed(gate.new_empty(2 * size, dtype=dtype), gate.new_empty(size, dtype=dtype))


def pack(weights: Sequence[Tensor], packed: Packed, chunk: int, precision: str) -> None:
    gate, value, out = weights
    h, c = gate.shape
    grid = (ceil_div(h, chunk), ceil_div(c, _COLUMNS))
    pack_kernel[grid](gate, value, out, packed, c, h, chunk, precision)
