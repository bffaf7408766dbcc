"""Element-by-element functions other than those of `tl.math`."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from .._frontend import _arithmetic, _ir
from .._frontend._broadcast import expand_together
from .._frontend._builder import current
from .._frontend._descriptor import extents
from .._frontend._tensor import describe, method, mlir_type, tensor, to_tensor
from ._creation import element_type


class PropagateNan(enum.IntEnum):
    """Whether `minimum`, `maximum` and `clamp` ignore a NaN (`NONE`) or return it (`ALL`)."""

    NONE = 0
    ALL = 1


def where(condition: Any, x: Any, y: Any) -> tensor:
    """Takes `x` where `condition` is true and `y` elsewhere. Both are always computed."""
    return _arithmetic.select(condition, x, y)


def minimum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Returns the smaller of each pair. bf16 gives fp32, as does fp16 with a float constant."""
    return _arithmetic.extremum("min", x, y, bool(propagate_nan))


def maximum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Returns the larger of each pair. Types are as for `minimum`."""
    return _arithmetic.extremum("max", x, y, bool(propagate_nan))


def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Limits `x` to the range from `min` to `max`."""
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """Returns `x + y`. Integers wrap, whatever `sanitize_overflow` is."""
    return _arithmetic.add(x, y)


def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """Returns `x - y`. Integers wrap, whatever `sanitize_overflow` is."""
    return _arithmetic.subtract(x, y)


def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """Returns `x * y`. Integers wrap, whatever `sanitize_overflow` is."""
    return _arithmetic.multiply(x, y)


@method
def cdiv(x: Any, div: Any) -> Any:
    """Returns `x / div` rounded up, for `x >= 0` and `div > 0`. Constants give a constant."""
    return (x + (div - 1)) // div


def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[Any, Any]:
    """Maps the cells of a `size_i` by `size_j` grid to an order that suits the L2 cache.

    Cells met in row-major order go down the columns of one band of `size_g` rows after another.
    """
    place, band_cells = i * size_j + j, size_g * size_j
    top, within = place // band_cells * size_g, place % band_cells
    height = minimum(size_i - top, size_g)
    return top + within % height, within // height


def inline_asm_elementwise(
    asm: str, constraints: str, args: Sequence[Any], dtype: Any, is_pure: bool, pack: int
) -> Any:
    """Runs the PTX text `asm` on `pack` elements of `args` at a time.

    `constraints` is LLVM's list, outputs first, and `$0`, `$1`, ... name its entries. Elements
    narrower than 32 bits are packed into 32-bit registers. `dtype` is the type of the result, or a
    tuple of types for a tuple of results. Unless `is_pure`, the code is never removed or moved.
    The simulator runs arithmetic, but refuses text that reads or writes memory.
    """
    if not isinstance(asm, str) or not isinstance(constraints, str):
        raise TypeError(f"asm and constraints must be strings, not {describe((asm, constraints))}")
    operands = expand_together(*map(to_tensor, args))
    shape = operands[0].shape if operands else ()
    several = isinstance(dtype, (tuple, list))
    dtypes = [element_type(one) for one in (dtype if several else (dtype,))]
    attributes: _ir.Attributes = {
        "asm_text": _ir.string(asm),
        "constraints": _ir.string("".join(constraints.split())),
        "pack": _ir.i32(*extents(pack)),
        "pure": bool(is_pure),
    }
    types = [mlir_type(one, shape) for one in dtypes]
    values = current().op("tile.inline_asm", [x.handle for x in operands], types, attributes)
    results = tuple(tensor(value, one, shape) for value, one in zip(values, dtypes, strict=True))
    return results if several else results[0]
