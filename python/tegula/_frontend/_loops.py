"""Run-time loops.

A loop carries the variables that exist before it and that its body assigns. The body is translated
once, into a block. Only then is the op chosen: `scf.for`, which can be pipelined, for a range that
nothing leaves early, and `scf.while` otherwise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _ranges, _types
from ._arithmetic import promote, select
from ._branches import NOTHING, Flag, Frame, State, choose, negation
from ._builder import current
from ._convert import convert, filled
from ._ir import Block, Op, Value
from ._tensor import Sign, describe, dtype_of, is_integer_scalar, placeholder, tensor, to_tensor
from ._values import Mismatch, Undefined, map_tensors, tensors_in, to_run_time, widened, zip_tensors


class _Carried:
    """A value on entry to a loop, at the top and at the end of its body, and after it."""

    def __init__(self, initial: tensor) -> None:
        self.initial = initial
        self.top = self.end = placeholder(initial.dtype, initial.shape)
        self.result = placeholder(initial.dtype, initial.shape)


class _Loop:
    def __init__(self, frame: Frame, names: list[str]) -> None:
        self.frame = frame
        self.names = names
        self.before = frame.state
        self.body = Block()
        self.carried: dict[Value, _Carried] = {}  # By the value at the top of the body.
        self.tops: dict[str, Any] = {}
        self.leaving: _Carried | None = None
        self.left_only_by_return = False
        frame.state = self.before.copy()
        for name in names:
            value = frame.state.variables.pop(name, NOTHING)
            if not isinstance(value, Undefined):
                value = value if name in frame.constexprs else to_run_time(value)
                self.tops[name] = map_tensors(value, lambda x: self.carry(x).top)
        frame.state.variables.update(self.tops)

    def carry(self, initial: tensor, end: tensor | None = None) -> _Carried:
        carried = _Carried(initial)
        if end is not None:
            carried.end = end
        self.carried[carried.top.handle] = carried
        return carried

    def translate(self, body: Callable[[], None], test: Block | None = None) -> None:
        """Translates the body, and leaves the frame as it is after the loop."""
        self.frame.loop_depth += 1
        with current().inside(self.body):
            body()
        self.frame.loop_depth -= 1
        end, after = self.frame.state, self.before
        self.frame.state = after
        for name in self.names:
            if name not in self.tops:
                after.variables[name] = Undefined("is first assigned in a loop; set it before")
            elif end.returned is not True:
                after.variables[name] = self._connect(name, end, test)
        if end.broke is not False:
            self.leaving = self.carry(to_tensor(False), to_tensor(end.broke))
        if end.returned is not False:
            self.left_only_by_return = end.broke is end.returned
            after.returned = self.carry(to_tensor(False), to_tensor(end.returned)).result
            after.result = map_tensors(
                end.result, lambda x: self.carry(filled(x.shape, 0, x.dtype), x).result
            )

    def _connect(self, name: str, end: State, test: Block | None) -> Any:
        """Feeds a variable's value back to the top. Returns its value after the loop."""

        def feed(top: tensor, end: tensor) -> tensor:
            if top.handle not in self.carried:
                raise Mismatch
            self.carried[top.handle].end = end
            return top

        def afterwards(top: tensor) -> tensor:
            carried = self.carried[top.handle]
            return carried.initial if carried.end is top else carried.result

        top, value = self.tops[name], end.variables.get(name, NOTHING)
        try:
            with current().inside(self.body):
                return map_tensors(zip_tensors(top, widened(value, top), feed), afterwards)
        except Mismatch:
            pass
        now = value.reason if isinstance(value, Undefined) else f"is {describe(value)}"
        problem = f"is {describe(top)} before the loop, but at the end of its body it {now}"
        if not isinstance(top, tensor) or self._is_read(top, end, test):
            raise TypeError(
                f"{name} {problem}; a loop cannot change a variable's type or a constant"
            )
        # The body only reuses the name.
        return Undefined(problem)

    def _is_read(self, top: tensor, end: State, test: Block | None) -> bool:
        ops = [*self.body.walk(), *(test.walk() if test else ())]
        if any(top.handle in op.operands and not current().only_watches(op) for op in ops):
            return True
        kept = tensors_in((*end.variables.values(), end.result))
        return any(x.handle is top.handle for x in kept)

    def _close_body(self) -> list[_Carried]:
        carried = list(self.carried.values())
        self.body.arguments += [value.top.handle for value in carried]
        with current().inside(self.body):
            current().op("scf.yield", [value.end.handle for value in carried])
        return carried

    def emit_for(self, index: tensor, bounds: list[tensor], loop: _ranges.range) -> None:
        builder = current()
        self.body.arguments.append(index.handle)
        carried = self._close_body()
        operands = [x.handle for x in (*bounds, *(value.initial for value in carried))]
        results = [value.result.handle for value in carried]
        op = Op("scf.for", operands, results, loop._attributes, [self.body], builder.site)
        builder.block.ops.append(op)

    def emit_while(self, test: Block, holds: Flag) -> None:
        """`test` computes `holds`. Like the body, it reads the values at the top."""
        builder = current()

        def evaluate() -> Flag:
            builder.block.ops += test.ops
            return holds

        carried = self._close_body()
        # Sibling regions may use the same names, so both blocks get the same arguments.
        with builder.inside(Block(self.body.arguments)) as head:
            go = choose(self.leaving.top, lambda: False, evaluate) if self.leaving else evaluate()
            builder.op("scf.condition", [to_tensor(go).handle, *head.arguments])
        operands = [value.initial.handle for value in carried]
        results = [value.result.handle for value in carried]
        builder.block.ops.append(
            Op("scf.while", operands, results, None, [head, self.body], builder.site)
        )

    def finish(self) -> Flag:
        """Passes on a return from inside the loop. Returns whether the loop was left early."""
        state = self.frame.state
        state.live, state.broke = negation(state.returned), state.returned
        return self.leaving.result if self.leaving else False


