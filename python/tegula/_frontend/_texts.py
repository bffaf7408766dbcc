"""Finding the text that Python compiled a function from.

Python keeps no copy of it, and the file may have been edited since. So a text that is in doubt
counts only if compiling it gives the function's own bytecode.
"""

from __future__ import annotations
import __future__

import contextlib
import functools
import importlib.machinery
import inspect
import linecache
import os
import re
import sys
import time
import types
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from ._constexpr import same_constant

Lines = list[str]

# A file that last changed before this time has not changed since the program read it.
_SETTLED = time.time() - 3600
_versions: dict[str, list[Lines]] = {}  # The texts that each file has had, the newest first.


class Place(NamedTuple):
    lines: Lines  # Of the whole file. There are none if the text is lost.
    first_line: int


class Candidates:
    """The texts that a function may come from, taken when it is made a jit function."""

    def __init__(self, function: types.FunctionType) -> None:
        self._code = function.__code__
        filename = self._code.co_filename
        self._current = _read(function)
        if filename == "<string>":
            self._texts = [self._current, *_command_lines()]
            self._is_certain = self._is_rewritten = False
            return
        versions = _versions.setdefault(filename, [])
        if self._current and self._current not in versions:
            versions.insert(0, self._current)
        self._texts = [self._current, *versions]
        self._is_certain = bool(self._current) and not _may_have_changed(filename)
        # An import hook, such as pytest's, changes the bytecode, which then proves nothing.
        loader = function.__globals__.get("__loader__")
        self._is_rewritten = type(loader) not in (importlib.machinery.SourceFileLoader, type(None))

    @property
    def exist(self) -> bool:
        return self._code.co_filename != "<string>" and any(self._texts)

    def choose(self) -> Place:
        line = self._code.co_firstlineno
        if self._is_certain:
            return Place(self._current, line)
        flags = self._code.co_flags & __future__.annotations.compiler_flag
        for lines in self._texts:
            functions = _functions_in("".join(lines), flags)
            if found := [code.co_firstlineno for code in functions if _same_code(code, self._code)]:
                return Place(lines, min(found, key=lambda start: abs(start - line)))
        return Place(self._current if self._is_rewritten else [], line)


def _read(function: types.FunctionType) -> Lines:
    filename = function.__code__.co_filename
    linecache.checkcache(filename)
    if lines := linecache.getlines(filename, function.__globals__):
        return lines
    try:  # From Python 3.13 on, inspect knows the interactive prompt's text.
        return inspect.findsource(function)[0]
    except OSError:
        return []


def _command_lines() -> Iterator[Lines]:
    """Yields each argument that may be the program of `python -c`, joined to the flag or not."""
    for argument in sys.orig_argv[1:]:
        yield re.sub(r"^-[A-Za-z]*?c", "", argument).splitlines(keepends=True)


def _may_have_changed(filename: str) -> bool:
    # A notebook puts its cells into linecache, with no time of modification.
    entry = linecache.cache.get(filename, ())
    if len(entry) > 1 and entry[1] is None:
        return False
    try:
        return os.stat(filename).st_ctime > _SETTLED
    except OSError:
        return False


@functools.lru_cache(maxsize=8)
def _functions_in(text: str, flags: int) -> list[types.CodeType]:
    found: list[types.CodeType] = []
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has shown them already.
        found.append(compile(text, "<text>", "exec", flags, dont_inherit=True))
    for code in found:  # The list grows with what is nested in its items.
        found += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
    return found


def _same_code(a: object, b: object) -> bool:
    """Compares two code objects, or constants of them, but for their place in the file."""
    if not isinstance(a, types.CodeType) or not isinstance(b, types.CodeType):
        return same_constant(a, b)
    fields = "co_name", "co_code", "co_names", "co_varnames", "co_freevars", "co_cellvars"
    return (
        all(getattr(a, field) == getattr(b, field) for field in fields)
        and len(a.co_consts) == len(b.co_consts)
        and all(map(_same_code, a.co_consts, b.co_consts))
    )
