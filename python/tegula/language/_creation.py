"""Programs, new tiles and conversions."""

from __future__ import annotations

from typing import Any

from .._frontend import _aggregates, _ir, _types
from .._frontend._arithmetic import index_range
from .._frontend._broadcast import expand
from .._frontend._convert import convert, reinterpret
from .._frontend._descriptor import extents
from .._frontend._tensor import (
    Sign,
    constant_int,
    describe,
    dtype_of,
    emit,
    method,
    tensor,
    to_tensor,
)


def element_type(dtype: Any) -> _types.dtype:
    if not isinstance(dtype, _types.dtype):
        raise TypeError(f"expected a dtype such as tl.float32, not {describe(dtype)}")
    return dtype.scalar


def _grid(name: str, axis: int, sign: Sign) -> tensor:
    axis = constant_int(axis, "the axis")
    if axis not in (0, 1, 2):
        raise ValueError(f"the grid has axes 0, 1 and 2, not {axis}")
    result = emit(name, (), _types.int32, (), {"axis": _ir.i32(axis)})
    result._sign = sign
    return result


def program_id(axis: int) -> tensor:
    """Returns this program's index along an axis of the grid (0, 1 or 2), as an int32."""
    return _grid("tile.program_id", axis, Sign.NONNEGATIVE)


def num_programs(axis: int) -> tensor:
    """Returns the number of programs along an axis of the grid (0, 1 or 2), as an int32."""
    return _grid("tile.num_programs", axis, Sign.POSITIVE)


def arange(start: Any, end: Any) -> tensor:
    """Returns the int32 tile `start, ..., end - 1`. The bounds are any two constants."""
    start, end = constant_int(start, "arange's start"), constant_int(end, "arange's end")
    if not -(2**31) <= start < end <= 2**31:
        raise ValueError(f"arange needs start < end, both within int32, but got {start} and {end}")
    return index_range(start, end - start)


def full(shape: Any, value: Any, dtype: Any) -> tensor:
    """Returns a tile of `shape` filled with the scalar `value`, converted to `dtype`."""
    if isinstance(value, tensor) and value.shape:
        value = value.item()
    return expand(convert(value, element_type(dtype)), extents(shape))


def zeros(shape: Any, dtype: Any) -> tensor:
    """Returns a tile of zeros."""
    return full(shape, 0, dtype)


def zeros_like(input: Any) -> tensor:
    """Returns zeros of the shape and type of `input`."""
    value = to_tensor(input)
    return zeros(value.shape, value.dtype)


def aggregate_replace(instance: Any, **changes: Any) -> Any:
    """Returns a copy of an object of a `@tegula.aggregate` class, with some fields changed."""
    return _aggregates.replace(instance, changes)


@method
def cast(
    input: Any, dtype: Any, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> tensor:
    """Converts a tile, a scalar or a constant to `dtype`. Also written `input.to(dtype)`.

    A float becomes an integer by truncation, saturating, and NaN gives 0. Integers wrap. A float
    rounds to the nearest even value, or toward zero with `fp_downcast_rounding="rtz"`; fp8
    saturates. `int1` means "not zero". Pointers convert to other pointers, and to and from 64-bit
    integers. With `bitcast=True` the bits are kept, and the two types need the same width.
    """
    source, to = dtype_of(input), element_type(dtype)
    if bitcast:
        return reinterpret(to_tensor(input), to)
    if fp_downcast_rounding not in (None, "rtne", "rtz"):
        raise ValueError(f"fp_downcast_rounding is 'rtne' or 'rtz', not {fp_downcast_rounding!r}")
    toward_zero = fp_downcast_rounding == "rtz" and source != to
    narrows = source.is_floating() and to.is_floating()
    if toward_zero and not (narrows and source.primitive_bitwidth > to.primitive_bitwidth):
        raise ValueError(f"fp_downcast_rounding is for narrowing a float, not for {source} to {to}")
    return convert(input, to, toward_zero)


method(cast, "to")
