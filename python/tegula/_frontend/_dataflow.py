"""Adds the probes of `TEGULA_CHECK=nan` to a translated kernel.

The kernel computes as always. After each stretch of straight-line code a probe hands over its
values, with a list of its ops, along which Python then follows each bad element. Ops that no bad
element can reach, or that lead to no store, are left out.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from . import _types
from ._builder import current
from ._ir import Block, Op, Site, Value
from ._probes import Slot, Step, Steps
from ._tensor import tensor

VIEWS = ("tile.splat", "tile.broadcast", "tile.reshape", "tile.permute", "tile.window", "tile.hint")
_AS_IF_STORED = "stored"  # Like "copy", this op never gets into the IR.
WRITES = (
    "tile.store",
    "tile.descriptor_store",
    "tile.atomic_rmw",
    "tile.atomic_cas",
    _AS_IF_STORED,
)
# These only pass on what they are given.
PASSING = (
    *(*VIEWS, *WRITES, "copy", "arith.select", "arith.bitcast"),
    *("tile.gather", "tile.load", "tile.descriptor_load"),
)
# A zero, or for `|` all ones, decides the result whatever the other operand is.
ABSORBING = {"arith.andi": 0, "arith.muli": 0, "arith.ori": -1}

_DTYPES = {dtype._mlir: dtype for dtype in reversed(_types.BY_EXPORTED_NAME.values())}


def _slot(value: Value) -> Slot:
    match = re.fullmatch(r"tensor<((?:\d+x)+)(.+)>", value.type)
    extents, element = match.groups() if match else ("", value.type)
    name = element.replace("!tile.ptr<", "").rstrip(">")
    dtype = _DTYPES.get(name, _types.void)
    shape = tuple(map(int, extents.split("x")[:-1]))
    return Slot(dtype if name == element else _types.pointer_type(dtype), shape)


def _names(values: Sequence[Value]) -> tuple[str, ...]:
    return tuple(value.name for value in values)


def _copy(sources: Sequence[Value], targets: Sequence[Value], site: Site) -> Op:
    return Op("copy", sources, targets, None, (), site)


def _entering(op: Op) -> list[Op]:
    """Returns the copies that a loop makes before its first iteration."""
    if op.name == "scf.for":
        initial = [*op.operands[3:]]
        return [_copy(initial * 2, [*op.regions[0].arguments[1:], *op.results], op.site)]
    return [_copy(op.operands, op.regions[0].arguments, op.site)] if op.name == "scf.while" else []


def _leaving(op: Op, parent: Op) -> Op:
    """Returns the copy that the last op of a region makes."""
    values = [*op.operands[op.name == "scf.condition" :]]
    if parent.name == "scf.if":
        return _copy(values, parent.results, op.site)
    if parent.name == "scf.for":
        carried = parent.regions[0].arguments[1:]
    else:
        carried = parent.regions[op.name == "scf.condition"].arguments
    return _copy(values * 2, [*carried, *parent.results], op.site)


def _repeat_atomic_sums(block: Block) -> None:
    """Lets the check see the sums that are made in memory, as additions that it takes as stored."""
    ops = []
    for op in block.ops:
        ops.append(op)
        for region in op.regions:
            _repeat_atomic_sums(region)
        if op.name == "tile.atomic_rmw" and "fadd" in str((op.attributes or {})["kind"]):
            pointer, value, *mask = op.operands
            total = current().value(value.type)
            ops.append(Op("arith.addf", [*op.results, value], [total], None, (), op.site))
            ops.append(Op(_AS_IF_STORED, [pointer, total, *mask], (), None, (), op.site))
    block.ops = ops


def _stretches(block: Block, parent: Op | None) -> Iterator[tuple[Block, int, list[Op]]]:
    """Yields runs of ops, each with the place of its probe: before the op that ends it."""
    ops: list[Op] = []
    for index, op in enumerate(block.ops):
        if op.name in ("scf.yield", "scf.condition") and parent:
            ops.append(_leaving(op, parent))
        elif op.name.startswith("scf."):
            ops += _entering(op)
        elif op.name in WRITES:
            ops.append(op._replace(results=()))
        elif op is not block.ops[-1]:
            ops.append(op)
            continue
        yield block, index, ops
        ops = []
        for region in op.regions:
            yield from _stretches(region, op)


def _flows(op: Op) -> list[tuple[Sequence[Value], Sequence[Value]]]:
    if op.name == "copy":
        return [
            ([source], [target]) for source, target in zip(op.operands, op.results, strict=True)
        ]
    return [(op.operands, op.results)]


def _is_source(op: Op) -> bool:
    if op.name == "tile.load":
        return len(op.operands) == 2  # It has a mask, and no `other`.
    has_floats = any(_slot(result).dtype.is_floating() for result in op.results)
    return has_floats and op.name not in PASSING


def _closure(start: set[Value], edges: list[tuple[Sequence[Value], Sequence[Value]]]) -> set[Value]:
    following: dict[Value, list[Value]] = {}
    for sources, targets in edges:
        for source in sources:
            following.setdefault(source, []).extend(targets)
    found, pending = set(start), list(start)
    while pending:
        new = set(following.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


class _Planner:
    def __init__(self, body: Block, ops: list[Op]) -> None:
        self.makers = {result: op for op in body.walk() for result in op.results}
        flows = [flow for op in ops for flow in _flows(op)]
        made = {result for op in ops if _is_source(op) for result in op.results}
        stored = {value for op in ops if op.name in WRITES for value in op.operands}
        self.followed = _closure(made, flows) & _closure(stored, [(b, a) for a, b in flows])

    def _with_bounds(self, op: Op) -> Op:
        """Gives a descriptor's store the base and the extents in place of the descriptor."""
        if op.name != "tile.descriptor_store":
            return op
        descriptor, block, *starts = op.operands
        base, *rest = self.makers[descriptor].operands
        return op._replace(operands=[base, block, *starts, *rest])

    def _is_followed(self, op: Op) -> bool:
        return not self.followed.isdisjoint(op.operands if op.name in WRITES else op.results)

    def _needed_values(self, op: Op) -> Sequence[Value]:
        if op.name in WRITES or op.name in ABSORBING:
            return op.operands
        if op.name in ("tile.load", "tile.gather"):
            return op.operands[1:2]
        if op.name == "arith.select":
            return op.operands[:1]
        if op.name == "arith.bitcast":
            return op.results
        return [*op.operands, *op.results] if _is_source(op) else ()

    def _step(self, op: Op) -> Step:
        attributes = op.attributes or {}
        given = attributes.get("axis") or attributes.get("order") or attributes.get("offsets")
        numbers = [int(number) for number in re.findall(r"(?<![\w])-?\d+", str(given or ""))]
        numbers += [1] * bool(attributes.get("reverse"))
        name = op.name
        if name == "tile.extern":
            name = "libdevice." + str(attributes["symbol"]).strip('"').removeprefix("__nv_")
        is_reported = name in WRITES or _is_source(op)
        return Step(
            name,
            _names(op.operands),
            _names(op.results),
            tuple(map(_slot, op.results)),
            tuple(numbers),
            tuple(op.site.chain()) if is_reported else (),
        )

    def plan(self, ops: list[Op]) -> tuple[Steps, list[Value]]:
        ops = [self._with_bounds(op) for op in ops if self._is_followed(op)]
        sent: dict[Value, None] = {}
        views: dict[Value, Step] = {}

        def need(value: Value) -> None:
            # Python rearranges a tile more cheaply than the kernel would hand over each form of it.
            maker = self.makers.get(value)
            if maker is None or maker.name not in VIEWS or "!tile.ptr" in value.type:
                sent[value] = None
            elif value not in views:
                need(maker.operands[0])
                views[value] = self._step(maker)

        for op in ops:
            for value in self._needed_values(op):
                need(value)
        steps = Steps(_names([*sent]), tuple(views.values()), tuple(map(self._step, ops)))
        return steps, [*sent]


def add_nan_probes(body: Block) -> None:
    builder = current()
    _repeat_atomic_sums(body)
    stretches = list(_stretches(body, None))
    planner = _Planner(body, [op for _, _, ops in stretches for op in ops])
    # Backwards, so that the places of the earlier probes stay right.
    for block, index, ops in reversed(stretches):
        steps, values = planner.plan(ops)
        following = block.ops[index]
        with builder.inside(Block(), nests=False) as added:
            builder.site = following.site
            if steps.steps:
                builder.probe(steps, [tensor(value, *_slot(value)) for value in values])
        block.ops[index : index + (following.name == _AS_IF_STORED)] = added.ops
