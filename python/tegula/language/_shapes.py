"""Rearranging a tile's elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._frontend import _ir
from .._frontend._arithmetic import index_range, positions, promote, select
from .._frontend._broadcast import expand, expand_together, reshape_tile
from .._frontend._convert import convert
from .._frontend._descriptor import extents
from .._frontend._tensor import (
    METHODS,
    Shape,
    constant_int,
    describe,
    emit,
    method,
    tensor,
    to_tensor,
)
from .._frontend._types import int32
from ._combining import axis_index, reduce, tile_argument

_CAT_GROUP = 4


def _listed(items: tuple[Any, ...]) -> Sequence[Any]:
    """Accepts both `f(x, 2, 3)` and `f(x, (2, 3))`."""
    return items[0] if len(items) == 1 and isinstance(items[0], (tuple, list)) else items


def with_extent(shape: Shape, axis: int, *extent: int) -> Shape:
    return (*shape[:axis], *extent, *shape[axis + 1 :])


def window(x: tensor, axis: int, start: int, extent: int) -> tensor:
    """Returns `extent` elements from `start` along `axis`. Those outside `x` are zero."""
    if start == 0 and extent == x.shape[axis]:
        return x
    offsets = with_extent((0,) * len(x.shape), axis, start)
    shape = with_extent(x.shape, axis, extent)
    return emit("tile.window", (x,), x.dtype, shape, {"offsets": _ir.array("i64", offsets)})


@method
def item(input: Any) -> tensor:
    """Returns the only element of a tile, as a scalar."""
    x = to_tensor(input)
    if x.numel != 1:
        raise ValueError(f"expected one element, but the tile has shape {list(x.shape)}")
    return reduce(x, None, lambda first, _: first) if x.shape else x


def broadcast(input: Any, other: Any) -> tuple[tensor, ...]:
    """Returns both values, broadcast to their common shape."""
    return tuple(expand_together(to_tensor(input), to_tensor(other)))


@method
def broadcast_to(input: Any, *shape: Any) -> tensor:
    """Repeats `input` along its axes of extent 1, and along new leading axes, to fill `shape`."""
    return expand(to_tensor(input), extents(_listed(shape)))


@method
def reshape(input: Any, *shape: Any, can_reorder: bool = False) -> tensor:
    """Gives the elements another shape, in row-major order. One extent may be -1.

    The order is kept even with `can_reorder`.
    """
    x = to_tensor(input)
    wanted = [constant_int(extent, "a tile's extent") for extent in _listed(shape)]
    if wanted.count(-1) == 1 and (rest := -math.prod(wanted)) > 0 and x.numel % rest == 0:
        wanted[wanted.index(-1)] = x.numel // rest
    if math.prod(wanted) != x.numel:
        raise ValueError(f"cannot reshape {list(x.shape)}, of {x.numel} elements, to {wanted}")
    return reshape_tile(x, extents(wanted)) if wanted else item(x)


@method
def view(input: Any, *shape: Any) -> tensor:
    """The same as `reshape`."""
    return reshape(input, *shape)


@method
def ravel(x: Any, can_reorder: bool = False) -> tensor:
    """Returns the elements along one axis, in row-major order."""
    return reshape(x, -1)


@method
def expand_dims(input: Any, axis: int | Sequence[int]) -> tensor:
    """Inserts axes of extent 1. `axis` gives their places in the result."""
    x, listed = to_tensor(input), _listed((axis,))
    rank = len(x.shape) + len(listed)
    new = {axis_index(one, rank) for one in listed}
    if len(new) != len(listed):
        raise ValueError(f"expand_dims got an axis twice in {axis}")
    old = iter(x.shape)
    return reshape_tile(x, tuple(1 if place in new else next(old) for place in range(rank)))


@method
def unsqueeze(x: Any, dim: int) -> tensor:
    """Inserts one axis of extent 1, as axis `dim` of the result."""
    return expand_dims(x, constant_int(dim, "an axis"))


@method
def squeeze(x: Any, dim: int) -> tensor:
    """Removes the axis `dim`, whose extent must be 1."""
    tile = tile_argument(x)
    axis = axis_index(dim, len(tile.shape))
    if tile.shape[axis] != 1:
        raise ValueError(f"cannot squeeze axis {axis} of {list(tile.shape)}: its extent is not 1")
    return reshape(tile, with_extent(tile.shape, axis))


@method
def permute(input: Any, *dims: Any) -> tensor:
    """Reorders the axes: axis `i` of the result is axis `dims[i]` of `input`."""
    x = tile_argument(input)
    rank = len(x.shape)
    order = [axis_index(axis, rank) for axis in _listed(dims)]
    if sorted(order) != list(range(rank)):
        raise ValueError(f"{order} does not list each axis of shape {list(x.shape)} once")
    shape = tuple(x.shape[axis] for axis in order)
    return emit("tile.permute", (x,), x.dtype, shape, {"order": _ir.array("i32", order)})


@method
def trans(input: Any, *dims: Any) -> tensor:
    """Swaps the last two axes, or with `dims` does the same as `permute`."""
    rank = len(tile_argument(input).shape)
    if not dims and rank < 2:
        raise ValueError("trans needs a tile with two axes or more")
    return permute(input, *(dims or (*range(rank - 2), rank - 1, rank - 2)))


def cat(input: Any, other: Any = None, can_reorder: bool = False, dim: int = 0) -> tensor:
    """Concatenates two tiles along `dim`, or all those in a tuple given as `input`.

    The order is kept even with `can_reorder`. The extents along `dim` may differ.
    """
    parts = [
        tile_argument(part) for part in (_listed((input,)) if other is None else (input, other))
    ]
    first = parts[0]
    axis, dtype = axis_index(dim, len(first.shape)), first.dtype
    for part in parts:
        if len(part.shape) != len(first.shape) or (
            with_extent(part.shape, axis) != with_extent(first.shape, axis)
        ):
            raise ValueError(f"cannot concatenate {first} and {part} along axis {axis}")
        dtype = dtype if part.dtype == dtype else promote(dtype, part.dtype)
    # Each part is widened to the whole result, so many are joined a few at a time.
    while len(parts) > _CAT_GROUP:
        starts = range(0, len(parts), _CAT_GROUP)
        parts = [_concatenate(parts[start : start + _CAT_GROUP], axis, dtype) for start in starts]
    return _concatenate(parts, axis, dtype)


def _concatenate(parts: list[tensor], axis: int, dtype: Any) -> tensor:
    total = sum(part.shape[axis] for part in parts)
    result, start = window(convert(parts[0], dtype), axis, 0, total), parts[0].shape[axis]
    for part in parts[1:]:
        placed = window(convert(part, dtype), axis, -start, total)
        result = select(positions(result.shape, axis) < start, result, placed)
        start += part.shape[axis]
    return result


def join(a: Any, b: Any) -> tensor:
    """Stacks `a` and `b`, broadcast together, along a new last axis of extent 2."""
    first, second = (expand_dims(x, -1) for x in broadcast(a, b))
    return select(index_range(0, 2) == 0, first, second)


@method
def split(a: Any) -> tuple[tensor, tensor]:
    """Undoes `join`: returns the two halves of a last axis of extent 2."""
    x = tile_argument(a)
    if x.shape[-1] != 2:
        raise ValueError(f"split needs a last axis of extent 2, but the shape is {list(x.shape)}")
    return x[..., 0], x[..., 1]


def interleave(a: Any, b: Any) -> tensor:
    """Alternates the elements of `a` and `b` along their last axis."""
    pairs = join(a, b)
    return reshape(pairs, *pairs.shape[:-2], -1)


@method
def gather(src: Any, index: Any, axis: int) -> tensor:
    """Picks elements along `axis`: for axis 0, `result[i, j] = src[index[i, j], j]`.

    `index` has the shape of `src` on all other axes. An index out of range gives any value.
    """
    x, indices = tile_argument(src), tile_argument(index)
    axis = axis_index(axis, len(x.shape))
    if not indices.dtype.is_int():
        raise TypeError(f"gather's index must hold integers, not {indices.dtype}")
    if len(x.shape) != len(indices.shape) or (
        with_extent(x.shape, axis) != with_extent(indices.shape, axis)
    ):
        raise ValueError(
            f"an index of shape {list(indices.shape)} does not fit a source of shape "
            f"{list(x.shape)}: they may differ only along axis {axis}"
        )
    operands = x, convert(indices, int32)
    return emit("tile.gather", operands, x.dtype, indices.shape, {"axis": _ir.i32(axis)})


@method
def flip(x: Any, dim: int | None = None) -> tensor:
    """Reverses the order of the elements along `dim`, by default the last axis."""
    tile = tile_argument(x)
    return _slice(
        tile, axis_index(-1 if dim is None else dim, len(tile.shape)), slice(None, None, -1)
    )


def _slice(x: tensor, axis: int, part: slice) -> tensor:
    bounds = (
        n if n is None else constant_int(n, "a slice's bound")
        for n in (part.start, part.stop, part.step)
    )
    taken = range(x.shape[axis])[slice(*bounds)]
    if not taken:
        raise ValueError(f"the slice takes nothing from axis {axis}, of extent {x.shape[axis]}")
    if taken.step == 1 or len(taken) == 1:
        return window(x, axis, taken.start, len(taken))
    steps = positions(with_extent(x.shape, axis, len(taken)), axis)
    return gather(x, taken.start + steps * taken.step, axis)


def _subscript(x: tensor, index: Any) -> tensor:
    entries = list(index) if isinstance(index, tuple) else [index]
    dots = [place for place, entry in enumerate(entries) if entry is ...]
    if len(dots) > 1:
        raise IndexError("an index can hold `...` only once")
    missing = len(x.shape) - sum(entry is not None and entry is not ... for entry in entries)
    place = dots[0] if dots else len(entries)
    entries[place : place + 1] = [slice(None)] * missing
    shape, axis = [], 0
    for entry in entries:
        if entry is None:
            shape.append(1)
        elif axis == len(x.shape):
            # Kernels write `x[:, None]` for a value that is a scalar in some configurations.
            if not isinstance(entry, slice) or entry.start or entry.stop or entry.step:
                raise IndexError(f"too many indices for {describe(x)}")
        else:
            if isinstance(entry, slice):
                x = _slice(x, axis, entry)
                shape.append(x.shape[axis])
            else:
                x = window(x, axis, _position(entry, axis, x.shape[axis]), 1)
            axis += 1
    return reshape(x, shape)


def _position(entry: Any, axis: int, extent: int) -> int:
    if isinstance(entry, tensor) and entry._literal is None:
        raise TypeError("a tile's index must be a constant; tl.gather takes run-time indices")
    position = constant_int(entry, "a tile's index")
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is out of range for axis {axis}, of extent {extent}")
    return position % extent


METHODS["__getitem__"] = _subscript
