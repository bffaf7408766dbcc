"""Copies of a range of memory, and tensors that lie in them as the originals lie in the range."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import sys
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _core
from ..errors import DriverError
from ..runtime import _tensors
from ..runtime._arguments import Leaf
from ..runtime._interchange import Layout, element_signature

# A copy keeps its addresses modulo this, since both the binary and its speed depend on alignment.
_ALIGNMENT = 256


class Queue:
    """Fills and copies memory in the order of a launch's stream."""

    def __init__(self, device: int, stream: int) -> None:
        self._device, self._stream = device, stream

    def copy(self, destination: int, source: int, size: int) -> None:
        if self._device == _core.HOST:
            ctypes.memmove(destination, source, size)
        else:
            _core.copy(self._device, self._stream, destination, source, size)

    def zero(self, destination: int, size: int) -> None:
        if self._device == _core.HOST:
            ctypes.memset(destination, 0, size)
        else:
            _core.fill(self._device, self._stream, destination, 0, size)

    def wait(self) -> None:
        if self._device != _core.HOST:
            _core.synchronize(self._device, self._stream)


def runs(layout: Layout) -> Iterator[tuple[int, int]]:
    """Yields the addresses and sizes of ranges of bytes that hold just a tensor's elements."""
    if 0 in layout.shape:
        return
    axes = [(stride, n) for stride, n in zip(layout.strides, layout.shape, strict=True) if n > 1]
    start = layout.address + sum(min(stride, 0) * (n - 1) for stride, n in axes)
    size, steps = layout.itemsize, []
    for stride, n in sorted((abs(stride), n) for stride, n in axes):
        if stride <= size:
            size += stride * (n - 1)
        else:
            steps.append(range(0, stride * n, stride))
    for offsets in itertools.product(*steps):
        yield start + sum(offsets), size


def is_numpy(tensor: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(tensor, numpy.ndarray)


class _Allocation:
    """GPU memory that no library owns."""

    def __init__(self, device: int, size: int) -> None:
        self.address = _core.allocate(device, size)
        weakref.finalize(self, _core.free, device, self.address).atexit = False


def _allocate(size: int, tensors: Sequence[Leaf]) -> tuple[Any, int]:
    """Returns memory of the same kind as these tensors', and its address."""
    for leaf in tensors:
        if _tensors.is_torch(tensor := _tensors.unwrap(leaf.source)):
            torch = sys.modules["torch"]
            pinned = leaf.device == _core.HOST and tensor.is_pinned()
            owner = torch.empty(size, dtype=torch.uint8, device=tensor.device, pin_memory=pinned)
            return owner, owner.data_ptr()
    if tensors[0].device == _core.HOST:
        owner = ctypes.create_string_buffer(size)
        return owner, ctypes.addressof(owner)
    owner = _Allocation(tensors[0].device, size)
    return owner, owner.address


class Mirror:
    """Room for a copy of the `size` bytes at `address`, where `tensors` lie."""

    def __init__(self, address: int, size: int, tensors: Sequence[Leaf]) -> None:
        self.address, self.size = address, size
        try:
            self._owner, start = _allocate(size + _ALIGNMENT, tensors)
        except (RuntimeError, DriverError) as error:  # Which is how torch and CUDA say it.
            raise MemoryError(str(error)) from error
        # What to add to an address in the range, to get the same place in the copy.
        self.shift = start + (address - start) % _ALIGNMENT - address

    def fill(self, queue: Queue) -> None:
        queue.copy(self.address + self.shift, self.address, self.size)

    def alias(self, leaf: Leaf) -> Any:
        """Returns the tensor in the copy that corresponds to one in the range."""
        tensor, layout = _tensors.unwrap(leaf.source), _tensors.layout_of(leaf.source)
        assert layout is not None
        address = layout.address + self.shift
        if _tensors.is_torch(tensor):
            alias = torch_view(tensor, self._owner.untyped_storage(), address)
        elif is_numpy(tensor):
            alias = self._numpy_view(tensor, address)
        else:
            cls = _HostArray if leaf.device == _core.HOST else _DeviceArray
            whole = Layout(self.address + self.shift, (self.size,), (1,), 1)
            alias = cls(tensor, leaf.type, layout._replace(address=address), self)
            alias.base = cls(tensor, "u8", whole, self)
        if tensor is leaf.source:
            return alias
        return _tensors.TensorWrapper(alias, leaf.source.dtype)

    def _numpy_view(self, array: Any, address: int) -> Any:
        numpy, start = sys.modules["numpy"], self.address + self.shift
        memory = (ctypes.c_char * self.size).from_address(start)
        memory.mirror = self  # type: ignore[attr-defined]  # The array keeps its memory alive.
        whole = numpy.frombuffer(memory, numpy.uint8)
        return numpy.ndarray(array.shape, array.dtype, whole, address - start, array.strides)


def torch_view(tensor: Any, storage: Any, address: int) -> Any:
    """Returns a tensor of the same layout at `address`, which autograd does not tie to it."""
    view = sys.modules["torch"].empty(0, dtype=tensor.dtype, device=tensor.device)
    offset = (address - storage.data_ptr()) // tensor.element_size()
    return view.set_(storage, offset, tensor.shape, tensor.stride())


class _Array:
    """The copy of an array of any other library. It answers other questions as the original."""

    base: _Array | None = None

    def __init__(self, original: Any, element: str, layout: Layout, mirror: Mirror) -> None:
        self._original, self._element, self._layout = original, element, layout
        self._mirror = mirror

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Such as the protocols, which lead to the original's memory.
            raise AttributeError(name)
        return getattr(self._original, name)

    def data_ptr(self) -> int:
        return self._layout.address

    @property
    def dtype(self) -> Any:
        given = getattr(self._original, "dtype", None)
        with contextlib.suppress(TypeError):
            if element_signature(given, "") == self._element:
                return given
        return self._element

    def _describe(self) -> dict[str, Any]:
        address, shape, strides, itemsize = self._layout
        layout = {"shape": tuple(shape), "strides": tuple(strides), "typestr": f"|V{itemsize}"}
        return {"version": 3, "data": (address, False), **layout}


class _HostArray(_Array):
    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._describe()


class _DeviceArray(_Array):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        original = getattr(self._original, "__cuda_array_interface__", {})
        return {**self._describe(), "stream": original.get("stream")}
