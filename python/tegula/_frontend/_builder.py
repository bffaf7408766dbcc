"""The state of the translation that is running on this thread."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ._arguments import Options
from ._ir import Attributes, Block, Op, Site, Value, i32
from ._limits import MAX_NESTING, MAX_UNROLLED_STEPS
from ._probes import Action, Line, Probe, Simulation, Slot
from ._reads import Reads

ACTIVE: contextvars.ContextVar[Builder | None] = contextvars.ContextVar("builder", default=None)


class Builder:
    """Appends ops to the current block, each marked with the current place in the source."""

    def __init__(
        self,
        options: Options,
        site: Site,
        call: Callable[..., Any],
        simulation: Simulation | None = None,
    ) -> None:
        self.options = options
        self.simulation = simulation  # None for a GPU.
        self.probes: list[Probe] = []
        self.is_combining = False  # Whether this is the combining function of a reduction or scan.
        self.reads = Reads()
        self.site = site
        self.block = Block()
        self.call = call  # Calls any function as the kernel would: call(function, *arguments).
        self.constants: dict[str, Op] = {}  # They go first in the function, to dominate all uses.
        self._definition = site
        self._values = 0
        self._steps = 0
        self._depth = 0
        self.frames: list[Any] = []  # A `Frame` for each call that is being translated.

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_UNROLLED_STEPS:
            raise ValueError(
                f"the kernel unrolls to more than {MAX_UNROLLED_STEPS} operations; "
                "use range in place of static_range, or make fewer calls"
            )

    def value(self, type: str) -> Value:
        self._values += 1
        return Value(f"%{self._values}", type)

    def op(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Sequence[str] = (),
        attributes: Attributes | None = None,
        regions: Sequence[Block] = (),
    ) -> list[Value]:
        self.spend(1)
        results = [self.value(type) for type in types]
        self.block.ops.append(Op(name, operands, results, attributes, regions, self.site))
        return results

    def probe(self, action: Action, values: Sequence[Any] = ()) -> None:
        """Has the simulator hand the tensors in `values` to Python, which then takes `action`."""
        self.op("tile.probe", [x.handle for x in values], (), {"id": i32(len(self.probes))})
        self.probes.append(Probe(action, tuple(Slot(x.dtype, x.shape) for x in values)))

    def only_watches(self, op: Op) -> bool:
        """Whether `op` shows variables to a debugger, which must not change what compiles."""
        if op.name != "tile.probe" or not op.attributes:
            return False
        return isinstance(self.probes[int(str(op.attributes["id"]).split()[0])].action, Line)

    def constant(self, literal: str, type: str) -> Value:
        text = f"{literal} : {type}"
        op = self.constants.get(text)
        if op is None:
            op = Op("arith.constant", (), [self.value(type)], {"value": text}, (), self._definition)
            self.constants[text] = op
        return op.results[0]

    @contextlib.contextmanager
    def inside(self, block: Block, nests: bool = True) -> Iterator[Block]:
        """Builds in `block`, which is a region of an op if it `nests`.

        After an error the place in the source stays, to be reported.
        """
        if nests and self._depth > MAX_NESTING:
            raise ValueError(f"loops and branches nest more than {MAX_NESTING} deep")
        outer, site = self.block, self.site
        self.block = block
        self._depth += nests
        try:
            yield block
        finally:
            self.block = outer
            self._depth -= nests
        self.site = site


def current() -> Builder:
    builder = ACTIVE.get()
    if builder is None:
        raise RuntimeError("the tile language can only be used inside a @tegula.jit function")
    return builder
