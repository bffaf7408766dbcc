"""The conditions under which the native launcher may reuse a decision."""

from __future__ import annotations

import os
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from .._frontend import MISSING, Reads, same_constant
from ..compiler import _settings

# Reading `os.environ` takes half a microsecond, and reading the dict behind it nearly nothing.
_ENVIRONMENT: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]


class Guards(NamedTuple):
    """Holds while each dict and cell contains that very object, and `changed` returns false."""

    items: list[tuple[dict[Any, Any], Any, Any]]
    cells: list[tuple[types.CellType, Any]]
    changed: Callable[[], bool] | None = None


def on_items(*items: tuple[dict[Any, Any], Any]) -> Guards:
    """Guards the present values of some dict items, and the environment."""
    watched = [*items, *((_ENVIRONMENT, name.encode()) for name in _settings.WATCHED)]
    return Guards([(holder, key, holder.get(key, MISSING)) for holder, key in watched], [])


def on_reads(reads: Reads) -> Guards:
    """Guards what a translation read, and the environment."""

    def anchor(now: Any, then: Any) -> Any:
        # An equal value may have replaced the one that was read.
        return now if same_constant(now, then) else then

    def contents(cell: types.CellType) -> Any:
        try:
            return cell.cell_contents
        except ValueError:
            return MISSING

    def changed() -> bool:
        return not all(same_constant(read(), then) for read, _, then in reads.others)

    items = [(d, name, anchor(d.get(name, MISSING), then)) for d, name, then in reads.items]
    cells = [(cell, anchor(contents(cell), then)) for cell, _, then in reads.cells]
    return Guards(items + on_items().items, cells, changed if reads.others else None)
