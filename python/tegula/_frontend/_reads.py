"""The record of everything outside its arguments that a translation read."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable
from typing import Any

from ._constexpr import same_constant

MISSING: Any = object()


def cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class Reads:
    """What a compiled kernel depends on. It is current for as long as `changed` returns None.

    A launcher can decide most cases by identity alone: the kernel is current if `others` is empty,
    every namespace in `items` still holds that very object (or lacks the name, for MISSING), and
    so does every cell in `cells`. Otherwise it asks `changed`, which compares by type and bits.
    """

    def __init__(self) -> None:
        self.items: list[tuple[dict[Any, Any], Any, Any]] = []
        self.cells: list[tuple[types.CellType, str, Any]] = []
        self.others: list[tuple[Callable[[], Any], str, Any]] = []
        self._seen: set[Hashable] = set()

    def _is_new(self, holder: object, name: str) -> bool:
        count = len(self._seen)
        self._seen.add((id(holder), name))
        return len(self._seen) > count

    def item(self, namespace: dict[Any, Any], name: Any) -> Any:
        """Reads a global or a module's attribute. Returns MISSING if there is none."""
        value = namespace.get(name, MISSING)
        if self._is_new(namespace, name):
            self.items.append((namespace, name, value))
        return value

    def cell(self, cell: types.CellType, name: str) -> Any:
        """Reads a closure variable. Returns MISSING if it is unbound."""
        value = cell_value(cell)
        if self._is_new(cell, name):
            self.cells.append((cell, name, value))
        return value

    def other(self, holder: object, name: str, read: Callable[[], Any]) -> Any:
        """Reads anything else that may change, such as an attribute or a list's contents."""
        value = read()
        if self._is_new(holder, name):
            self.others.append((read, name, value))
        return value

    def call(self, key: Hashable, name: str, read: Callable[[], Any], result: Any) -> None:
        """Notes a call, which `read` repeats. Calls with the same `key` are repeated once."""
        if key not in self._seen:
            self._seen.add(key)
            self.others.append((read, name, result))

    def add(self, other: Reads) -> None:
        for namespace, name, _ in other.items:
            self.item(namespace, name)
        for cell, name, _ in other.cells:
            self.cell(cell, name)

    def changed(self) -> str | None:
        """Says which value differs from what was read, if one does."""
        for namespace, name, value in self.items:
            if not same_constant(now := namespace.get(name, MISSING), value):
                return _describe(name, value, now)
        for cell, name, value in self.cells:
            if not same_constant(now := cell_value(cell), value):
                return _describe(name, value, now)
        for read, name, value in self.others:
            if not same_constant(now := read(), value):
                return _describe(name, value, now)
        return None


def _describe(name: str, before: Any, now: Any) -> str:
    old, new = ("undefined" if value is MISSING else repr(value) for value in (before, now))
    return f"{name} changed from {old} to {new}"
