"""The reports of `TEGULA_CHECK=nan`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._frontend._probes import Step
from ...errors import KernelError
from ._values import Array, Pointer, plain

_SYMBOLS = {"arith.addf": "+", "arith.subf": "-", "arith.mulf": "*", "arith.divf": "/"}
_NAMES = {"tile.reduce": "reduction", "tile.inline_asm": "assembly", "arith.remf": "remainder"}


class Origin(NamedTuple):
    """One run of an op that made bad elements. A masked load has no operands and no result."""

    step: Step
    shape: tuple[int, ...]
    operands: Sequence[Array] = ()
    result: Array | None = None


def _operands_at(origin: Origin, element: tuple[int, ...]) -> tuple[Any, ...]:
    """Returns the numbers that went into one element, and rows where many did."""
    step, operands = origin.step, origin.operands
    places: list[Any] = [element if x.shape == origin.shape else ... for x in operands]
    if step.op == "tile.dot":
        places = [element[:-1], (*element[:-2], slice(None), element[-1]), element]
    elif step.op == "tile.reduce":
        axis = step.numbers[0]
        places = [(*element[:axis], slice(None), *element[axis:])] * len(operands)
    elif step.op == "tile.scan":
        axis, *is_reversed = step.numbers
        part = slice(element[axis], None) if is_reversed else slice(element[axis] + 1)
        places = [(*element[:axis], part, *element[axis + 1 :])] * len(operands)
    return tuple(plain(x[place]) for x, place in zip(operands, places, strict=True))


def _expression(step: Step, operands: Sequence[Any]) -> str:
    shown = [
        np.array2string(x, max_line_width=1000, threshold=8) if np.ndim(x) else repr(x)
        for x in operands
    ]
    if step.op in _SYMBOLS:
        return f" {_SYMBOLS[step.op]} ".join(shown)
    if step.op == "tile.cast":
        return f"the conversion of {shown[0]} to {step.slots[0].dtype}"
    return f"{_NAMES.get(step.op, step.op.partition('.')[2])}({', '.join(shown)})"


def finding(
    origin: Origin,
    index: int,
    store: Step,
    target: Pointer,
    itemsize: int,
    program: tuple[int, int, int],
) -> KernelError:
    """Describes how the element `index` of `origin` reaches `target`, which is one pointer."""
    element = tuple(map(int, np.unravel_index(index, origin.shape)))
    operands = _operands_at(origin, element)
    if origin.result is None:
        what = f"element {list(element)}" if element else "its result"
        message = f"a masked load without `other` leaves {what} unspecified"
    else:
        message = f"{_expression(origin.step, operands)} gives {origin.result[element]}"
        message += f" in element {list(element)}" if element else ""
    if target.argument is None:
        place = f"address {target}"
    else:
        place = f"offset {target.offsets} of '{target.argument}'"
    line = store.locations[-1]
    error = KernelError(
        f"{message}, which reaches {place} through the store at {line.file}:{line.line} "
        f"(program {program})",
        origin.step.locations,
    )
    error.kind = "unspecified" if origin.result is None else "nan"
    error.program_id, error.element, error.operands = program, element, operands
    if target.argument is not None:
        error.argument, error.offset = target.argument, int(target.offsets * itemsize)
    return error
