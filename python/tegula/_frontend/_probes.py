"""Probes: the places where a simulated kernel hands whole values to Python.

The IR holds only a probe's number and its values. What the probe means is written down here, as
plain data that pickles with the kernel, and `tegula.runtime._debugger` acts on it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..errors import SourceLocation
from ._types import dtype

Shape = tuple[int, ...]


class Simulation(NamedTuple):
    """What a translation for the simulator is asked to add."""

    checks_nan: bool = False
    stops_at_lines: bool = False


class Slot(NamedTuple):
    """The type of one of a probe's values."""

    dtype: dtype
    shape: Shape


class Field(NamedTuple):
    """A run-time value inside a text. In a probe, `value` is its place among the values."""

    value: Any
    conversion: str  # "s" or "r".
    spec: str


class Print(NamedTuple):
    parts: tuple[str | Field, ...]
    file: Any  # "stdout", "stderr", or an object with `write`.


class Failure(NamedTuple):
    """An assertion has failed, whose message holds run-time values."""

    parts: tuple[str | Field, ...]
    locations: tuple[SourceLocation, ...]


class Function(NamedTuple):
    """One call of a jit function."""

    number: int  # Tells the calls of a kernel apart.
    name: str
    module: str
    file: str
    lines: range


class Variable(NamedTuple):
    """What a debugger shows: a "value" by its place, a "constant", a "text", or a container."""

    kind: str
    content: Any


class Line(NamedTuple):
    """A statement is about to run. `line` is None after the function's last one."""

    callers: tuple[tuple[Function, int], ...]  # With the lines that they are at.
    function: Function
    line: int | None
    names: tuple[str, ...]
    changed: dict[str, Variable]


class Breakpoint(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Step(NamedTuple):
    """An op through which a bad value can pass. Values go by their names in the IR."""

    op: str
    operands: tuple[str, ...]
    results: tuple[str, ...]
    slots: tuple[Slot, ...]  # Of the results.
    numbers: tuple[int, ...] = ()  # The op's axis, order or offsets.
    locations: tuple[SourceLocation, ...] = ()


class Steps(NamedTuple):
    """Some straight-line code has run, for `TEGULA_CHECK=nan` to follow."""

    names: tuple[str, ...]  # Of the probe's values.
    views: tuple[Step, ...]  # These make more values out of those.
    steps: tuple[Step, ...]


class End(NamedTuple):
    """The program has finished."""


Action = Print | Failure | Line | Breakpoint | Steps | End


class Probe(NamedTuple):
    action: Action
    slots: tuple[Slot, ...]
