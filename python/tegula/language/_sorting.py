"""Sorting, as a bitonic network written in the language.

The network runs on integer keys that order like the values. That gives NaN a place, and lets two
elements swap through one exclusive-or reduction, which needs no change of layout.
"""

from __future__ import annotations

from typing import Any

from .._frontend._arithmetic import index_range, positions
from .._frontend._tensor import constant_int, method, tensor
from .._frontend._types import dtype, integer_type
from ._combining import axis_index, tile_argument
from ._elementwise import maximum, minimum, where
from ._reductions import xor_sum
from ._shapes import window, with_extent


def _flip_negatives(bits: Any) -> Any:
    """Turns sign and magnitude into two's complement order, and back."""
    return where(bits < 0, bits ^ bits.dtype.get_int_max_value(), bits)


def _to_keys(x: tensor, descending: bool) -> Any:
    keys: Any = x
    if x.dtype.is_floating():
        signed = integer_type(x.dtype.primitive_bitwidth, signed=True)
        ordered = _flip_negatives(x.to(signed, bitcast=True))
        keys = where(x != x, signed.get_int_max_value(), ordered)
    return ~keys if descending else keys


def _from_keys(keys: Any, type: dtype, descending: bool) -> Any:
    keys = ~keys if descending else keys
    return _flip_negatives(keys).to(type, bitcast=True) if type.is_floating() else keys


def _merge(keys: Any, axis: int, run: int) -> Any:
    """Sorts each bitonic run of `run` keys, upwards and downwards in turn."""
    shape, extent = keys.shape, keys.shape[axis]
    distance = run // 2
    while distance:
        split = extent // (2 * distance), 2, distance
        pairs = keys.reshape(with_extent(shape, axis, *split))
        partner = (pairs ^ xor_sum(pairs, axis + 1, keep_dims=True)).reshape(shape)
        index = index_range(0, extent, axis, len(shape))
        takes_larger = ((index & distance) != 0) ^ ((index & run) != 0)
        keys = where(takes_larger, maximum(keys, partner), minimum(keys, partner))
        distance //= 2
    return keys


def _sorted(x: Any, dim: int | None, descending: bool, bitonic: bool = False) -> tensor:
    tile = tile_argument(x)
    axis = axis_index(-1 if dim is None else dim, len(tile.shape))
    extent, keys = tile.shape[axis], _to_keys(tile, descending)
    rounds = (extent - 1).bit_length()
    if extent < 1 << rounds:
        keys, bitonic = window(keys, axis, 0, 1 << rounds), False
        last = keys.dtype.get_int_max_value()
        keys = where(positions(keys.shape, axis) < extent, keys, True if last == 1 else last)
    for round in range(rounds if bitonic else 1, rounds + 1):
        keys = _merge(keys, axis, 1 << round)
    return _from_keys(window(keys, axis, 0, extent), tile.dtype, descending)  # type: ignore[no-any-return]


@method
def sort(x: Any, dim: int | None = None, descending: bool = False) -> tensor:
    """Sorts along `dim`, by default the last axis. NaN counts as larger than every number."""
    return _sorted(x, dim, bool(descending))


def topk(x: Any, k: int, dim: int | None = None, descending: bool = True) -> tensor:
    """Returns the `k` largest elements along `dim`, by default the last axis, largest first.

    With `descending=False` it returns the smallest, smallest first.
    """
    ordered, count = _sorted(x, dim, bool(descending)), constant_int(k, "k")
    axis = axis_index(-1 if dim is None else dim, len(ordered.shape))
    if not 1 <= count <= ordered.shape[axis]:
        raise ValueError(f"k must be between 1 and {ordered.shape[axis]}, not {count}")
    return window(ordered, axis, 0, count)


def bitonic_merge(x: Any, dim: int | None = None, descending: bool = False) -> tensor:
    """Sorts elements that already rise and then fall along `dim`, with less work than `sort`."""
    return _sorted(x, dim, bool(descending), bitonic=True)
