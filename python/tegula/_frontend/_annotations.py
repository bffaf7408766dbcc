"""What the annotation of a parameter says."""

from __future__ import annotations

import inspect
import re
import typing
from typing import Any, NamedTuple

from . import _types
from ._constexpr import constexpr

NO_DEFAULT: Any = inspect.Parameter.empty

_PYTHON_TYPES = {"float": _types.float32, "bool": _types.int1}


class Parameter(NamedTuple):
    """One parameter of a jit function."""

    name: str
    default: Any  # NO_DEFAULT if there is none.
    kind: inspect._ParameterKind
    is_constexpr: bool
    is_const: bool  # Annotated `tl.const`.
    dtype: _types.dtype | None  # The type that an annotation fixes.
    python_type: str | None = None  # "int", "float" or "bool", if that is the annotation.


def describe_parameter(parameter: inspect.Parameter) -> Parameter:
    note = _without_none(parameter.annotation)
    note = note.__name__ if note is int or note is float or note is bool else note
    fixed = note if isinstance(note, _types.dtype) else None
    is_constexpr, is_const, python_type = note is constexpr, note is _types.const, None
    if note in ("int", "float", "bool"):
        # An integer's width still follows its value.
        fixed, python_type = _PYTHON_TYPES.get(note), note
    elif isinstance(note, str):
        last = note.rpartition(".")[2]
        is_constexpr, is_const = "constexpr" in note, last == "const"
        fixed = _types.BY_EXPORTED_NAME.get(last) or _type_in_text(note)
    elif fixed is None and note is not inspect.Parameter.empty:
        is_constexpr = "constexpr" in repr(note)
    name, default, kind = parameter.name, parameter.default, parameter.kind
    return Parameter(name, default, kind, is_constexpr, is_const, fixed, python_type)


def _without_none(note: Any) -> Any:
    """Turns `Optional[float]` and `float | None` into `float`, also where they are text."""
    if isinstance(note, str):
        text = re.sub(r"\s*\|\s*None$|^None\s*\|\s*", "", note.strip("'\""))
        return re.sub(r"^(?:\w+\.)?Optional\[(.*)\]$", r"\1", text)
    options = typing.get_args(note)
    others = [option for option in options if option is not type(None)]
    return others[0] if len(options) == 2 and len(others) == 1 else note


def _type_in_text(text: str) -> _types.dtype | None:
    """Reads a signature such as `*fp32`, or a postponed `tl.pointer_type(tl.float32)`."""
    _, found, pointee = text.partition("pointer_type(")
    if found:
        element = _types.BY_EXPORTED_NAME.get(pointee.rstrip(")").rpartition(".")[2])
        return element and _types.pointer_type(element)
    try:
        return _types.dtype_from_signature(text)
    except ValueError:
        return None
