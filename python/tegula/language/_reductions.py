"""The standard reductions and scans, written with `reduce` and `associative_scan`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, overload

from .._frontend._arithmetic import positions, widen_bfloat16
from .._frontend._tensor import method, tensor, to_tensor
from .._frontend._types import float32, int32, integer_type
from . import math
from ._combining import associative_scan, axis_index, reduce, tile_argument
from ._elementwise import maximum, minimum, where
from ._shapes import expand_dims


def _for_summing(x: Any, dtype: Any) -> tensor:
    value = to_tensor(x)
    if dtype is None and value.dtype.is_int() and value.dtype.primitive_bitwidth < 32:
        dtype = integer_type(32, value.dtype.is_int_signed())
    return value if dtype is None else value.to(dtype)


def _integers(x: Any, name: str) -> tensor:
    value = to_tensor(x)
    if not value.dtype.is_int():
        raise TypeError(f"{name} takes integers, not {value.dtype}")
    return value


@method
def sum(input: Any, axis: int | None = None, keep_dims: bool = False, dtype: Any = None) -> tensor:
    """Adds up the elements along `axis`, or all of them, after converting them to `dtype`.

    By default floats keep their type, and integers narrower than 32 bits widen to 32.
    """
    return reduce(_for_summing(input, dtype), axis, lambda a, b: a + b, keep_dims)


@method
def xor_sum(input: Any, axis: int | None = None, keep_dims: bool = False) -> tensor:
    """Returns the exclusive or of the integers along `axis`, or of all of them."""
    return reduce(_integers(input, "xor_sum"), axis, lambda a, b: a ^ b, keep_dims)


@method
def reduce_or(input: Any, axis: int | None, keep_dims: bool = False) -> tensor:
    """Returns the bitwise or of the integers along `axis`."""
    return reduce(_integers(input, "reduce_or"), axis, lambda a, b: a | b, keep_dims)


def _at_least_32_bits(input: Any) -> tensor:
    x = to_tensor(input)
    if x.dtype.primitive_bitwidth >= 32:
        return x
    return x.to(float32 if x.dtype.is_floating() else int32)


def _best(
    input: Any, axis: int | None, better: Callable[..., Any], keep_dims: bool
) -> tuple[tensor, ...]:
    """Returns the best elements and the first index of each.

    Two plain reductions take half the instructions of one that carries pairs.
    """
    x = tile_argument(widen_bfloat16(input))
    if axis is None:
        indices = positions((x.numel,), 0).reshape(x.shape)
    else:
        axis = axis_index(axis, len(x.shape))
        indices = positions(x.shape, axis)
    wide = _at_least_32_bits(x)
    best = reduce(wide, axis, better, keep_dims)
    along = best if keep_dims or axis is None else expand_dims(best, axis)
    first = reduce(where(wide == along, indices, x.numel), axis, minimum, keep_dims)
    # No element equals the best if all are NaN.
    return best.to(x.dtype), where(first == x.numel, 0, first)


@overload
def max(
    input: Any,
    axis: int | None = None,
    return_indices: Literal[False] = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> tensor: ...
@overload
def max(
    input: Any,
    axis: int | None = None,
    *,
    return_indices: Literal[True],
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> tuple[tensor, tensor]: ...
@overload
def max(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any: ...
@method
def max(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """Returns the largest element along `axis`, or of all, ignoring NaN.

    Types narrower than 32 bits give fp32 or int32. With `return_indices` it returns the elements,
    of which only bf16 widens, and their `argmax`.
    """
    if return_indices:
        return _best(input, axis, maximum, keep_dims)
    return reduce(_at_least_32_bits(input), axis, maximum, keep_dims)


@overload
def min(
    input: Any,
    axis: int | None = None,
    return_indices: Literal[False] = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> tensor: ...
@overload
def min(
    input: Any,
    axis: int | None = None,
    *,
    return_indices: Literal[True],
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> tuple[tensor, tensor]: ...
@overload
def min(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any: ...
@method
def min(
    input: Any,
    axis: int | None = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """Returns the smallest element along `axis`, or of all. Otherwise the same as `max`."""
    if return_indices:
        return _best(input, axis, minimum, keep_dims)
    return reduce(_at_least_32_bits(input), axis, minimum, keep_dims)


@method
def argmax(
    input: Any, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False
) -> tensor:
    """Returns the int32 index of the largest element along `axis`, ignoring NaN.

    Of equal elements the first wins, whatever `tie_break_left` is.
    """
    return _best(input, axis, maximum, keep_dims)[1]


@method
def argmin(
    input: Any, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False
) -> tensor:
    """Returns the index of the smallest element along `axis`. Otherwise the same as `argmax`."""
    return _best(input, axis, minimum, keep_dims)[1]


@method
def cumsum(input: Any, axis: int = 0, reverse: bool = False, dtype: Any = None) -> tensor:
    """Returns the running sums along `axis`. Types are as for `sum`, but bf16 gives fp32."""
    x = _for_summing(widen_bfloat16(input), dtype)
    return associative_scan(x, axis, lambda a, b: a + b, reverse)


@method
def cumprod(input: Any, axis: int = 0, reverse: bool = False, dtype: Any = None) -> tensor:
    """Returns the running products along `axis`, after converting to `dtype`. bf16 gives fp32."""
    x = widen_bfloat16(input) if dtype is None else to_tensor(input).to(dtype)
    return associative_scan(x, axis, lambda a, b: a * b, reverse)


@method
def softmax(
    x: Any, dim: int | None = None, keep_dims: bool = False, ieee_rounding: bool = False
) -> tensor:
    """Returns the softmax along `dim`, by default axis 0. `keep_dims` has no effect."""
    axis = 0 if dim is None else dim
    weights = math.exp(x - max(x, axis, keep_dims=True))
    return math.fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)
