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
from .._common.linear import as_operand, weight_descriptor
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
def open_packed(packed, C: tl.constexpr, H: tl.constexpr, CHUNK: tl.constexpr):
    PADDED: tl.constexpr = tegula.cdiv(H, CHUNK) * CHUNK
    down = tl.make_tensor_descriptor(packed.down, [C, PADDED], [PADDED, 1], [C, CHUNK])
    return Packed(weight_descriptor(packed.up, 2 * PADDED, C, 2 * CHUNK), down)


@tegula.jit
def gates_and_values(normal, up, PRECISION: tl.constexpr):
    both = tl.dot(normal, up.T, input_precision=PRECISION)
    return both[:, : up.shape[0] // 2], both[:, up.shape[0] // 2 :]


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
