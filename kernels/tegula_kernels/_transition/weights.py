"""The weights in the form that the dots read.

`up` has a chunk of the gates' rows, then the same chunk of the values', and so on, so that one wide
dot gives both. `down` is the output's weight. Zeros fill the last chunk.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import ceil_div
from .._common.linear import as_operand
from .._common.positionwise import Settings

_COLUMNS = 32


class Packed(NamedTuple):
    up: Tensor
    down: Tensor


@tegula.jit
def pack_kernel(
    gate_ptr, value_ptr, out_ptr, packed,
    C: tl.constexpr, H: tl.constexpr, CHUNK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    DTYPE: tl.constexpr = packed.up.dtype.element_ty
    first = tl.program_id(0) * CHUNK
    units = first + tl.arange(0, CHUNK)[:, None]
    channels = tl.program_id(1) * _COLUMNS + tl.arange(0, _COLUMNS)[None, :]
    inside = (units < H) & (channels < C)
    gate = tl.load(gate_ptr + units * C + channels, inside, 0)
    value = tl.load(value_ptr + units * C + channels, inside, 0)
    out = tl.load(out_ptr + channels * H + units, inside, 0)
    up_ptr = packed.up + (first + units) * C + channels
    tl.store(up_ptr, as_operand(gate, DTYPE, PRECISION), channels < C)
    tl.store(up_ptr + CHUNK * C, as_operand(value, DTYPE, PRECISION), channels < C)
    down_ptr = packed.down + channels * (tl.cdiv(H, CHUNK) * CHUNK) + units
    tl.store(down_ptr, as_operand(out, DTYPE, PRECISION), channels < C)


@tegula.jit
def up_descriptor(ptr, C: tl.constexpr, H: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr):
    return tl.make_tensor_descriptor(ptr, [2 * tegula.cdiv(H, CHUNK) * CHUNK, C], [C, 1], BLOCK)


@tegula.jit
def down_descriptor(ptr, C: tl.constexpr, H: tl.constexpr, CHUNK: tl.constexpr):
    PADDED: tl.constexpr = tegula.cdiv(H, CHUNK) * CHUNK
    return tl.make_tensor_descriptor(ptr, [C, PADDED], [PADDED, 1], [C, CHUNK])


def pack(weights: Sequence[Tensor], settings: Settings, chunk: int) -> Packed:
    gate, value, out = weights
    h, c = gate.shape
    chunks = ceil_div(h, chunk)
    packed = Packed(
        gate.new_empty((2 * chunks * chunk, c), dtype=settings.dtype),
        gate.new_empty((c, chunks * chunk), dtype=settings.dtype),
    )
    grid = (chunks, ceil_div(c, _COLUMNS))
    pack_kernel[grid](gate, value, out, packed, c, h, chunk, settings.precision)
    return packed