def while_loop(
    frame: Frame, names: list[str], test: Callable[[], Flag], body: Callable[[], None]
) -> Flag:
    """Returns whether the loop was left by `break` or `return`."""
    loop = _Loop(frame, names)
    with current().inside(Block()) as head:
        holds = test()
    if holds is False:
        frame.state = loop.before
        return False
    loop.translate(body, head)
    loop.emit_while(head, holds)
    if holds is True and loop.left_only_by_return:
        frame.state.returned = True
    return loop.finish()


def range_loop(
    frame: Frame, names: list[str], over: _ranges.range, body: Callable[[tensor], None]
) -> Flag:
    """Returns whether the loop was left by `break` or `return`."""
    index_type = _types.int32
    for bound in (over.start, over.stop, over.step):
        if not is_integer_scalar(bound):
            raise TypeError(f"range takes integer scalars, not {describe(bound)}")
        index_type = promote(index_type, dtype_of(bound))
    # The count is signed, so unsigned bounds need the wider type.
    count_type = _types.int32 if index_type == _types.int32 else _types.int64
    given = (over.start, over.stop, over.step)
    if index_type == _types.uint64:
        bounds, to_index = _count_trips(*map(to_tensor, given))
    else:
        bounds, to_index = _count_upwards(*(convert(n, count_type) for n in given))

    loop = _Loop(frame, names)
    counter = _Carried(bounds[0])
    loop.translate(lambda: body(convert(to_index(counter.top), index_type)))
    if loop.leaving is None:
        loop.emit_for(counter.top, bounds, over)
        return loop.finish()
    loop.carried[counter.top.handle] = counter
    first, last, stride = bounds
    remains = loop.carry(first < last)
    with current().inside(loop.body):
        # The next counter may wrap, so the distance decides whether it is needed.
        unsigned = _types.uint32 if count_type == _types.int32 else _types.uint64
        remains.end = convert(last - counter.top, unsigned) > convert(stride, unsigned)
        counter.end = counter.top + stride
    loop.emit_while(Block(), remains.top)
    return loop.finish()


def _refuse_zero(step: tensor) -> None:
    if step._literal == 0:
        raise ValueError("the step of a range cannot be zero")


def _count_upwards(
    start: tensor, stop: tensor, step: tensor
) -> tuple[list[tensor], Callable[[tensor], tensor]]:
    """Returns bounds with a positive step, and the map from their counter to the range's index."""
    _refuse_zero(step)
    if step._sign == Sign.POSITIVE:
        return [start, stop, step], lambda counter: counter
    if step._literal is not None:
        mirror = start + stop
        return [stop, start, -step], lambda counter: mirror - counter
    # With a step of zero there are no iterations.
    stop = select(step == 0, start, stop)
    if step._sign == Sign.NONNEGATIVE:
        # The stand-in for zero is a multiple of 16, which keeps the step's divisibility.
        return [start, stop, select(step == 0, 16, step)], lambda counter: counter
    down, mirror = step < 0, start + stop
    size = select(step == 0, 16, select(down, -step, step))
    bounds = [select(down, stop, start), select(down, start, stop), size]
    return bounds, lambda counter: select(down, mirror - counter, counter)


def _count_trips(
    start: tensor, stop: tensor, step: tensor
) -> tuple[list[tensor], Callable[[tensor], tensor]]:
    """The same where a bound is a uint64. No type holds both that and a negative bound."""
    _refuse_zero(step)
    first, last, stride = (convert(n, _types.uint64) for n in (start, stop, step))
    down = step < 0
    rises = select((start < 0) == (stop < 0), first < last, start < 0)
    falls = select((start < 0) == (stop < 0), last < first, stop < 0)
    size = select(step == 0, 1, select(down, 0 - stride, stride))
    later = (select(down, first - last, last - first) - 1) // size
    # No program lives to see the end of a loop that is longer than this.
    trips = convert(select(later < 2**62, later + 1, 2**62), _types.int64)
    trips = select(select(down, falls, rises) & (step != 0), trips, 0)
    bounds = [convert(n, _types.int64) for n in (0, trips, 1)]
    return bounds, lambda counter: first + convert(counter, _types.uint64) * stride
