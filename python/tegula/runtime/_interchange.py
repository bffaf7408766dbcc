"""Reading arrays through DLPack, `__cuda_array_interface__` and `__array_interface__`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _core
from .._frontend import dtype

_SIGNATURES = {
    "bool": "u1",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
}
_TYPESTR_KINDS = {"i": "int", "u": "uint", "f": "float"}

_DLPACK_GPU_TYPES = (2, 13)  # kDLCUDA and kDLCUDAManaged.
_DLPACK_NO_STREAM = -1  # Asks the producer not to synchronize.

Bounds = tuple[int, int]  # The first address, and the one after the last.


class Layout(NamedTuple):
    """Where a tensor's elements are."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.
    itemsize: int

    @property
    def bounds(self) -> Bounds:
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        return self.address + below, self.address + above + self.itemsize


class View(NamedTuple):
    """What a launch needs to know of a tensor. The native launcher reads the first seven fields."""

    address: int
    device: int  # A CUDA ordinal, `_core.HOST` or `_core.ANY_DEVICE`.
    element: str  # As a signature writes it.
    is_pinned: bool = False
    is_read_only: bool = False
    bounds: Bounds | None = None  # Of all the memory that it is a view of, if that is known.
    layout: Layout | None = None  # If it came through one of the protocols.
    stream: int | None = None  # The one that `__cuda_array_interface__` names.
    producer: Any = None  # A DLPack array on a GPU, which must be told the launch's stream.
    owner: Any = None  # Keeps the memory alive.


def element_signature(type: Any, name: str) -> str:
    """Takes a dtype of any library. `name` is that of the argument, for errors."""
    text = type.signature if isinstance(type, dtype) else str(type).removeprefix("torch.")
    # No library has fp8e4b15, so it comes only through `reinterpret`.
    if text not in (*_SIGNATURES, *_SIGNATURES.values(), "fp8e4b15"):
        raise TypeError(f"argument '{name}' has elements of {type}, which kernels do not support")
    return _SIGNATURES.get(text, text)


def _layout(address: int, shape: Sequence[int], strides: Sequence[int] | None, size: int) -> Layout:
    """Every protocol leaves out the strides of a contiguous array."""
    strides = strides or [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return Layout(address, tuple(shape), tuple(strides), size)


def find_interface(array: Any) -> tuple[dict[str, Any] | None, bool]:
    """Returns the array interface, and whether it describes CUDA memory."""
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return interface, True
    interface = getattr(array, "__array_interface__", None)
    has_address = interface is not None and isinstance(interface.get("data"), tuple)
    return interface if has_address else None, False


def interface_layout(interface: dict[str, Any]) -> Layout:
    size = int(interface["typestr"][2:].partition("[")[0] or 8)  # Such as "<f4", "<M8[s]" or "|O".
    return _layout(interface["data"][0] or 0, interface["shape"], interface.get("strides"), size)


def read_interface(array: Any, interface: dict[str, Any], on_gpu: bool, name: str) -> View:
    order, kind, size = interface["typestr"][0], interface["typestr"][1], interface["typestr"][2:]
    element = getattr(array, "dtype", interface["typestr"])  # Such as ml_dtypes' bfloat16.
    if order != ">" and kind in _TYPESTR_KINDS and str(element) not in _SIGNATURES:
        element = f"{_TYPESTR_KINDS[kind]}{8 * int(size)}"
    elif kind == "b":
        element = "bool"
    signature = element_signature(element, name)
    if interface.get("mask") is not None:
        raise TypeError(f"argument '{name}' is a masked array: pass its data and its mask apart")
    layout, device = interface_layout(interface), _core.HOST
    if on_gpu:
        device = _core.pointer_device(layout.address) if layout.address else _core.ANY_DEVICE
        if device == _core.HOST:
            raise ValueError(f"argument '{name}' points to memory that CUDA does not know")
    return View(
        layout.address,
        device,
        signature,
        is_read_only=bool(interface["data"][1]),
        layout=layout,
        stream=interface.get("stream") if on_gpu else None,
        owner=interface,
    )


def export(array: Any, stream: int | None) -> object:
    """Returns a DLPack capsule of the array's own memory, which is ready for work on `stream`."""
    options = {} if stream is None else {"stream": stream}
    try:
        return array.__dlpack__(max_version=(1, 0), copy=False, **options)
    except TypeError:  # Before DLPack 1.0 there were no such keywords.
        return array.__dlpack__(**options)


def read_dlpack(array: Any, name: str) -> View:
    on_gpu = hasattr(array, "__dlpack_device__") and (
        array.__dlpack_device__()[0] in _DLPACK_GPU_TYPES
    )
    try:
        # The launch's stream depends on all its tensors, so the producer is told of it later.
        capsule = export(array, _DLPACK_NO_STREAM if on_gpu else None)
        fields = _core.read_dlpack(capsule)
    except BufferError as error:
        raise ValueError(f"argument '{name}' cannot share its memory: {error}") from error
    if fields is None:
        raise TypeError(f"argument '{name}' has a dtype or a device that tegula cannot use")
    address, device, element, shape, strides, size, is_pinned, is_read_only, is_copy = fields
    if is_copy:  # Writes would be lost, and the caller's strides may not fit it.
        raise ValueError(f"argument '{name}' cannot share its memory: it exported a copy")
    return View(
        address,
        device,
        element,
        is_pinned,
        is_read_only,
        layout=_layout(address, shape, [size * stride for stride in strides], size),
        producer=None if device == _core.HOST else array,
        owner=capsule,
    )
