"""Turning the library's failures into exceptions, and warning at the user's line."""

from __future__ import annotations

import enum
import os
import sys
import types
import warnings
from collections.abc import Sequence
from typing import Any

from .. import _core
from ..errors import (
    CompilationError,
    DriverError,
    KernelError,
    OutOfResources,
    SourceLocation,
    ToolError,
)

# A severity, a message, a call stack, and a remark's id and fields.
Diagnostic = tuple[str, str, Sequence[tuple[str, int, int]], str, dict[str, str]]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Status(enum.IntEnum):
    """`tegula_status` in tegula.h."""

    INVALID_ARGUMENT = 1
    COMPILATION = 2
    OUT_OF_RESOURCES = 3
    UNAVAILABLE = 4
    DRIVER = 5
    KERNEL_FAULT = 6
    TOOL = 8


def exception_for(
    status: int, message: str, diagnostics: Sequence[Diagnostic], details: Any
) -> Exception:
    """Called by the native module with the parts of `tegula_last_error()`."""
    if status == _Status.OUT_OF_RESOURCES and details:
        return OutOfResources(*details)
    if status == _Status.INVALID_ARGUMENT:
        return ValueError(message)
    if status in (_Status.UNAVAILABLE, _Status.DRIVER):
        return DriverError(message)
    if status == _Status.TOOL:
        return ToolError(message)
    first = next((each[:3] for each in diagnostics if each[0] == "error"), ("error", message, ()))
    locations = [SourceLocation(*place) for place in first[2]]
    if status != _Status.KERNEL_FAULT:
        return CompilationError(first[1], locations)
    error = KernelError(first[1], locations)
    if details:
        error.kind, error.program_id, error._parameter, offset = details
        error.offset = offset if error._parameter >= 0 else None
    return error


_core.set_exception_factory(exception_for)


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Warns at the innermost line outside tegula."""
    frame: types.FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def log(message: str) -> None:
    print(f"tegula: {message}", file=sys.stderr, flush=True)
