"""The source text of a jit function, parsed."""

from __future__ import annotations

import ast
import functools
import inspect
import textwrap
import tokenize
import types
from collections.abc import Callable
from typing import Any

from .._threads import cached_property, without_caches
from ..errors import CompilationError
from ._annotations import Parameter, describe_parameter
from ._scopes import local_names
from ._texts import Candidates, Place


class KernelSource:
    """A function's text, syntax tree and parameters.

    The file's lines are taken at once, so that a later edit does not change a running program.
    All else waits for its first use: a library may define thousands of kernels and run three.
    `text`, if given, stands in for the function's own.
    """

    def __init__(self, fn: Callable[..., Any], text: str | None = None) -> None:
        function = inspect.unwrap(getattr(fn, "__func__", fn))
        if not isinstance(function, types.FunctionType) or function.__code__.co_name == "<lambda>":
            raise TypeError(f"jit takes a function written with `def`, not {fn!r}")
        self.function = function
        self.name = function.__name__
        self._candidates = Candidates(function)
        self._text = text

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @property
    def filename(self) -> str:
        return self.function.__code__.co_filename

    @cached_property
    def _place(self) -> Place:
        if self._text is None:
            return self._candidates.choose()
        first = self.function.__code__.co_firstlineno
        return Place(["\n"] * (first - 1) + self._text.splitlines(keepends=True), first)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(describe_parameter, self.signature.parameters.values()))

    @cached_property
    def cells(self) -> dict[str, types.CellType]:
        """The closure's variables, by name."""
        names = self.function.__code__.co_freevars
        return dict(zip(names, self.function.__closure__ or (), strict=True))

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """The definition. Its columns are the file's, and `line_offset` makes its lines so."""
        try:
            block = "".join(inspect.getblock(self._place.lines[self._place.first_line - 1 :]))
            # Nesting an indented definition, unlike dedenting it, leaves its strings alone.
            indented = block[:1].isspace()
            found = ast.parse(("if 1:\n" if indented else "\n") + block).body
            if indented and isinstance(found[0], ast.If):
                found = found[0].body
        except (SyntaxError, tokenize.TokenError):
            found = []
        name = self.function.__code__.co_name
        if (
            found
            and isinstance(found[0], ast.FunctionDef)
            and (self._text or found[0].name == name)
        ):
            return found[0]
        if self._text is not None:
            raise CompilationError(f"the new text of {self.name} is not a valid `def` statement")
        if self._candidates.exist:
            raise CompilationError(
                f"{self.filename} has changed since Python read it, and no longer holds the text "
                f"of {self.name}. Start the program again, or reload the module."
            )
        raise CompilationError(
            f"cannot find the source of {self.name} in {self.filename}. A kernel is compiled from "
            "its text, and Python keeps none for code from exec(), standard input or (before "
            "3.13) the interactive prompt. Put the function in a file or a notebook cell."
        )

    @cached_property
    def local_names(self) -> set[str]:
        return local_names(self.tree.body)

    @property
    def line_offset(self) -> int:
        return self._place.first_line - 2

    @cached_property
    def text(self) -> str:
        """The definition from `def` on, without its indentation."""
        first, last = self.tree.lineno, self.tree.end_lineno or self.tree.lineno
        lines = self._place.lines[first + self.line_offset - 1 : last + self.line_offset]
        return textwrap.dedent("".join(lines))

    def line(self, number: int) -> str:
        """Returns one line of the function's file, as it was when the function was defined."""
        lines = self._place.lines
        return lines[number - 1].rstrip() if 0 < number <= len(lines) else ""


class JitCallable:
    """A function in the tile language. Kernels can call one, or take it as a constexpr."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        self.source = KernelSource(fn)
        functools.update_wrapper(self, fn, updated=())  # type: ignore[arg-type]
