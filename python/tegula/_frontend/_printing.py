"""Python's `print`: through a probe in the simulator, and through printf on a GPU."""

from __future__ import annotations

import functools
import importlib.util
import re
import sys
from collections.abc import Sequence
from typing import Any

from . import _ir, _types
from ._arithmetic import positions
from ._broadcast import expand
from ._builder import current
from ._convert import convert
from ._formatting import formatted, parts_of
from ._probes import Field, Print
from ._tensor import Shape, describe, emit, tensor

_MAX_PRINTF_VALUES = 32
_PRINTF_SPEC = re.compile(r"([<>]?)([-+ ]?)(#?0?\d*)(\.\d+)?([dxefg]?)")


@functools.cache
def has_numpy() -> bool:
    return importlib.util.find_spec("numpy") is not None


def can_probe() -> bool:
    """Whether values can go to Python here. Each thread runs a combining function by itself."""
    builder = current()
    return builder.simulation is not None and not builder.is_combining and has_numpy()


def numbered(text: str) -> tuple[tuple[str | Field, ...], list[tensor]]:
    """Takes the values out of a text, for a probe."""
    values: list[tensor] = []
    parts = []
    for part in parts_of(text):
        if isinstance(part, Field):
            values.append(part.value)
            part = part._replace(value=len(values) - 1)
        parts.append(part)
    return tuple(parts), values


def print_values(
    *values: Any,
    sep: str | None = None,
    end: str | None = None,
    file: Any = None,
    flush: bool = False,
) -> None:
    for name, given in (("sep", sep), ("end", end)):
        if not isinstance(given, str | None):
            raise TypeError(f"{name} must be None or a string, not {describe(given)}")
    if file is not None and not hasattr(file, "write"):
        raise TypeError(f"file must have a write method, but is {describe(file)}")
    text = formatted(
        lambda items, between, last: between.join(map(str, items)) + last,
        *(values, " " if sep is None else sep, "\n" if end is None else end),
    )
    if not can_probe():
        printf(text)
        return
    if file is None or file is sys.stdout or file is sys.stderr:
        file = "stderr" if file is sys.stderr else "stdout"
    parts, shown = numbered(text)
    current().probe(Print(parts, file), shown)


def printf(text: str) -> None:
    """Prints a text once, or once for each element of the tiles in it."""
    parts = parts_of(text)
    shapes = [part.value.shape for part in parts if isinstance(part, Field) and part.value.shape]
    for shape in dict.fromkeys(shapes or [()]):
        _print_elements(parts, shape)


def _print_elements(parts: Sequence[str | Field], shape: Shape) -> None:
    values = [
        emit("tile.program_id", (), _types.int32, (), {"axis": _ir.i32(axis)}) for axis in range(3)
    ]
    template = "pid (%u, %u, %u) "
    if shape:
        template += f"idx ({', '.join(f'%{len(str(extent - 1))}u' for extent in shape)}) "
        values += [positions(shape, axis) for axis in range(len(shape))]
    for part in parts:
        if isinstance(part, str):
            template += part.replace("%", "%%").replace("\0", "\\0")
        elif part.value.shape in ((), shape):
            conversion, value = _conversion(part)
            template += conversion
            values.append(value)
        else:
            template += "..."  # A tile of another shape gets lines of its own.
    if len(values) > _MAX_PRINTF_VALUES:
        room = _MAX_PRINTF_VALUES - 3 - len(shape)
        raise ValueError(f"a GPU prints at most {room} such values at once; use several prints")
    if shape and not template.endswith("\n"):
        template += "\n"
    operands = [expand(value, shape).handle for value in values]
    current().op("tile.printf", operands, (), {"format": _ir.string(template)})


def _conversion(field: Field) -> tuple[str, tensor]:
    """Returns printf's conversion for a field, and the value in the type that it takes."""
    value: tensor = field.value
    if value.dtype.is_ptr():
        return "%p", convert(value, _types.int64)
    match = _PRINTF_SPEC.fullmatch(field.spec)
    if match is None:
        raise ValueError(
            f"a GPU cannot print with the format {field.spec!r}; "
            "it takes a sign, a width, a precision and one of d, x, e, f and g"
        )
    align, sign, width, precision, kind = match.groups("")
    start = "%" + "-" * (align == "<") + sign.strip("-") + width
    is_wide = value.dtype.primitive_bitwidth == 64
    if value.dtype.is_floating() or kind in ("e", "f", "g"):
        digits = precision or ("" if kind else ".16" if is_wide else ".7")
        return start + digits + (kind or "g"), convert(value, _types.float64)
    is_signed = value.dtype.is_int_signed()
    kind = kind if kind == "x" else "d" if is_signed else "u"
    wide = _types.integer_type(64 if is_wide else 32, is_signed)
    return start + "ll" * is_wide + kind, convert(value, wide)
