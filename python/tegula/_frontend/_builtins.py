"""Python's built-in functions, as kernels may call them."""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from . import _ranges, _types
from ._arithmetic import extremum
from ._builder import current
from ._constexpr import constexpr
from ._convert import convert
from ._debug import python_print
from ._formatting import formatted
from ._limits import MAX_CONSTANT_BITS, MAX_UNROLLED_STEPS
from ._names import attribute
from ._stepping import stop
from ._tensor import tensor
from ._values import tensors_in, to_constant


def unrolled(items: Iterable[Any]) -> tuple[Any, ...]:
    """Returns the items of a compile-time sequence, unless there are too many to translate."""
    taken = tuple(itertools.islice(items, MAX_UNROLLED_STEPS + 1))
    current().spend(len(taken))
    return taken


def _check_size(bits: int) -> None:
    if bits > MAX_CONSTANT_BITS:
        raise ValueError(f"this constant would take more than {MAX_CONSTANT_BITS} bits")


def _checked(result: Any) -> Any:
    if isinstance(result, int):
        _check_size(result.bit_length())
    return result


def power(a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int):
        _check_size((a.bit_length() - 1) * max(b, 0))
    return _checked(a**b)


def shift_left(a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int) and a:
        _check_size(a.bit_length() + b)
    return a << b


def multiply(a: Any, b: Any) -> Any:
    if isinstance(a, (tuple, str)):
        current().spend(len(a) * max(operator.index(b), 0))
    elif isinstance(b, (tuple, str)):
        return multiply(b, a)
    return _checked(a * b)


def add(a: Any, b: Any) -> Any:
    if isinstance(b, (tuple, str)):
        current().spend(len(b) // 16)
    return _checked(a + b)


def _extreme(which: str) -> Callable[..., Any]:
    def pick(*args: Any, propagate_nan: Any = False) -> Any:
        items = unrolled(args[0]) if len(args) == 1 else args
        if not tensors_in(items):
            return getattr(builtins, which)(items)
        return functools.reduce(lambda a, b: extremum(which, a, b, bool(propagate_nan)), items)

    return pick


def _conversion(python: type, dtype: _types.dtype) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        if len(args) != 1 or not isinstance(args[0], tensor):
            return python(*args)
        return args[0] if args[0].dtype.kind() == dtype.kind() else convert(args[0], dtype)

    return apply


def _isinstance(value: Any, classes: Any) -> bool:
    if isinstance(classes, tuple):
        return any(_isinstance(value, one) for one in classes)
    if classes is constexpr:
        return not tensors_in(value)
    return isinstance(value, tuple if classes is list else classes)


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    try:
        return attribute(owner, name, current().reads)
    except AttributeError:
        if default:
            return default[0]
        raise


def _hasattr(owner: Any, name: str) -> bool:
    return _getattr(owner, name, _hasattr) is not _hasattr


def _over_items(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda items=(), *args, **kwargs: function(unrolled(items), *args, **kwargs)


def _on_constants(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(*to_constant(args), **kwargs)


BUILTINS: dict[Any, Callable[..., Any]] = {
    **{same: same for same in (abs, len, slice, type, dict, zip, enumerate)},
    **{function: _over_items(function) for function in (tuple, list, sum, all, any, sorted)},
    **{function: functools.partial(formatted, function) for function in (str, repr, format)},
    round: _on_constants(round),
    reversed: reversed,
    range: _ranges.range,
    print: python_print,
    breakpoint: stop,
    min: _extreme("min"),
    max: _extreme("max"),
    pow: power,
    divmod: lambda a, b: (a // b, a % b),
    bool: _conversion(bool, _types.int1),
    int: _conversion(int, _types.int32),
    float: _conversion(float, _types.float32),
    isinstance: _isinstance,
    getattr: _getattr,
    hasattr: _hasattr,
}
