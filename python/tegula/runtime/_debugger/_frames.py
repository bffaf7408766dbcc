"""Real Python frames that mirror a simulated program, for pdb and other debuggers to stop in.

Each call of a jit function gets a stand-in, with its name, file, lines and variables. The simulator
runs on another thread, and tells the stand-ins which line to go to and whom to call. They obey
through functions written in C, so a debugger sees the kernel's lines and nothing else.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import contextvars
import functools
import inspect
import operator
import queue
import sys
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any

from ..._frontend._probes import Function, Line, Variable
from ...errors import KernelError
from ._values import plain

ProgramId = tuple[int, int, int]

# What a stand-in does at each line. The string becomes the `_Orders`. The loop must jump back from
# a line: from nowhere to nowhere counts as a line for the pdb of Python 3.14.
_AT_A_LINE = """
if "orders".line == {line}:
    "orders".drain("orders".map("orders".call, "orders".iter("orders".take, None)))
    if "orders".returns:
        return
    continue
"""


class _Orders:
    """What the stand-ins read. They call each item of `queue`, and None ends their line."""

    call = operator.methodcaller("__call__")
    map, iter = map, iter

    def __init__(self) -> None:
        self.queue: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self.take = self.queue.get
        self.drain: Any = functools.partial(collections.deque, maxlen=0)
        self.line = 0
        self.returns = False


def _place(node: ast.AST, line: int) -> None:
    for part in ast.walk(node):
        if hasattr(part, "lineno"):
            vars(part).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)


@functools.lru_cache(maxsize=64)
def _stand_in(name: str, file: str, lines: range) -> types.CodeType:
    """Returns code that can run the lines of a function in any order."""
    module: Any = ast.parse("def stand_in():\n while True: pass")
    # Code at line -1 has no line at all, so a debugger does not stop where the next one is chosen.
    _place(module, -1)
    definition, loop = module.body[0], module.body[0].body[0]
    definition.name = name
    definition.lineno = definition.end_lineno = lines.start
    loop.body = []
    for line in lines:
        choice: Any = ast.parse(_AT_A_LINE.format(line=line)).body[0]
        _place(choice, -1)
        for statement in choice.body:
            _place(statement, line)
        loop.body.append(choice)
    constants = compile(module, file, "exec", dont_inherit=True).co_consts
    code = next(each for each in constants if isinstance(each, types.CodeType))
    # Without these flags, the frame's variables are a dict that we can change.
    return code.replace(co_flags=code.co_flags & ~(inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS))


class _Shown:
    """Stands for a value that only the compiler has, such as a jit function."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _build(variable: Variable, values: Sequence[Any]) -> Any:
    kind, content = variable
    if kind == "value":
        return plain(values[content])
    if kind == "tuple":
        return tuple(_build(item, values) for item in content)
    if kind == "record":
        name, fields = content
        record: Any = collections.namedtuple(name, fields, rename=True)  # type: ignore[misc]
        return record(*(_build(field, values) for field in fields.values()))
    return _Shown(content) if kind == "text" else content


def _raising(error: BaseException) -> Callable[[], None]:
    """Returns a function that raises `error`, and has no frame for a debugger to show."""
    finished = (None for _ in ())
    finished.close()
    return functools.partial(finished.throw, error)


class _Abandoned(Exception):
    """The debugger has quit, so the simulation must end."""


class Frames:
    """The stand-ins of one launch. All methods but `mirror` are for the simulator's thread."""

    def __init__(self) -> None:
        self._orders = _Orders()
        self._replies: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._stack: list[tuple[ProgramId, Function]] = []
        # For each running program and each of its calls, the variables and the kernel's names.
        self._scopes: dict[ProgramId, dict[Function, tuple[dict[str, Any], set[str]]]] = {}

    def mirror(self, simulate: Callable[[], None]) -> None:
        """Runs `simulate` on another thread, and the stand-ins on this one."""
        orders = self._orders

        def work() -> None:
            try:
                with contextlib.suppress(_Abandoned):
                    simulate()
                    self._return_to(0)
            except BaseException as error:
                # Raised among the stand-ins, it leaves their variables for a post-mortem.
                if isinstance(error, KernelError):
                    error.__traceback__ = None
                orders.queue.put(_raising(error))
            orders.queue.put(None)

        thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
        thread.start()
        try:
            orders.drain(map(orders.call, iter(orders.take, None)))
        finally:
            self._replies.put(False)
            thread.join()

    def run(self, order: Callable[[], Any] | None) -> None:
        """Has the innermost stand-in carry out an order, and waits until it is ready for more."""
        self._orders.queue.put(order)
        self._orders.queue.put(functools.partial(self._replies.put, True))
        if not self._replies.get():
            raise _Abandoned

    def _scope(self, program: ProgramId, function: Function) -> tuple[dict[str, Any], set[str]]:
        return self._scopes.setdefault(program, {}).setdefault(function, ({}, set()))

    def _return_to(self, depth: int) -> None:
        self._orders.returns = True
        while len(self._stack) > depth:
            self._stack.pop()
            self.run(None)
        self._orders.returns = False

    def _call(self, program: ProgramId, function: Function, line: int) -> None:
        code = _stand_in(function.name, function.file, function.lines)
        constants = [self._orders if each == "orders" else each for each in code.co_consts]
        module = sys.modules.get(function.module)
        scopes = vars(module) if module else {}, self._scope(program, function)[0]
        self._stack.append((program, function))
        self._orders.line = line
        self.run(functools.partial(exec, code.replace(co_consts=tuple(constants)), *scopes))

    def reach(self, place: Line, values: Sequence[Any], program: ProgramId) -> None:
        """Brings the stand-ins to a line, where a debugger may keep them."""
        variables, names = self._scope(program, place.function)
        wanted = [*place.callers, (place.function, place.line or place.function.lines[-1])]
        depth = 0
        for running, (function, _) in zip(self._stack, wanted, strict=False):
            if running != (program, function):
                break
            depth += 1
        self._return_to(depth)

        for name in names.difference(place.names):
            variables.pop(name, None)
        names.clear()
        names.update(place.names)
        variables.update({name: _build(each, values) for name, each in place.changed.items()})
        if depth == len(wanted) and place.line:
            self._orders.line = place.line
            self.run(None)
        for function, line in wanted[depth:]:
            self._call(program, function, line)

    def finish(self, program: ProgramId) -> None:
        if self._scopes.pop(program, None) and self._stack and self._stack[0][0] == program:
            self._return_to(0)
