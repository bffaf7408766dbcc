"""Copies of the storages that a kernel writes, for its trials to run on.

Trials thus never write the caller's memory, which other streams and threads may be using. A whole
storage is copied, because a kernel may write past its view, and all arguments in it move together,
so that they overlap as before.
"""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import Any

from .. import _core
from ..runtime import _tensors
from ..runtime._arguments import Kind, Leaf, kind_of
from . import _memory
from ._memory import Mirror, Queue


class NoTrials(Exception):
    """Trials would leave a trace. The message says why."""


def _overlap(a: range, b: range) -> bool:
    return a.start < b.stop and b.start < a.stop


def _storage(leaf: Leaf) -> range | None:
    bounds = _tensors.storage_bounds(leaf.source) if _tensors.layout_of(leaf.source) else None
    return None if bounds is None else range(bounds[0], bounds[0] + bounds[1])


def _is_pinned_without_torch(leaf: Leaf) -> bool:
    """Only torch can allocate the pinned copy that a GPU would need."""
    is_torch = _tensors.is_torch(_tensors.unwrap(leaf.source))
    return not is_torch and leaf.view is not None and leaf.view.is_pinned


def _merge(ranges: Sequence[range]) -> list[range]:
    """Joins the ranges that overlap. Two libraries may see different parts of one storage."""
    merged: list[range] = []
    for each in sorted(ranges, key=lambda each: each.start):
        if merged and _overlap(merged[-1], each):
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, each.stop))
        else:
            merged.append(each)
    return merged


class Scratch:
    """Copies for those of `tensors` that share a storage with one of `written`."""

    def __init__(self, tensors: Sequence[Leaf], written: Sequence[Leaf]) -> None:
        storages = [(leaf, storage) for leaf in tensors if (storage := _storage(leaf))]
        ranges, needed = _merge([storage for _, storage in storages]), set()
        for leaf in written:
            if (storage := _storage(leaf)) is None and leaf.bits:
                raise NoTrials(f"it writes '{leaf.name}', whose size is unknown")
            if storage:
                found = {each for each in ranges if _overlap(each, storage)}
                if not found:
                    raise NoTrials(f"it writes '{leaf.name}', which the launch does not pass")
                needed |= found

        self._mirrors: list[Mirror] = []
        self._moved: list[tuple[Leaf, Any]] = []
        for each in needed:
            inside = [leaf for leaf, storage in storages if _overlap(each, storage)]
            for leaf in filter(_is_pinned_without_torch, inside):
                raise NoTrials(f"it writes '{leaf.name}', which is pinned and no torch tensor")
            self._mirrors.append(Mirror(each.start, len(each), inside))
            self._moved += [(leaf, self._mirrors[-1].alias(leaf)) for leaf in inside]
        self._aliases = {id(leaf.source): alias for leaf, alias in self._moved}

    def holds(self, leaf: Leaf) -> bool:
        """Whether a tensor lies in the copies, or is empty."""
        starts = ((each.address + each.shift, each.size) for each in self._mirrors)
        return not leaf.bits or any(0 <= leaf.bits - start <= size for start, size in starts)

    def reset(self, queue: Queue, zeroed: Collection[str]) -> None:
        """Gives the copies the caller's data, and zeros in the arguments named in `zeroed`."""
        for mirror in self._mirrors:
            mirror.fill(queue)
        for leaf, alias in self._moved:
            if leaf.name in zeroed:
                _zero(queue, leaf, _tensors.unwrap(alias))

    def substitute(self, value: Any) -> Any:
        """Returns an argument with its tensors replaced by their copies."""
        kind = kind_of(type(value))
        if kind is Kind.TUPLE:
            return getattr(type(value), "_make", tuple)(map(self.substitute, value))
        if kind is Kind.DESCRIPTOR:
            value = copy.copy(value)
            value.base = self.substitute(value.base)
        return self._aliases.get(id(value), value)


def _zero(queue: Queue, leaf: Leaf, tensor: Any) -> None:
    if _tensors.is_torch(tensor) or _memory.is_numpy(tensor):
        if leaf.device == _core.HOST:
            queue.wait()
        tensor.zero_() if _tensors.is_torch(tensor) else tensor.fill(0)
    elif layout := _tensors.layout_of(tensor):
        for address, size in _memory.runs(layout):
            queue.zero(address, size)
