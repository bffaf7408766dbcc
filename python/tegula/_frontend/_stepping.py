"""`breakpoint()`, and the probe before each statement that lets a debugger step.

Only a kernel that reaches a `breakpoint()` gets those probes, in a second translation.
"""

from __future__ import annotations

import ast
from typing import Any

from ._branches import Frame, Stop
from ._builder import current
from ._formatting import Text
from ._names import is_ours
from ._printing import has_numpy
from ._probes import Breakpoint, Function, Line, Variable
from ._tensor import tensor
from ._types import dtype
from ._values import Bundle, Undefined, tensors_in, to_constant


def stop(*args: Any, **kwargs: Any) -> None:
    """What `breakpoint()` means in a kernel."""
    builder = current()
    if builder.simulation is None:
        raise ValueError(
            "breakpoint() cannot stop a GPU; launch the kernel on CPU tensors to debug it"
        )
    if builder.is_combining:
        raise ValueError("breakpoint() cannot stop in a combining function; print works there")
    if not has_numpy():
        raise ValueError("breakpoint() shows tiles as arrays, and so needs NumPy")
    args, kwargs = to_constant(args), {name: to_constant(x) for name, x in kwargs.items()}
    if tensors_in((*args, *kwargs.values())):
        raise TypeError("breakpoint() takes only constants; the debugger has every variable")
    builder.probe(Breakpoint(args, kwargs))


def _variable(value: Any, values: list[tensor]) -> Variable:
    if isinstance(value, tensor):
        if value._literal is not None:
            return Variable("constant", value._literal)
        values.append(value)
        return Variable("value", len(values) - 1)
    if isinstance(value, Text):
        return Variable("text", repr(value))
    if isinstance(value, Bundle) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        fields = vars(value) if isinstance(value, Bundle) else value._asdict()  # type: ignore[attr-defined]
        parts = {name.lstrip("_"): _variable(part, values) for name, part in fields.items()}
        return Variable("record", (type(value).__name__, parts))
    if isinstance(value, tuple):
        return Variable("tuple", tuple(_variable(item, values) for item in value))
    if type(value) in (type(None), bool, int, float, str) or isinstance(value, dtype):
        return Variable("constant", value)
    return Variable("text", repr(value))


def _function(frame: Frame) -> Function:
    source = frame.source
    first, last = source.tree.lineno, source.tree.end_lineno or source.tree.lineno
    lines = range(first + source.line_offset, last + source.line_offset + 1)
    number = len(current().probes)
    return Function(number, source.name, source.function.__module__, source.filename, lines)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def before_statement(frame: Frame, node: ast.stmt) -> None:
    """Hands over the line and the variables, if the kernel is being stepped through."""
    builder = current()
    if not (builder.simulation and builder.simulation.stops_at_lines) or builder.is_combining:
        return
    source = frame.source
    if is_ours(source.function.__module__) or _is_docstring(node):
        return
    variables = {
        name: value
        for name, value in frame.state.variables.items()
        if not isinstance(value, Undefined)
    }
    # Within a block the last probe is sure to have run, so what it showed need not be sent again.
    last = frame.last_stop
    known = last.variables if last and last.block is builder.block else {}
    values: list[tensor] = []
    changed = {
        name: _variable(value, values)
        for name, value in variables.items()
        if name not in known or known[name] is not value
    }
    function = last.function if last else _function(frame)
    line = node.lineno + source.line_offset
    frame.last_stop = Stop(function, line, builder.block, variables)
    stops = [caller.last_stop for caller in builder.frames[:-1]]
    callers = tuple((each.function, each.line) for each in stops if each)
    # The `return` that ends every function has the place of its `def`.
    has_ended = (node.lineno, node.col_offset) == (source.tree.lineno, source.tree.col_offset)
    action = Line(callers, function, None if has_ended else line, tuple(variables), changed)
    builder.probe(action, values)
