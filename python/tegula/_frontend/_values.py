"""Variables that hold several run-time values, and how they pass through control flow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from . import _types
from ._annotations import Parameter
from ._arithmetic import adopts
from ._broadcast import expand
from ._builder import ACTIVE
from ._constexpr import same_constant
from ._convert import convert
from ._tensor import constant, dtype_of, is_integer_scalar, tensor, to_tensor


class Bundle:
    """An immutable object whose attributes are run-time values, constants and tuples of them."""

    def _with(self, **changes: Any) -> Any:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        return copy


class Undefined:
    """Stands in a scope for a variable that must not be read, and says why."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Mismatch(Exception):
    """Two values differ in type, shape or a constant part, so no variable can hold either."""


def like(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """Returns a tuple of the class of `model`, which may be a named tuple."""
    if builder := ACTIVE.get():
        builder.spend(1)  # A tuple that holds another twice doubles the work of each visit.
    return model._make(items) if hasattr(model, "_make") else tuple(items)


def updated(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """As `like`, but returns `model` itself if it has these items, so that an alias stays one."""
    result = like(model, items)
    return model if all(map(operator.is_, model, result)) else result


def map_tensors(value: Any, change: Callable[[tensor], tensor]) -> Any:
    if isinstance(value, tensor):
        return change(value)
    if isinstance(value, tuple):
        return like(value, [map_tensors(item, change) for item in value])
    if isinstance(value, Bundle):
        return value._with(**{name: map_tensors(v, change) for name, v in vars(value).items()})
    return value


def tensors_in(value: Any) -> list[tensor]:
    if isinstance(value, tensor):
        return [value]
    if isinstance(value, Bundle):
        value = tuple(vars(value).values())
    return [leaf for item in value for leaf in tensors_in(item)] if isinstance(value, tuple) else []


def to_run_time(value: Any) -> Any:
    """Makes scalars of the numbers in `value`, as assigning it to a variable does."""
    if isinstance(value, (int, float)):
        return to_tensor(value)
    if isinstance(value, tuple):
        return updated(value, map(to_run_time, value))
    return value


def to_constant(value: Any) -> Any:
    """Undoes `to_run_time`, for the scalars that were made from constants."""
    if isinstance(value, tuple):
        return like(value, map(to_constant, value))
    return value._literal if isinstance(value, tensor) and value._literal is not None else value


def as_annotated(value: Any, parameter: Parameter) -> Any:
    """Converts a number to the type that its parameter is annotated with.

    Libraries that were written for Triton annotate loosely, so an integer type never drops a
    fraction or high bits, and `float` leaves a float as it is.
    """
    wanted = _types.int32 if parameter.python_type == "int" else parameter.dtype
    if wanted is None or wanted.is_ptr() or not isinstance(value, (tensor, int, float)):
        return value
    own = dtype_of(value)
    if own.is_ptr() or (own.is_floating() and parameter.python_type == "float"):
        return value
    is_narrower = own.is_floating() or own.primitive_bitwidth > wanted.primitive_bitwidth
    if wanted.is_int() and not wanted.is_bool() and is_narrower:
        return value
    if parameter.python_type == "int" and not own.is_bool():
        return value
    if not isinstance(value, tensor):
        # A constant stays one if it has that type anyway.
        number = (
            bool(value) if wanted.is_bool() else float(value) if wanted.is_floating() else +value
        )
        if dtype_of(number) == wanted:
            return number
    return convert(value, wanted)


def widened(value: Any, other: Any) -> Any:
    """Gives a bundle's integers 64 bits where `other` has another type, so that the two meet."""

    def widen(a: Any, b: Any, is_in_bundle: bool) -> Any:
        if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b) and a is not b:
            return updated(a, [widen(x, y, is_in_bundle) for x, y in zip(a, b, strict=True)])
        if isinstance(a, Bundle) and type(a) is type(b) and a is not b:
            return a._with(**{k: widen(x, getattr(b, k), True) for k, x in vars(a).items()})
        both = is_in_bundle and is_integer_scalar(a) and is_integer_scalar(b)
        return convert(a, _types.int64) if both and dtype_of(a) != dtype_of(b) else a

    return widen(value, other, False)


def zip_tensors(a: Any, b: Any, join: Callable[[tensor, tensor], tensor]) -> Any:
    """Returns the structure that `a` and `b` share, with `join` applied where they differ."""
    if a is b:
        return a
    if isinstance(a, tensor) and isinstance(b, tensor):
        if a.dtype != b.dtype or a.shape != b.shape:
            raise Mismatch
        return a if a.handle is b.handle else join(a, b)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return like(a, [zip_tensors(x, y, join) for x, y in zip(a, b, strict=True)])
    if isinstance(a, Bundle) and type(a) is type(b):
        changes = {}
        for name, part in vars(a).items():
            if not tensors_in(part) and part != getattr(b, name):
                raise Mismatch
            changes[name] = zip_tensors(part, getattr(b, name), join)
        return a._with(**changes)
    if same_constant(a, b):
        return a
    if isinstance(a, (tensor, int, float)) and isinstance(b, (tensor, int, float)):
        return zip_tensors(_typed_like(a, b), _typed_like(b, a), join)
    raise Mismatch


def _typed_like(value: Any, other: Any) -> tensor:
    if isinstance(value, tensor) or not isinstance(other, tensor) or not adopts(value, other.dtype):
        return to_tensor(value)
    result = constant(value, other.dtype)
    if other.dtype.is_int() and result._literal != value:
        raise Mismatch
    return expand(result, other.shape)
