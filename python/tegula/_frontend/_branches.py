"""Run-time branches, and the state of a function that passes through them.

MLIR's structured control flow has no jumps. So `break`, `continue` and `return` set flags, which
are constants until a run-time branch makes them differ, and what follows runs only if `live`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ._arithmetic import truth
from ._builder import current
from ._convert import filled
from ._ir import Block, Op, Site, Value
from ._probes import Function
from ._source import KernelSource
from ._tensor import describe, placeholder, tensor, to_tensor
from ._types import dtype
from ._values import Mismatch, Undefined, map_tensors, widened, zip_tensors

Flag = bool | tensor
NOTHING: Any = Undefined("has no value yet")


class State:
    """What a function has computed on the way to some statement."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables
        self.live: Flag = True  # No break, continue or return is under way.
        self.broke: Flag = False  # The innermost loop is being left, by break or by return.
        self.returned: Flag = False
        self.result = NOTHING

    def copy(self) -> State:
        copy = object.__new__(State)
        vars(copy).update(vars(self), variables=dict(self.variables))
        return copy

    def resume(self) -> None:
        """Notes that nothing has jumped, as is known inside a test of `live`."""
        self.live, self.broke, self.returned, self.result = True, False, False, NOTHING


class Stop(NamedTuple):
    """A place at which a debugger can stop, and what it sees there."""

    function: Function
    line: int
    block: Block
    variables: dict[str, Any]


class Frame:
    """One call of a function, which is translated in place."""

    def __init__(
        self, source: KernelSource, variables: dict[str, Any], caller: Site | None
    ) -> None:
        self.source = source
        self.caller = caller
        self.state = State(variables)
        self.constexprs = {p.name for p in source.parameters if p.is_constexpr}
        self.declared: set[str] = set()  # Annotated as constexprs ahead of their assignment.
        self.loop_depth = 0
        self.last_stop: Stop | None = None


def condition(value: Any) -> Flag:
    """Returns the truth of what `if` or `while` tests."""
    if not isinstance(value, tensor) or value._literal is not None:
        return bool(value)
    if value.numel > 1:
        raise TypeError(
            f"a condition must be a scalar, but this is a tile ({value}); "
            "use tl.where to choose element by element"
        )
    return truth(value.item() if value.shape else value)


def negation(flag: Flag) -> Flag:
    return ~flag if isinstance(flag, tensor) else not flag


class Fork:
    """An `scf.if` under construction. Its results are added once both branches are known."""

    def __init__(self, test: tensor) -> None:
        self.test = test
        self.blocks = Block(), Block()
        self._results: dict[tuple[Value, Value, dtype], tensor] = {}

    def _join(self, a: tensor, b: tensor) -> tensor:
        key = a.handle, b.handle, a.dtype
        if key not in self._results:
            self._results[key] = placeholder(a.dtype, a.shape)
        return self._results[key]

    def merge(self, a: Any, b: Any) -> Any:
        """Returns what is `a` after the first branch and `b` after the second."""
        if a is True and b is False:
            return self.test
        with current().inside(self.blocks[0]):
            first = widened(a, b)
        with current().inside(self.blocks[1]):
            second = widened(b, a)
        return zip_tensors(first, second, self._join)

    def only_from(self, branch: int, value: Any) -> Any:
        """Returns `value`, which matters only if `branch` was taken."""

        def join(x: tensor) -> tensor:
            if x._literal is not None:
                return x
            zero = filled(x.shape, 0, x.dtype)
            return self._join(zero, x) if branch else self._join(x, zero)

        return map_tensors(value, join)

    def close(self) -> None:
        builder = current()
        for index, block in enumerate(self.blocks):
            with builder.inside(block):
                builder.op("scf.yield", [b if index else a for a, b, _ in self._results])
        results = [result.handle for result in self._results.values()]
        op = Op("scf.if", [self.test.handle], results, None, self.blocks, builder.site)
        builder.block.ops.append(op)


def choose(test: tensor, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    """Translates `first() if test else second()`."""
    fork, values = Fork(test), []
    for block, arm in zip(fork.blocks, (first, second), strict=True):
        with current().inside(block):
            values.append(arm())
    try:
        result = fork.merge(*values)
    except Mismatch:
        a, b = map(describe, values)
        raise TypeError(f"a run-time condition cannot choose between {a} and {b}") from None
    fork.close()
    return result


def branch(
    frame: Frame, test: tensor, first: Callable[[], None], second: Callable[[], None]
) -> None:
    """Translates two alternatives that change the frame's state."""
    fork, before, states = Fork(test), frame.state, []
    for block, arm in zip(fork.blocks, (first, second), strict=True):
        frame.state = before.copy()
        with current().inside(block):
            arm()
        states.append(frame.state)
    a, b = states
    frame.state = merged = State(_merge_variables(fork, a, b))
    merged.live = fork.merge(a.live, b.live)
    merged.broke = fork.merge(a.broke, b.broke)
    merged.returned = fork.merge(a.returned, b.returned)
    merged.result = _merge_results(fork, a.result, b.result)
    fork.close()


def _merge_results(fork: Fork, a: Any, b: Any) -> Any:
    if a is NOTHING or b is NOTHING:
        return fork.only_from(1, b) if a is NOTHING else fork.only_from(0, a)
    try:
        return fork.merge(a, b)
    except Mismatch:
        raise TypeError(
            f"the function returns {describe(a)} on one path and {describe(b)} on another"
        ) from None


def _merge_variables(fork: Fork, a: State, b: State) -> dict[str, Any]:
    if a.returned is True and b.returned is True:
        return {}
    merged = {}
    for name in a.variables | b.variables:
        x, y = a.variables.get(name, NOTHING), b.variables.get(name, NOTHING)
        if x is y:
            merged[name] = x
        elif a.returned is True or (a.live is False and x is NOTHING):
            merged[name] = fork.only_from(1, y)
        elif b.returned is True or (b.live is False and y is NOTHING):
            merged[name] = fork.only_from(0, x)
        elif isinstance(x, Undefined) or isinstance(y, Undefined):
            merged[name] = Undefined("is not assigned in every branch of a run-time `if`")
        else:
            try:
                merged[name] = fork.merge(x, y)
            except Mismatch:
                merged[name] = Undefined(
                    f"is {describe(x)} after one branch of a run-time `if` "
                    f"and {describe(y)} after the other"
                )
    return merged


def if_live(frame: Frame, action: Callable[[], None]) -> None:
    """Translates `action` so that it is skipped after a break, continue or return."""

    def proceed() -> None:
        frame.state.resume()
        action()

    def skip() -> None:
        frame.state.live = False
        if not frame.loop_depth:
            frame.state.returned = True

    live = frame.state.live
    if live is True:
        action()
    elif live is not False:
        branch(frame, to_tensor(live), proceed, skip)
