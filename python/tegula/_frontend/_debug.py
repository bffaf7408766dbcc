"""Printing and checking, at run time and at compile time."""

from __future__ import annotations

from typing import Any

from ..errors import CompileTimeAssertionFailure
from . import _ir, _types
from ._arithmetic import truth
from ._branches import choose
from ._builder import current
from ._convert import convert
from ._formatting import Text, joined
from ._printing import can_probe, numbered, print_values, printf
from ._probes import Failure
from ._tensor import describe, tensor, to_tensor


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {describe(value)}")
    return _ir.string(value)


def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    """Prints a line with `prefix` for each element of `args`, in the simulator as on a GPU.

    With `hex` it shows their bits. `print` takes more, and shows whole tiles in the simulator.
    """
    if isinstance(prefix, Text):
        printf(joined((prefix, "\n")))
        if not args:
            return
        prefix = _without_values(prefix)
    values = [to_tensor(arg) for arg in args]
    attributes: _ir.Attributes = {
        "prefix": _text(prefix, "the first thing printed"),
        "hex": bool(hex),
        "is_signed": _ir.array("i32", (int(x.dtype.is_int_signed()) for x in values)),
    }
    current().op("tile.print", [x.handle for x in values], (), attributes)


def python_print(*values: Any, hex: bool = False, **options: Any) -> None:
    """What `print` means in a kernel. As in Triton, it also takes `hex`."""
    if unknown := options.keys() - {"sep", "end", "file", "flush"}:
        raise TypeError(f"print() has no keyword argument {min(unknown)!r}")
    if hex:
        device_print(*values, hex=True)
    else:
        print_values(*values, **options)


def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """Raises `KernelError` if `cond` is false anywhere that `mask` is true. `assert` does the same.

    The simulator always checks it, and a GPU with `debug=True` or `TEGULA_DEBUG=1`. `msg` may be an
    f-string with run-time values.
    """
    message = _text(_without_values(msg), "the message")
    builder = current()
    if not builder.options.debug and builder.simulation is None:
        return
    holds = truth(cond) if mask is None else truth(cond) | ~truth(mask)
    if isinstance(msg, Text):
        everywhere = truth(convert(holds, _types.int32).min()) if holds.shape else holds
        choose(everywhere, lambda: None, lambda: _report(msg))
    builder.op("tile.assert", [holds.handle], (), {"message": message})


def _report(message: Text) -> None:
    """Shows the values in the message of a failed assertion, which itself has only fixed text."""
    if can_probe():
        parts, values = numbered(message)
        current().probe(Failure(parts, tuple(current().site.chain())), values)
    else:
        printf(joined((message, "\n")))


def _without_values(text: str) -> str:
    if not isinstance(text, Text):
        return text
    return "".join(part if isinstance(part, str) else "..." for part in text.parts)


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
