"""Reading the tensors of torch, NumPy, CuPy and any library that speaks DLPack."""

from __future__ import annotations

import math
import sys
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


class View(NamedTuple):
    """What a launch needs to know of a tensor."""

    address: int
    device: int  # A CUDA ordinal, `_core.HOST` or `_core.ANY_DEVICE`.
    element: str  # As a signature writes it.


class MockTensor:
    """Stands for an aligned tensor of `dtype` in `warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(value: Any) -> Any:
        """Returns a MockTensor for a dtype of tegula, torch or NumPy, and all else unchanged."""
        if type(value) is tuple:
            return tuple(map(MockTensor.wrap_dtype, value))
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        if numpy and isinstance(value, type) and issubclass(value, numpy.generic):
            value = numpy.dtype(value)
        types = (dtype, *(library.dtype for library in (numpy, torch) if library))
        return MockTensor(value) if isinstance(value, types) else value

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    @staticmethod
    def data_ptr() -> int:
        return 0


class TensorWrapper:
    """The memory of `base`, with elements of another `dtype`."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "base"), name)

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base!r})"


def reinterpret(tensor: Any, dtype: Any) -> TensorWrapper:
    """Passes `tensor` to a kernel as a pointer to `dtype`."""
    return TensorWrapper(unwrap(tensor), dtype)


def unwrap(tensor: Any) -> Any:
    return tensor.base if isinstance(tensor, TensorWrapper) else tensor


def is_torch(tensor: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(tensor, torch.Tensor)


def _element(type: Any, name: str) -> str:
    text = type.signature if isinstance(type, dtype) else str(type).removeprefix("torch.")
    if text not in _SIGNATURES and text not in _SIGNATURES.values():
        raise TypeError(f"argument '{name}' has elements of {type}, which kernels do not support")
    return _SIGNATURES.get(text, text)


def _interface(tensor: Any) -> tuple[dict[str, Any], bool] | tuple[None, bool]:
    """Returns the array interface, and whether it describes CUDA memory."""
    if (interface := getattr(tensor, "__cuda_array_interface__", None)) is not None:
        return interface, True
    return getattr(tensor, "__array_interface__", None), False


def _read_torch(tensor: Any, name: str) -> View:
    torch = sys.modules["torch"]
    kind = tensor.device.type
    address = None
    if kind != "meta" and not isinstance(tensor, torch._subclasses.FakeTensor):
        try:
            address = tensor.data_ptr()
        except RuntimeError:
            address = None
    if address is None or (address == 0 and tensor.numel()):
        raise ValueError(
            f"argument '{name}' is a tensor without storage ({type(tensor).__name__}, "
            f"{tensor.layout}, on {tensor.device}), so a kernel cannot run on it"
        )
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"argument '{name}' is on {tensor.device}, and tegula runs on cuda or cpu")
    device = _core.HOST if kind == "cpu" else tensor.device.index
    return View(address, device, _element(tensor.dtype, name))


def _read_interface(tensor: Any, interface: dict[str, Any], on_gpu: bool, name: str) -> View:
    order, kind, size = interface["typestr"][0], interface["typestr"][1], interface["typestr"][2:]
    element = getattr(tensor, "dtype", interface["typestr"])  # Such as ml_dtypes' bfloat16.
    if order != ">" and kind in _TYPESTR_KINDS and str(element) not in _SIGNATURES:
        element = f"{_TYPESTR_KINDS[kind]}{8 * int(size)}"
    elif kind == "b":
        element = "bool"
    address, device = interface["data"][0], _core.HOST
    if on_gpu:
        device = _core.pointer_device(address) if address else _core.ANY_DEVICE
        if device == _core.HOST:
            raise ValueError(f"argument '{name}' points to memory that CUDA does not know")
    return View(address, device, _element(element, name))


def read_tensor(tensor: Any, name: str) -> View:
    """Reads any tensor, or says why a kernel cannot take it. `name` is its parameter's."""
    if isinstance(tensor, MockTensor):
        return View(0, _core.ANY_DEVICE, _element(tensor.dtype, name))
    if isinstance(tensor, TensorWrapper):
        return read_tensor(tensor.base, name)._replace(element=_element(tensor.dtype, name))
    if is_torch(tensor):
        return _read_torch(tensor, name)
    interface, on_gpu = _interface(tensor)
    if interface is not None:
        return _read_interface(tensor, interface, on_gpu, name)
    if hasattr(tensor, "__dlpack__"):
        if (view := _core.read_dlpack(tensor.__dlpack__())) is None:
            raise TypeError(f"argument '{name}' has a dtype or a device that tegula cannot use")
        return View(*view)
    if not hasattr(tensor, "data_ptr"):
        raise TypeError(f"argument '{name}' has the unsupported type {type(tensor).__name__}")
    address = tensor.data_ptr()
    try:
        device = _core.pointer_device(address) if address else _core.ANY_DEVICE
    except RuntimeError:  # Without a driver, all memory is the host's.
        device = _core.HOST
    return View(address, device, _element(getattr(tensor, "dtype", None), name))


def stream_of(tensor: Any, device: int) -> int | None:
    """Returns the stream on which the tensor's library is working, if it says."""
    tensor = unwrap(tensor)
    if is_torch(tensor):
        return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)
    stream: int | None = getattr(tensor, "__cuda_array_interface__", {}).get("stream")
    return stream


def is_pinned(tensor: Any) -> bool:
    return is_torch(unwrap(tensor)) and bool(tensor.is_pinned())


def is_read_only(tensor: Any) -> bool:
    tensor = unwrap(tensor)
    interface = None if is_torch(tensor) else _interface(tensor)[0]
    return interface is not None and bool(interface["data"][1])


def _span(address: int, shape: Sequence[int], strides: Sequence[int], size: int) -> tuple[int, int]:
    if 0 in shape:
        return address, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return address + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + size


def element_bounds(tensor: Any) -> tuple[int, int] | None:
    """Returns the address and size of the bytes from a tensor's lowest element to its highest."""
    tensor = unwrap(tensor)
    if is_torch(tensor):
        size = tensor.element_size()
        return _span(tensor.data_ptr(), tensor.shape, [s * size for s in tensor.stride()], size)
    interface, _ = _interface(tensor)
    if interface is None:
        return None
    address, shape, size = interface["data"][0], interface["shape"], int(interface["typestr"][2:])
    if not interface.get("strides"):
        return address, math.prod(shape) * size
    return _span(address, shape, interface["strides"], size)


def storage_bounds(tensor: Any) -> tuple[int, int] | None:
    """Returns the address and size of the allocation that a tensor is a view of."""
    tensor = unwrap(tensor)
    if is_torch(tensor):
        storage = tensor.untyped_storage()
        return storage.data_ptr(), storage.nbytes()
    bounds = element_bounds(tensor)
    while bounds and (tensor := getattr(tensor, "base", None)) is not None:
        if outer := storage_bounds(tensor) if is_torch(tensor) else element_bounds(tensor):
            bounds = outer
    return bounds
