"""Reductions and scans with any combining function, and the checks of their arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

from .._frontend import _ir, _types
from .._frontend._arithmetic import adopts, truth
from .._frontend._broadcast import expand, expand_together, reshape_tile
from .._frontend._builder import current
from .._frontend._convert import convert
from .._frontend._descriptor import extents
from .._frontend._tensor import (
    Shape,
    constant_int,
    describe,
    emit,
    method,
    mlir_type,
    placeholder,
    tensor,
    to_tensor,
)

_PURE_OPS = (
    *("arith.", "math.", "tile.cast", "tile.extern", "tile.addptr", "tile.range", "tile.splat"),
    *("tile.broadcast", "tile.reshape", "tile.permute", "tile.window"),
)


def tile_argument(x: Any) -> tensor:
    if not isinstance(x, tensor) or not x.shape:
        raise TypeError(f"expected a tile with at least one axis, not {describe(x)}")
    return x


def axis_index(axis: Any, rank: int) -> int:
    index = constant_int(axis, "an axis")
    if not -rank <= index < rank:
        raise ValueError(f"axis {index} is out of range for a tile of rank {rank}")
    return index % rank


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _has_tile(op: _ir.Op) -> bool:
    return any(value.type.startswith("tensor") for value in (*op.operands, *op.results))


def _remove_dead_ops(block: _ir.Block, used: set[_ir.Value]) -> None:
    live = []
    for op in reversed(block.ops):
        if op.name.startswith(_PURE_OPS) and used.isdisjoint(op.results):
            continue
        live.append(op)
        used.update(op.operands)
        for region in op.regions:
            _remove_dead_ops(region, used)
    block.ops = live[::-1]


def _combine(
    name: str, tiles: list[tensor], shape: Shape, attributes: _ir.Attributes, combine_fn: Any
) -> list[tensor]:
    builder = current()
    scalars = [placeholder(tile.dtype) for tile in tiles + tiles]
    with builder.inside(_ir.Block(scalar.handle for scalar in scalars)) as region:
        was_combining, builder.is_combining = builder.is_combining, True
        returned = _as_tuple(builder.call(combine_fn, *scalars))
        builder.is_combining = was_combining
        wanted = tuple(scalars[: len(tiles)])
        if len(returned) != len(wanted) or not all(map(_fits, returned, wanted)):
            raise TypeError(
                f"the combining function must return {describe(wanted)}, not {describe(returned)}"
            )
        results = [convert(x, like.dtype) for x, like in zip(returned, wanted, strict=True)]
        builder.op("tile.yield", [result.handle for result in results])
    if any(map(_has_tile, region.walk())):  # A function may make one only to ask for its type.
        _remove_dead_ops(region, set())
    for op in region.walk():
        if _has_tile(op) or op.name.startswith(("tile.store", "tile.atomic", "tile.barrier")):
            builder.site = op.site
            raise TypeError("a combining function works on scalars, and cannot write to memory")
    types = [mlir_type(tile.dtype, shape) for tile in tiles]
    values = builder.op(name, [tile.handle for tile in tiles], types, attributes, [region])
    return [tensor(value, tile.dtype, shape) for value, tile in zip(values, tiles, strict=True)]


def _fits(value: Any, like: tensor) -> bool:
    if isinstance(value, tensor):
        return not value.shape and value.dtype == like.dtype
    return isinstance(value, (int, float)) and adopts(value, like.dtype)


@overload
def reduce(input: tensor, axis: int | None, combine_fn: Any, keep_dims: bool = False) -> tensor: ...
@overload
def reduce(
    input: Sequence[Any], axis: int | None, combine_fn: Any, keep_dims: bool = False
) -> tuple[tensor, ...]: ...
@method
def reduce(input: Any, axis: int | None, combine_fn: Any, keep_dims: bool = False) -> Any:
    """Folds `axis` away with `combine_fn`, or all axes if it is None.

    `input` is a tile or a tuple of n tiles. `combine_fn` is a jit function or a lambda that takes
    2n scalars and returns n. It must be associative and commutative. With `keep_dims` the reduced
    axes stay, with extent 1.
    """
    tiles = expand_together(*map(to_tensor, _as_tuple(input)))
    shape = tiles[0].shape
    axes = range(len(shape)) if axis is None else [axis_index(axis, len(shape))]
    for index in reversed(axes):
        rest = tiles[0].shape[:index] + tiles[0].shape[index + 1 :]
        tiles = _combine("tile.reduce", tiles, rest, {"axis": _ir.i32(index)}, combine_fn)
    if keep_dims:
        kept = tuple(1 if index in axes else extent for index, extent in enumerate(shape))
        tiles = [reshape_tile(tile, kept) for tile in tiles]
    return tuple(tiles) if isinstance(input, (tuple, list)) else tiles[0]


@overload
def associative_scan(
    input: tensor, axis: int, combine_fn: Any, reverse: bool = False
) -> tensor: ...
@overload
def associative_scan(
    input: Sequence[Any], axis: int, combine_fn: Any, reverse: bool = False
) -> tuple[tensor, ...]: ...
@method
def associative_scan(input: Any, axis: int, combine_fn: Any, reverse: bool = False) -> Any:
    """Returns the running results of `combine_fn` along `axis`, from the far end if `reverse`.

    `input` and `combine_fn` are as for `reduce`, but the function need not be commutative: its
    first n arguments stand for the elements that the scan met earlier.
    """
    tiles = expand_together(*map(tile_argument, _as_tuple(input)))
    shape = tiles[0].shape
    attributes: _ir.Attributes = {
        "axis": _ir.i32(axis_index(axis, len(shape))),
        "reverse": bool(reverse),
    }
    tiles = _combine("tile.scan", tiles, shape, attributes, combine_fn)
    return tuple(tiles) if isinstance(input, (tuple, list)) else tiles[0]


def map_elementwise(scalar_fn: Callable[..., Any], *args: Any, pack: int = 1) -> Any:
    """Applies a jit function of scalars, which may branch, to each element of `args`.

    With `pack`, the function takes that many elements of each argument in turn, and returns as
    many of each result. Which elements share a call is not specified.
    """
    (count,) = extents(pack)
    inputs = expand_together(*map(to_tensor, args))

    def apply(*scalars: tensor) -> list[tensor]:
        packed = [scalar for scalar in scalars for _ in range(count)]
        return [to_tensor(x) for x in _as_tuple(current().call(scalar_fn, *packed))[::count]]

    def combine(*scalars: tensor) -> tuple[tensor, ...]:
        return *scalars[: len(inputs)], *apply(*scalars[: len(inputs)])

    with current().inside(_ir.Block()):  # Only to learn the types of the results.
        samples = apply(*(placeholder(x.dtype) for x in inputs))
    # A combining function runs for each element, so reduce over two copies of everything.
    shape = inputs[0].shape
    operands = [reshape_tile(x, (1, *shape)) for x in inputs] + [
        convert(0, x.dtype) for x in samples
    ]
    results = reduce([expand(x, (2, *shape)) for x in operands], 0, combine)[len(inputs) :]
    return results if len(results) > 1 else results[0]


@method
def histogram(input: Any, num_bins: int, mask: Any = None) -> tensor:
    """Counts how often each of `0, ..., num_bins - 1` occurs in `input` where `mask` is true.

    Other values are ignored. The counts are int32.
    """
    x = tile_argument(input)
    if not x.dtype.is_int():
        raise TypeError(f"histogram takes integers, not {x.dtype}")
    operands = [convert(x, _types.int32) if x.dtype.primitive_bitwidth < 32 else x]
    if mask is not None:
        operands.append(expand(truth(mask), x.shape, "a mask"))
    flat = [reshape_tile(operand, (x.numel,)) for operand in operands]
    return emit("tile.histogram", flat, _types.int32, extents(num_bins))
