"""Copies of the memory that tuning overwrites."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _core
from ..compiler import _diagnostics
from ..runtime import _placement, _tensors
from ..runtime._arguments import Leaf

# A kernel may write outside its view, so the whole storage is saved, unless that is this much more.
_MAX_EXTRA_BYTES = 64 << 20


class _Copy(NamedTuple):
    address: int
    size: int
    backup: int
    owner: Any  # Of the backup's memory.


def _bounds(leaf: Leaf) -> tuple[int, int]:
    view, storage = _tensors.element_bounds(leaf.source), _tensors.storage_bounds(leaf.source)
    if view is None or storage is None:
        _diagnostics.warn(f"tuning cannot restore argument '{leaf.name}', whose size is unknown")
        return 0, 0
    return storage if storage[1] - view[1] <= _MAX_EXTRA_BYTES else view


class Snapshot:
    """Saves tensors as raw bytes, so that autograd does not see them change."""

    def __init__(self, kernel: str, tensors: Sequence[Leaf], device: int) -> None:
        self._kernel, self._tensors, self._device = kernel, tensors, device
        self._copies = []
        for (address, size), leaf in {_bounds(leaf): leaf for leaf in tensors}.items():
            if size and not _tensors.is_read_only(leaf.source):
                copy = _Copy(address, size, *self._allocate(size, leaf))
                self._copy(copy.backup, address, size)
                self._copies.append(copy)

    def restore(self) -> None:
        for copy in self._copies:
            self._copy(copy.address, copy.backup, copy.size)

    def close(self) -> None:
        """Restores the tensors for the last time."""
        self.restore()
        if self._copies and self._device != _core.HOST:
            _core.synchronize(self._device, self._stream)
        self._copies = []

    @property
    def _stream(self) -> int:
        """Asked anew each time, since a timing function may switch streams."""
        return _placement.place(self._kernel, self._tensors)[1]

    def _allocate(self, size: int, leaf: Leaf) -> tuple[int, Any]:
        if leaf.device != _core.HOST and _tensors.is_torch(_tensors.unwrap(leaf.source)):
            torch = sys.modules["torch"]
            with contextlib.suppress(torch.OutOfMemoryError):
                tensor = torch.empty(size, dtype=torch.uint8, device=leaf.source.device)
                return tensor.data_ptr(), tensor
        buffer = ctypes.create_string_buffer(size)
        return ctypes.addressof(buffer), buffer

    def _copy(self, destination: int, source: int, size: int) -> None:
        if self._device == _core.HOST:
            ctypes.memmove(destination, source, size)
        else:
            _core.copy(self._device, self._stream, destination, source, size)
