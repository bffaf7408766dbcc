"""Calls of plain Python functions while compiling, and how a launch learns that they are stale.

Most such functions compute from their arguments, and from globals that hold numbers or other such
functions. Their bytecode shows that, and a launch only checks that those globals are the same.
Any other function may read anything: an attribute, a list, the environment. It is called again at
each launch, and the kernel is current for as long as the result is the same.
"""

from __future__ import annotations

import builtins
import dis
import functools
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

from ._builder import ACTIVE, Builder, current
from ._constexpr import constexpr, same_constant
from ._names import admit, is_ours
from ._reads import MISSING, Reads
from ._source import JitCallable
from ._tensor import tensor
from ._types import dtype
from ._values import Bundle, tensors_in

_SCALARS = (int, float, bool, complex, str, bytes, type(None))
_PURE_BUILTINS = (
    *(abs, all, any, bin, callable, chr, divmod, format, hex, isinstance, len, max, min, ord, pow),
    *(repr, round, sorted, sum),
)


def call_python(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls `function`, and records all that the result depends on."""
    builder = current()
    scan = _Scan()
    if scan.covers((function, *args, *kwargs.values())):
        builder.reads.add(scan.reads)
        return admit(function(*args, **kwargs))

    options, site, call = builder.options, builder.site, builder.call

    def outcome() -> Any:
        scratch = Builder(options, site, call)
        token = ACTIVE.set(scratch)
        try:
            return admit(function(*args, **kwargs)), scratch.block.ops, scratch.constants
        except Exception as error:  # Compiling again will report it at the user's line.
            return error
        finally:
            ACTIVE.reset(token)

    count = len(builder.block.ops)
    result = admit(function(*args, **kwargs))
    has_built = len(builder.block.ops) != count or tensors_in(result)
    then: Any = outcome() if has_built else (result, [], {})

    def read() -> Any:
        now = outcome()
        try:
            return result if _equivalent(now, then) else _Differs(now)
        except (RecursionError, TypeError):
            return _Differs(now)

    name = f"{getattr(function, '__name__', 'a function')}()"
    key = tuple(repr(x) if type(x) in _SCALARS else id(x) for x in (*args, *kwargs.values()))
    builder.reads.call((id(function), key, *kwargs), name, read, result)
    return result


class _Differs:
    """The outcome of a call that is not the same as before, whatever `==` may say."""

    def __init__(self, outcome: Any) -> None:
        self.shown = outcome if isinstance(outcome, Exception) else outcome[0]

    def __repr__(self) -> str:
        return repr(self.shown)


def _equivalent(a: Any, b: Any) -> bool:
    """Compares by type and contents, since each call may make new objects."""
    if a is b:
        return True
    if type(a) is not type(b) or isinstance(a, (type, types.ModuleType)):
        return False
    if isinstance(a, _SCALARS):
        return same_constant(a, b)
    first, second = _parts(a), _parts(b)
    return len(first) == len(second) and all(map(_equivalent, first, second))


def _parts(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return value
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, JitCallable):
        return [value.fn]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [id(value.__code__), cells, value.__defaults__, value.__kwdefaults__]
    # This is what copying or pickling the object would take.
    return [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]


class _Scan:
    """Follows the names in some functions, for as long as they lead to what cannot change."""

    def __init__(self) -> None:
        self.reads = Reads()
        self._seen: set[int] = set()
        self._namespaces: list[dict[str, Any]] = []  # Of the modules and functions reached.
        self._attributes: set[str] = set()

    def covers(self, values: tuple[Any, ...]) -> bool:
        """Says whether `reads` has everything that the functions among `values` may read."""
        while values:
            if not all(map(self._is_fixed, values)):
                return False
            # A module may be passed around, so any function may take any attribute of it.
            count = len(self.reads.items)
            for namespace in self._namespaces:
                for name in self._attributes & namespace.keys():
                    self.reads.item(namespace, name)
            values = tuple(value for _, _, value in self.reads.items[count:])
        return True

    def _is_fixed(self, value: Any) -> bool:
        kind = type(value)
        if kind in _SCALARS or isinstance(value, (dtype, tensor, Bundle, JitCallable)):
            return True
        if kind is constexpr:
            return self._is_fixed(value.value)
        if isinstance(value, (tuple, frozenset)):
            return _has_no_methods(kind) and all(map(self._is_fixed, value))
        if kind is types.ModuleType:
            if is_ours(value.__name__) or value is math:
                return True
            self._namespaces.append(vars(value))
            return "__getattr__" not in vars(value)
        if kind not in (types.FunctionType, types.BuiltinFunctionType, type):
            return False
        if is_ours(value.__module__) or value.__module__ == "math":
            return True
        if kind is types.FunctionType:
            return self._follow(value)
        return value in _PURE_BUILTINS or (kind is type and value.__module__ == "builtins")

    def _follow(self, function: types.FunctionType) -> bool:
        if id(function) in self._seen:
            return True
        self._seen.add(id(function))
        code = function.__code__
        names = _names_in(code)
        if names is None:
            return False
        globals_, attributes = names
        self._attributes.update(attributes)
        self._namespaces.append(vars(function))
        found = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        found += map(self.reads.cell, function.__closure__ or (), code.co_freevars)
        for name in globals_:
            value = self.reads.item(function.__globals__, name)
            found.append(vars(builtins).get(name) if value is MISSING else value)
        return all(map(self._is_fixed, found))


def _has_no_methods(kind: type) -> bool:
    """Says whether `kind` is `tuple`, `frozenset` or a named tuple with nothing but fields."""
    fields = vars(kind).get("_fields")
    if fields is None:
        return kind in (tuple, frozenset)
    return all(name.startswith("_") or name in fields for name in vars(kind))


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _nested(inner)


@functools.lru_cache(maxsize=256)
def _names_in(code: types.CodeType) -> tuple[list[str], list[str]] | None:
    """Returns the globals and the attributes that `code` names, or None if it may hide some."""
    globals_, attributes = [], []
    for step in (step for inner in _nested(code) for step in dis.get_instructions(inner)):
        if step.opname in ("IMPORT_NAME", "MATCH_CLASS", "STORE_GLOBAL", "STORE_ATTR"):
            return None
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            globals_.append(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            attributes.append(step.argval)
    return None if any(name.startswith("__") for name in attributes) else (globals_, attributes)
