"""Reads a signature, whose entries stand in for the arguments of a launch."""

from __future__ import annotations

import ast
import functools
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import _frontend

# A quoted string, or any other single character.
_TOKEN = re.compile(r"""'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*"|.""", re.DOTALL)
_KEYWORD = re.compile(r"(\w+)\s*=\s*(.*)", re.DOTALL)
_DESCRIPTOR = re.compile(r"tensordesc<(\w+)\[([\d, ]+)\]>(?::(4|8|16))?(:nan)?")
_DIVISORS = ("16", "8", "4")
_FACTS = (*_DIVISORS, "1", "+")
_RESTRICT = re.compile(r"\s*:\s*restrict\b")

Entries = str | Sequence[Any] | Mapping[str, Any]


class Signature(NamedTuple):
    arguments: list[_frontend.Argument]  # One for each of the kernel's parameters.
    restricted: list[bool]  # For each pointer, whether it is promised to overlap no other.

    @property
    def storages(self) -> list[int]:
        """A number for each pointer. Those without a promise may share one storage."""
        return [index + 1 if promised else 0 for index, promised in enumerate(self.restricted)]


def _split(text: str) -> list[str]:
    """Splits at the commas outside brackets and strings."""
    entries, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and depth == 0:
            entries.append("")
        else:
            entries[-1] += token
    return [entry.strip() for entry in (entries if entries[-1].strip() else entries[:-1])]


def _constant(text: str, names: dict[str, Any]) -> Any:
    """Reads a literal, a type such as `fp16`, or a dotted name from the kernel's module."""
    if text.startswith("(") and text.endswith(")"):
        return tuple(_constant(item, names) for item in _split(text[1:-1]))
    first, *attributes = text.split(".")
    for read in (
        lambda: ast.literal_eval(text),
        lambda: _frontend.dtype_from_signature(text),
        lambda: _frontend.unwrap(functools.reduce(getattr, attributes, names[first])),
    ):
        try:
            return read()
        except (ValueError, SyntaxError, TypeError, KeyError, AttributeError):
            continue
    raise ValueError(f"{text!r} is not a Python literal, a type, or a name in the kernel's module")


def _scalar(text: str, parameter: _frontend.Parameter) -> _frontend.Scalar:
    name, *facts = (part.strip() for part in text.split(":"))
    try:
        dtype = _frontend.dtype_from_signature(name)
    except ValueError:
        raise ValueError(
            f"it is not a constexpr, so it takes a type such as *fp16 or i32, not {name!r}"
        ) from None
    if isinstance(dtype, _frontend.pointer_type):
        dtype = _frontend.pointer_type(dtype.element_ty, const=dtype.const or parameter.is_const)
    elif dtype.is_void() or dtype.is_fp8():
        raise ValueError(f"an argument cannot be a scalar of {name}")
    fixed = parameter.dtype
    if fixed is not None and len({t.signature.replace("*k", "*") for t in (fixed, dtype)}) > 1:
        raise ValueError(f"its annotation fixes the type {fixed.signature}, not {name}")

    is_integer = dtype.is_int() and not dtype.is_bool()
    allowed = _FACTS if is_integer else _DIVISORS if dtype.is_ptr() else ()
    for fact in facts:
        if fact not in allowed:
            choices = " or ".join(f":{each}" for each in allowed) or "no suffix"
            raise ValueError(f"{name} takes {choices}, not :{fact}")
    divisor = max((int(fact) for fact in facts if fact in _DIVISORS), default=1)
    if divisor > 1 and "1" in facts:
        raise ValueError(f"1 is not divisible by {divisor}")
    return _frontend.Scalar(
        dtype,
        divisor=divisor,
        nonnegative="+" in facts or "1" in facts,
        equals_one="1" in facts,
    )


def _descriptor(text: str) -> _frontend.Descriptor:
    if not (match := _DESCRIPTOR.fullmatch(text)):
        raise ValueError(f"a descriptor is written like tensordesc<fp16[128, 64]>, not {text!r}")
    element = _frontend.dtype_from_signature(match[1])
    block_shape = tuple(map(int, _split(match[2])))
    if not 1 <= len(block_shape) <= 5 or 0 in block_shape:
        raise ValueError("a descriptor's block has 1 to 5 positive extents")
    if match[4] and not element.is_floating():
        raise ValueError(f"padding with NaN needs a float type, not {match[1]}")
    return _frontend.Descriptor(
        element, block_shape, "nan" if match[4] else "zero", int(match[3] or 1)
    )


