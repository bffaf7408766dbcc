"""The exceptions that tegula raises."""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from typing import Any, NamedTuple

__all__ = [
    "AutotunerError",
    "CompilationError",
    "CompileTimeAssertionFailure",
    "DriverError",
    "KernelError",
    "OutOfResources",
    "SourceLocation",
    "TegulaError",
    "ToolError",
]


class SourceLocation(NamedTuple):
    """A place in a kernel's source. Lines and columns count from 1; column 0 means unknown.

    `text` is the source line. When it is empty the line is read from `file`.
    """

    file: str
    line: int
    column: int = 0
    function: str = ""
    text: str = ""


def _show(location: SourceLocation) -> str:
    heading = f'  File "{location.file}", line {location.line}'
    if location.function:
        heading += f", in {location.function}"
    text = (location.text or linecache.getline(location.file, location.line)).rstrip()
    code = text.lstrip()
    if not code:
        return heading
    shown = f"{heading}\n    {code}"
    offset = location.column - 1 - (len(text) - len(code))
    if 0 <= offset < len(code):
        shown += f"\n    {' ' * offset}^"
    return shown


class TegulaError(Exception):
    """The base of tegula's own exceptions."""


class _LocatedError(TegulaError):
    """An error with the chain of calls that led to it, the kernel's own line first."""

    def __init__(self, message: str, locations: Iterable[SourceLocation] = ()) -> None:
        self.message = message
        self.locations = tuple(locations)
        super().__init__(message, self.locations)

    def __str__(self) -> str:
        return "\n".join([self.message, *map(_show, self.locations)])


class CompilationError(_LocatedError):
    """A mistake in a kernel, found when compiling it."""

    @property
    def error_message(self) -> str:
        """Triton's name for `message`."""
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """A `static_assert` failed. The autotuner skips the configs that raise this."""


class KernelError(_LocatedError):
    """A fault found when running a kernel.

    `kind` names the fault ("out-of-bounds") and `program_id` the program that made it. For a bad
    access, `argument` names the tensor, and `offset` counts the bytes from its first element.
    A finding of `TEGULA_CHECK=nan` also has the `element` that went bad, and its `operands`.
    """

    kind: str | None = None
    program_id: tuple[int, int, int] | None = None
    argument: str | None = None
    offset: int | None = None
    element: tuple[int, ...] | None = None
    operands: tuple[Any, ...] | None = None
    _parameter = -1


class OutOfResources(CompilationError):
    """A kernel needs more of a resource than the GPU has. The autotuner skips such configs."""

    def __init__(self, required: int, limit: int, name: str, kernel: str = "the kernel") -> None:
        self.required, self.limit, self.name, self.kernel = required, limit, name, kernel
        unit, remedy = "", "num_warps"
        if name == "shared memory":
            unit, remedy = " bytes", "num_stages or the block sizes"
        need = f"{required}{unit} and the limit is {limit}{unit}"
        if name == "resident programs":
            remedy = "the size of the cooperative grid"
        if name == "registers" and required < 0:  # ptxas gives no figures.
            need = "more than a thread may have"
            remedy = "the block sizes, or change num_warps or maxnreg"
        super().__init__(f"out of {name}: {kernel} needs {need}; lower {remedy}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.required, self.limit, self.name, self.kernel)


class DriverError(TegulaError, RuntimeError):
    """The CUDA driver is missing or refused a request, or the GPU is not supported."""


class ToolError(TegulaError, RuntimeError):
    """ptxas could not be run, or was killed. The kernel is not at fault, and nothing is cached."""


class AutotunerError(TegulaError):
    """An autotuned kernel has no config to run."""
