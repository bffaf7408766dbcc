"""NVIDIA's libdevice, under its names without the `__nv_` prefix and the type suffix.

The operands' types choose the overload. A Python number takes the type that the overload needs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._frontend import _ir, _types
from ..._frontend._arithmetic import APPROXIMATE, elementwise
from ..._frontend._broadcast import expand_together
from ..._frontend._convert import convert
from ..._frontend._tensor import dtype_of, emit, tensor
from ._overloads import Overload, table

# These are single instructions in libdevice too. As ops they spare the compiler linking it.
_AS_OPS: dict[str, tuple[str, _ir.Attributes | None]] = {
    "exp2f": ("math.exp2", APPROXIMATE),
    "fabsf": ("math.absf", None),
    "fast_expf": ("math.exp", APPROXIMATE),
    "fast_fdividef": ("arith.divf", APPROXIMATE),
    "fast_log2f": ("math.log2", APPROXIMATE),
    "fast_tanhf": ("math.tanh", APPROXIMATE),
    "rsqrtf": ("math.rsqrt", APPROXIMATE),
}


def _takes(overload: Overload, args: tuple[Any, ...], exactly: bool) -> bool:
    def fits(arg: Any, type: _types.dtype) -> bool:
        if exactly or isinstance(arg, tensor):
            return dtype_of(arg) == type
        return (
            type.is_floating()
            or dtype_of(arg) == type
            or (isinstance(arg, int) and 0 <= arg < 2**31)
        )

    return len(args) == len(overload.operands) and all(map(fits, args, overload.operands))


def _call(name: str, args: tuple[Any, ...]) -> tensor:
    overloads = table()[name]
    matches = [one for exactly in (True, False) for one in overloads if _takes(one, args, exactly)]
    if not matches:
        known = " or ".join(f"({', '.join(map(str, one.operands))})" for one in overloads)
        given = ", ".join(str(dtype_of(arg)) for arg in args)
        raise TypeError(f"libdevice.{name} takes {known}, not ({given})")
    symbol, types, result = matches[0]
    operands = expand_together(*map(convert, args, types))
    if symbol in _AS_OPS:
        op, flags = _AS_OPS[symbol]
        return elementwise(op, *operands, attributes=flags)
    returned = _types.int32 if result.is_bool() else result
    attributes = {"symbol": _ir.string(f"__nv_{symbol}")}
    return convert(emit("tile.extern", operands, returned, operands[0].shape, attributes), result)


def __getattr__(name: str) -> Callable[..., tensor]:
    if name.startswith("_") or name not in table():
        raise AttributeError(f"libdevice has no function {name!r}")

    def function(*args: Any) -> tensor:
        return _call(name, args)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Calls libdevice's `{name}` on each element."
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return sorted(table())
