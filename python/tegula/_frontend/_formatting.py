"""Strings that hold run-time values: f-strings, `str.format`, `%`, `str` and `repr`.

Python itself does the formatting. Each run-time value is given to it as a stand-in, which writes a
mark, and the result is then cut at the marks.
"""

from __future__ import annotations

import os
import re
import types
from collections.abc import Callable, Iterable
from typing import Any

from ._probes import Field
from ._tensor import tensor
from ._values import Bundle, like

_MARK = os.urandom(8).hex()  # No text of a user's holds this.
_PERCENT = re.compile(r"%([-+ #0]*)(\d*)(\.\d+)?([a-zA-Z%])")


class Text(str, Bundle):
    """A string with run-time values. While compiling, it reads as their types."""

    parts: tuple[str | Field, ...]

    def __new__(cls, parts: Iterable[str | Field]) -> Text:
        listed = tuple(parts)
        text = super().__new__(cls, "".join(_type_or_text(part) for part in listed))
        text.parts = listed
        return text

    def _with(self, **changes: Any) -> Text:
        return Text(changes["parts"])

    def __add__(self, other: str) -> str:
        return joined((self, other))

    def __radd__(self, other: str) -> str:
        return joined((other, self))


def _type_or_text(part: str | Field) -> str:
    return part if isinstance(part, str) else repr(part.value)


def parts_of(text: str) -> tuple[str | Field, ...]:
    return text.parts if isinstance(text, Text) else (text,)


class _StandIn:
    def __init__(self, value: tensor, fields: list[Field]) -> None:
        self._value, self._fields = value, fields

    def _mark(self, conversion: str, spec: str = "") -> str:
        return _mark(Field(self._value, conversion, spec), self._fields)

    def __str__(self) -> str:
        return self._mark("s")

    def __repr__(self) -> str:
        return self._mark("r")

    def __format__(self, spec: str) -> str:
        if _MARK in spec:
            raise TypeError("a format must be a constant, but this one holds a run-time value")
        if spec and self._value.dtype.is_ptr():
            raise TypeError(f"a pointer takes no format, but has {spec!r}")
        format(0.0 if self._value.dtype.is_floating() else 0, spec)  # Raises for a bad one.
        return self._mark("s", spec)


def _mark(field: Field, fields: list[Field]) -> str:
    fields.append(field)
    return f"{_MARK}{len(fields) - 1};"


def _marked(value: Any, fields: list[Field]) -> Any:
    if isinstance(value, tensor):
        return _StandIn(value, fields) if value._literal is None else value._literal
    if isinstance(value, Text):
        return "".join(p if isinstance(p, str) else _mark(p, fields) for p in value.parts)
    if isinstance(value, Bundle):
        record = type(type(value).__name__, (types.SimpleNamespace,), {})
        return record(**{name.lstrip("_"): _marked(x, fields) for name, x in vars(value).items()})
    if isinstance(value, tuple):
        return like(value, [_marked(item, fields) for item in value])
    if isinstance(value, dict):
        return {key: _marked(item, fields) for key, item in value.items()}
    return value


def formatted(function: Callable[..., str], /, *args: Any, **kwargs: Any) -> str:
    """Calls a function that makes a string. The result is a `Text` if it shows run-time values."""
    fields: list[Field] = []
    text = function(*_marked(args, fields), **_marked(kwargs, fields))
    if not fields:
        return text
    pieces = re.split(rf"{_MARK}(\d+);", text)
    parts = [fields[int(piece)] if odd % 2 else piece for odd, piece in enumerate(pieces)]
    return Text(parts) if len(parts) > 1 else text


def joined(texts: Iterable[str]) -> str:
    return formatted("".join, tuple(texts))


def replacement_field(value: Any, conversion: int, spec: str) -> str:
    """Evaluates what stands between the braces of an f-string."""
    convert: Any = {ord("s"): str, ord("r"): repr, ord("a"): ascii}.get(conversion, lambda x: x)
    return formatted(lambda shown, how: format(convert(shown), how), value, spec)


def _percent(template: str, values: Any) -> str:
    items = list(values) if isinstance(values, tuple) else [values]
    if not any(isinstance(item, _StandIn) for item in items):
        return template % values  # type: ignore[no-any-return]
    places = iter(range(len(items)))

    def take_number(match: re.Match[str]) -> str:
        """Python would want a real number for `%d`, so the stand-in is formatted here."""
        flags, width, precision, kind = match.groups("")
        place = None if kind == "%" else next(places, None)
        if place is None or kind in "sra" or not isinstance(items[place], _StandIn):
            return match[0]
        if kind in "diu":
            kind, precision = ("f", ".0") if items[place]._value.dtype.is_floating() else ("d", "")
        options = "".join(flag for flag in "-+ #0" if flag in flags).replace("-", "<")
        items[place] = format(items[place], options + width + precision + kind)
        return "%s"

    return _PERCENT.sub(take_number, template) % tuple(items)


def modulo(left: Any, right: Any) -> Any:
    """Python's `%`."""
    return formatted(_percent, left, right) if isinstance(left, str) else left % right
