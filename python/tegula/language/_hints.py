"""Promises to the compiler, and the barrier."""

from __future__ import annotations

from typing import Any, TypeVar

from .._frontend import _ir
from .._frontend._arithmetic import truth
from .._frontend._builder import current
from .._frontend._debug import device_assert
from .._frontend._tensor import constant_int, emit, tensor, to_tensor

_Value = TypeVar("_Value")


def _hint(fact: str, input: _Value, values: Any) -> _Value:
    listed = values if isinstance(values, (tuple, list)) else (values,)
    numbers = [constant_int(value, "a hint") for value in listed]
    if not isinstance(input, tensor):
        return input
    rank = max(len(input.shape), 1)
    if len(numbers) != rank or not all(0 < number < 2**63 for number in numbers):
        raise ValueError(f"a hint for {input} needs {rank} positive numbers, not {numbers}")
    # Only powers of two are of use: a multiple of 48 is a multiple of 16.
    powers = _ir.array("i64", (number & -number for number in numbers))
    return emit("tile.hint", (input,), input.dtype, input.shape, {fact: powers})  # type: ignore[return-value]


def multiple_of(input: _Value, values: Any) -> _Value:
    """Promises that each run of consecutive values starts at a multiple of `values`.

    There is one number for each axis, in bytes for pointers. Use the result, or call it as a
    statement on a variable. A false promise makes the accesses that rely on it undefined.
    """
    return _hint("divisibility", input, values)


def max_contiguous(input: _Value, values: Any) -> _Value:
    """Promises that `input` counts up by one within aligned runs of `values` elements."""
    return _hint("contiguity", input, values)


def max_constancy(input: _Value, values: Any) -> _Value:
    """Promises that `input` is constant within aligned runs of `values` elements."""
    return _hint("constancy", input, values)


def assume(cond: Any) -> None:
    """Promises that the scalar `cond` is true."""
    holds = truth(cond)
    if holds.shape:
        raise TypeError(f"assume takes a scalar, not {cond}")
    current().op("tile.assume", [holds.handle])


def expect_zero(x: Any, mask: Any) -> Any:
    """Returns `x`, and asserts as `device_assert` does that it is zero where `mask` is true."""
    device_assert(to_tensor(x) == 0, "expect_zero found a value that is not zero", mask)
    return x


def debug_barrier() -> None:
    """Waits for all threads of the program. No access to memory moves across it."""
    current().op("tile.barrier")
