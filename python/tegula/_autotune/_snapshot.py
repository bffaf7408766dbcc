"""Undoing what hooks write while a kernel is tuned.

Hooks get the caller's own arguments, and may also reach them through closures, so they cannot be
sent to copies. Only the elements of each view are put back, since the rest of its storage may be
another stream's.
"""

from __future__ import annotations

from typing import Any

from .. import _core
from ..runtime import _placement, _tensors
from ..runtime._arguments import Leaf
from . import _memory
from ._launch import Launch
from ._memory import Mirror, Queue


class _LibraryCopy:
    """The elements of a torch tensor or a NumPy array, whose library copies any layout quickly."""

    def __init__(self, tensor: Any) -> None:
        if _memory.is_numpy(tensor):
            self._view, self._saved = tensor, tensor.copy()
            return
        view = _memory.torch_view(tensor, tensor.untyped_storage(), tensor.data_ptr())
        # torch refuses to write to an expanded tensor.
        self._view = view[tuple(slice(None if stride else 1) for stride in view.stride())]
        try:
            self._saved = self._view.clone()
        except RuntimeError as error:
            raise MemoryError(str(error)) from error

    def restore(self, queue: Queue) -> None:
        self._view[...] = self._saved


class _RawCopy:
    """The elements of any other array."""

    def __init__(self, leaf: Leaf, layout: _tensors.Layout, queue: Queue) -> None:
        self._runs = list(_memory.runs(layout))
        start, end = layout.bounds
        self._mirror = Mirror(start, end - start, [leaf])
        self._mirror.fill(queue)

    def restore(self, queue: Queue) -> None:
        for address, size in self._runs:
            queue.copy(address, address + self._mirror.shift, size)


class Snapshot:
    """Saves the tensors of a launch, and restores them at the end of a `with` block."""

    def __init__(self, launch: Launch) -> None:
        self._copies: list[_LibraryCopy | _RawCopy] = []
        # A warmup may have stand-ins, which have no memory.
        self._name, self._tensors = launch.name, [leaf for leaf in launch.tensors() if leaf.bits]
        _placement.join_streams(self._tensors, *self._place())
        self._wait()  # The stream may still be writing pinned memory.
        for leaf in self._tensors:
            if _tensors.is_read_only(leaf.source):
                continue
            tensor = _tensors.unwrap(leaf.source)
            if _tensors.is_torch(tensor) or _memory.is_numpy(tensor):
                self._copies.append(_LibraryCopy(tensor))
            elif (layout := _tensors.layout_of(tensor)) and 0 not in layout.shape:
                self._copies.append(_RawCopy(leaf, layout, Queue(*self._place())))

    def restore(self) -> None:
        queue = Queue(*self._place())
        for each in self._copies:
            each.restore(queue)

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *exception: object) -> None:
        self._wait()
        self.restore()
        self._wait()

    def _place(self) -> tuple[int, int]:
        return _placement.place(self._name, self._tensors) if self._tensors else (_core.HOST, 0)

    def _wait(self) -> None:
        device, stream = self._place()
        if device != _core.HOST and not _core.is_capturing(device, stream):
            _core.synchronize(device, stream)
