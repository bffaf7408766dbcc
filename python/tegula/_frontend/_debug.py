"""Printing and checking, at run time and at compile time."""

from __future__ import annotations

from typing import Any

from ..errors import CompileTimeAssertionFailure
from . import _ir
from ._arithmetic import truth
from ._builder import current
from ._tensor import describe, tensor, to_tensor


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {describe(value)}")
    return _ir.string(value)


def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    """Prints `prefix` and each element of `args` when the kernel runs. `print` does the same."""
    values = [to_tensor(arg) for arg in args]
    attributes: _ir.Attributes = {
        "prefix": _text(prefix, "the first thing printed"),
        "hex": bool(hex),
        "is_signed": _ir.array("i32", (int(x.dtype.is_int_signed()) for x in values)),
    }
    current().op("tile.print", [x.handle for x in values], (), attributes)


def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """Raises `KernelError` if `cond` is false anywhere that `mask` is true. `assert` does the same.

    The check is compiled only with `debug=True` or `TEGULA_DEBUG=1`.
    """
    message = _text(msg, "the message")
    if current().options.debug:
        holds = truth(cond) if mask is None else truth(cond) | ~truth(mask)
        current().op("tile.assert", [holds.handle], (), {"message": message})


def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    """Prints while the kernel compiles. A run-time value shows its type and shape."""
    print(*values, sep=sep, end=end, file=file, flush=flush)


def static_assert(cond: Any, msg: str = "") -> None:
    """Raises `CompilationError` if the constant `cond` is false."""
    if isinstance(cond, tensor) and cond._literal is None:
        raise TypeError("static_assert needs a constant; device_assert checks run-time values")
    if not cond:
        message = f"static assertion failed: {msg}" if msg else "static assertion failed"
        raise CompileTimeAssertionFailure(message)