def _run_time(
    entry: Any, parameter: _frontend.Parameter, restricted: list[bool]
) -> _frontend.Argument:
    """Appends to `restricted` for each pointer that it reads."""
    if isinstance(entry, _frontend.dtype):
        entry = entry.signature
    if entry is None or isinstance(entry, _frontend.constexpr):
        return _frontend.Constant(_frontend.unwrap(entry))
    if isinstance(entry, tuple | list):
        items = (_run_time(item, parameter, restricted) for item in entry)
        return _frontend.Aggregate(tuple(items), getattr(entry, "_fields", None))
    if not isinstance(entry, str):
        raise ValueError(f"it takes a type such as '*fp16' or tl.int32, not {entry!r}")
    if entry == "None":
        return _frontend.Constant(None)
    if entry.startswith("(") and entry.endswith(")"):
        return _run_time(_split(entry[1:-1]), parameter, restricted)
    is_descriptor = entry.startswith("tensordesc")
    if is_descriptor or entry.startswith("*"):
        entry, promises = _RESTRICT.subn("", entry)
        restricted.append(promises > 0)
    return _descriptor(entry) if is_descriptor else _scalar(entry, parameter)


def _argument(
    entry: Any, parameter: _frontend.Parameter, names: dict[str, Any], restricted: list[bool]
) -> _frontend.Argument:
    if entry is _frontend.MISSING or (isinstance(entry, str) and entry == "constexpr"):
        if parameter.default is _frontend.NO_DEFAULT:
            raise ValueError(f"it needs a {'value' if parameter.is_constexpr else 'type'}")
        if parameter.is_constexpr or parameter.default is None:
            return _frontend.Constant(_frontend.unwrap(parameter.default))
        raise ValueError("it is not a constexpr, so it needs a type in spite of its default")
    if not parameter.is_constexpr:
        return _run_time(entry, parameter, restricted)
    value = _constant(entry, names) if isinstance(entry, str) else entry
    return _frontend.Constant(_frontend.unwrap(value))


def _separate(text: str) -> tuple[list[str], dict[str, str]]:
    """Returns the entries of a text that go by their place, and those that go by name."""
    positional: list[str] = []
    named: dict[str, str] = {}
    for entry in _split(text):
        if match := _KEYWORD.fullmatch(entry):
            if match[1] in named:
                raise ValueError(f"'{match[1]}' is given twice")
            named[match[1]] = match[2]
        elif named:
            raise ValueError(f"{entry!r} follows a named entry, so it needs a name too")
        else:
            positional.append(entry)
    return positional, named


def _bind(
    entries: Entries, constants: Mapping[str, Any], source: _frontend.KernelSource
) -> dict[str, Any]:
    """Returns the entries by name. Those that go by their place pass over the `constants`."""
    positional: Sequence[Any]
    named: Mapping[str, Any]
    if isinstance(entries, str):
        positional, named = _separate(entries)
    else:
        positional, named = ((), entries) if isinstance(entries, Mapping) else (entries, {})
    parameters = source.signature.parameters
    left = inspect.Signature([each for name, each in parameters.items() if name not in constants])
    try:
        source.signature.bind_partial(**constants)
        named = {name: entry for name, entry in named.items() if name not in constants}
        return left.bind(*positional, **named).arguments
    except TypeError as error:
        raise ValueError(f"{error}, for {source.name}({', '.join(parameters)})") from None


def read(
    entries: Entries, constants: Mapping[str, Any], source: _frontend.KernelSource
) -> Signature:
    """Raises ValueError if they do not suit the kernel. A constant overrides a named entry."""
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    if any(parameter.kind in variadic for parameter in source.parameters):
        raise ValueError(f"{source.name}() has *args or **kwargs, so it cannot be launched")

    given = _bind(entries, constants, source)
    given.update({name: _frontend.constexpr(value) for name, value in constants.items()})
    result, scope = Signature([], []), source.function.__globals__
    for parameter in source.parameters:
        entry = given.get(parameter.name, _frontend.MISSING)
        try:
            result.arguments.append(_argument(entry, parameter, scope, result.restricted))
        except ValueError as error:
            raise ValueError(f"parameter '{parameter.name}': {error}") from None
    return result
