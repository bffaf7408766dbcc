"""Finding and parsing the source text of a jit function."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import sys
import textwrap
import tokenize
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from .._threads import cached_property, without_caches
from ..errors import CompilationError
from . import _types
from ._constexpr import constexpr

NO_DEFAULT: Any = inspect.Parameter.empty


class Parameter(NamedTuple):
    """One parameter of a jit function."""

    name: str
    default: Any  # NO_DEFAULT if there is none.
    kind: inspect._ParameterKind
    is_constexpr: bool
    is_const: bool  # Annotated `tl.const`.
    dtype: _types.dtype | None  # The type that an annotation fixes.


def _describe(parameter: inspect.Parameter) -> Parameter:
    note = parameter.annotation
    fixed = note if isinstance(note, _types.dtype) else None
    is_constexpr, is_const = note is constexpr, note is _types.const
    if isinstance(note, str):
        last = note.strip("'\"").rpartition(".")[2]
        is_constexpr, is_const = "constexpr" in note, last == "const"
        fixed = _types.BY_EXPORTED_NAME.get(last) or _type_in_text(note.strip("'\""))
    elif fixed is None and note is not inspect.Parameter.empty:
        is_constexpr = "constexpr" in repr(note)
    return Parameter(
        parameter.name, parameter.default, parameter.kind, is_constexpr, is_const, fixed
    )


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


def _command_lines() -> list[str]:
    """Returns the program that `python -c` was given, which Python keeps in its arguments."""
    if "-c" not in sys.orig_argv[:-1]:
        return []
    return sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)


def _file_lines(fn: types.FunctionType) -> list[str]:
    filename = fn.__code__.co_filename
    if filename == "<string>" and fn.__module__ == "__main__":
        return _command_lines()
    linecache.checkcache(filename)
    lines = linecache.getlines(filename, fn.__globals__)
    if not lines:
        try:  # From Python 3.13 on, inspect knows the interactive prompt's text.
            lines = inspect.findsource(fn)[0]
        except OSError:
            return []
    return lines


class KernelSource:
    """A function's text, syntax tree and parameters.

    The file's lines are taken at once, so that a later edit does not change a running program.
    All else waits for its first use: a library may define thousands of kernels and run three.
    `text`, if given, stands in for the function's own.
    """

    def __init__(self, fn: Callable[..., Any], text: str | None = None) -> None:
        function = inspect.unwrap(getattr(fn, "__func__", fn))
        if not isinstance(function, types.FunctionType) or function.__name__ == "<lambda>":
            raise TypeError(f"jit takes a function written with `def`, not {fn!r}")
        self.function = function
        self.name = function.__name__
        self.filename = function.__code__.co_filename
        self.first_line = function.__code__.co_firstlineno
        if text is None:
            self._file = _file_lines(function)
        else:
            self._file = ["\n"] * (self.first_line - 1) + text.splitlines(keepends=True)

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(_describe, self.signature.parameters.values()))

    @cached_property
    def cells(self) -> dict[str, types.CellType]:
        """The closure's variables, by name."""
        names = self.function.__code__.co_freevars
        return dict(zip(names, self.function.__closure__ or (), strict=True))

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """The definition. Its columns are the file's, and `line_offset` makes its lines so."""
        try:
            block = "".join(inspect.getblock(self._file[self.first_line - 1 :]))
            # Nesting an indented definition, unlike dedenting it, leaves its strings alone.
            indented = block[:1].isspace()
            found = ast.parse(("if 1:\n" if indented else "\n") + block).body
            if indented and isinstance(found[0], ast.If):
                found = found[0].body
        except (SyntaxError, tokenize.TokenError):
            found = []
        name = self.function.__code__.co_name
        if found and isinstance(found[0], ast.FunctionDef) and found[0].name == name:
            return found[0]
        raise CompilationError(
            f"cannot find the source of {self.name} in {self.filename}. A kernel is compiled from "
            "its text, and Python keeps none for code from exec(), standard input or (before "
            "3.13) the interactive prompt. Put the function in a file or a notebook cell."
        )

    @property
    def line_offset(self) -> int:
        return self.first_line - 2

    @cached_property
    def text(self) -> str:
        """The definition from `def` on, without its indentation."""
        first, last = self.tree.lineno, self.tree.end_lineno or self.tree.lineno
        lines = self._file[first + self.line_offset - 1 : last + self.line_offset]
        return textwrap.dedent("".join(lines))

    def line(self, number: int) -> str:
        """Returns one line of the function's file, as it was when the function was defined."""
        return self._file[number - 1].rstrip() if 0 < number <= len(self._file) else ""


class JitCallable:
    """A function in the tile language. Kernels can call one, or take it as a constexpr."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        self.source = KernelSource(fn)
        functools.update_wrapper(self, fn, updated=())  # type: ignore[arg-type]
