"""What a `for` or `while` statement can loop over."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import Any

from . import _ir
from ._limits import MAX_STAGES, MAX_UNROLL_FACTOR
from ._tensor import constant_int


class static_range:
    """Like Python's `range`, for an unrolled loop. The bounds and the index are constants."""

    def __init__(self, arg1: Any, arg2: Any = None, step: Any = None) -> None:
        self.start: Any = 0 if arg2 is None else arg1
        self.stop: Any = arg1 if arg2 is None else arg2
        self.step = 1 if step is None else step

    def _numbers(self) -> builtins.range:
        bounds = self.start, self.stop, self.step
        return builtins.range(*(constant_int(n, "the bound of an unrolled loop") for n in bounds))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers())

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self._numbers())

    def __len__(self) -> int:
        return len(self._numbers())


class range(static_range):
    """Like Python's `range`, with options for the loop. The step may be negative at run time.

    `num_stages` is the depth to which this loop's loads are pipelined, in place of the kernel's.
    `loop_unroll_factor`, `flatten`, `warp_specialize`, `disable_licm` and
    `disallow_acc_multi_buffer` are hints, which never change a result.

    `independent=True` promises that no iteration reads or writes memory that another iteration of
    the same program writes. Loads may then run ahead of earlier iterations' stores, even in a
    tensor that is updated in place, and stores need no barrier between iterations.
    """

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
        *,
        independent: bool = False,
    ) -> None:
        super().__init__(arg1, arg2, step)
        self._attributes: _ir.Attributes = {
            "tile.num_stages": _count(num_stages, "num_stages", MAX_STAGES),
            "tile.unroll": _count(loop_unroll_factor, "loop_unroll_factor", MAX_UNROLL_FACTOR),
            "tile.flatten": bool(flatten),
            "tile.warp_specialize": bool(warp_specialize),
            "tile.no_licm": bool(disable_licm),
            "tile.independent": bool(independent),
        }


def _count(value: Any, name: str, limit: int) -> str | None:
    if value is None:
        return None
    count = constant_int(value, name)
    if not 0 <= count <= limit:
        raise ValueError(f"{name} must be between 0 and {limit}, not {count}")
    return _ir.i32(max(count, 1))


def condition(arg1: Any, disable_licm: bool = False) -> Any:
    """Wraps the test of a `while` loop. `disable_licm` is a hint, and has no effect."""
    return arg1
