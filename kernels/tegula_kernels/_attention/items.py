"""How a persistent kernel of the attention goes through its work.

An item is one tile of one head, in a group of neighbouring rows. Tiles count fastest and then
heads, so that programs that run together share their rows in L2. An item takes only microseconds,
so finding the next must not take a division or wait for memory.
"""

import functools
from typing import NamedTuple

import tegula
import tegula.language as tl

from .._common.device import ceil_div
from .heads import Sizes, line_of


class Divisor(NamedTuple):
    """Divides numbers below 2**31 by a multiplication, after Granlund and Montgomery."""

    value: int
    multiplier: int
    """The bits of an unsigned number."""
    shift: int


class Items(NamedTuple):
    """Kernels list it under `do_not_specialize`."""

    total: int
    tiles: Divisor
    heads: Divisor
    groups: Divisor


def _divisor(value: int) -> Divisor:
    shift = (value - 1).bit_length()
    multiplier = 2**32 * (2**shift - value) // value + 1
    return Divisor(value, multiplier - 2**32 * (multiplier >= 2**31), shift)


@functools.lru_cache(maxsize=256)
def items_of(sizes: Sizes, rows_in_group: int, tiles: int) -> Items:
    groups = ceil_div(sizes.rows, rows_in_group)
    total = sizes.batch * groups * sizes.heads * tiles
    return Items(total, _divisor(tiles), _divisor(sizes.heads), _divisor(groups))


@tegula.jit
def _divmod(number, divisor):
    unsigned = number.to(tl.uint32)
    high = tl.umulhi(unsigned, divisor.multiplier.to(tl.uint32))
    quotient = ((high + unsigned) >> divisor.shift.to(tl.uint32)).to(tl.int32)
    return quotient, number - quotient * divisor.value


@tegula.jit
def item_range(items, TILING: tl.constexpr):
    return tl.range(
        tl.program_id(0), items.total, tl.num_programs(0),
        num_stages=TILING.outer_stages, warp_specialize=TILING.specialize, independent=True,
    )  # fmt: skip


@tegula.jit
def locate_item(item, items, ROWS: tl.constexpr, TILE: tl.constexpr):
    """Returns its batch element, its first row, its head, and where its tile starts."""
    rest, tile = _divmod(item, items.tiles)
    rest, head = _divmod(rest, items.heads)
    batch, group = _divmod(rest, items.groups)
    return batch, group * ROWS, head, tile * TILE


@tegula.jit
def load_bounds(mask, sizes, items, item, ROWS: tl.constexpr):
    """Returns the mask's bounds in each row of an item, or of the last if there is no such item."""
    batch, row, _, _ = locate_item(tl.minimum(item, items.total - 1), items, ROWS, 1)
    ptrs = [mask.bounds + 2 * line_of(sizes, batch, row + n) for n in range(ROWS)]
    return [tl.load(ptr) for ptr in ptrs], [tl.load(ptr + 1) for ptr in ptrs]


@tegula.jit
def key_ranges(bounds, KEYS: tl.constexpr):
    """Returns where the tiles of keys that all the rows keep end, and where all kept keys do."""
    whole, end = bounds[0][0], bounds[1][0]
    for n in tl.static_range(1, len(bounds[0])):
        whole, end = tl.minimum(whole, bounds[0][n]), tl.maximum(end, bounds[1][n])
    return whole & -KEYS, end
