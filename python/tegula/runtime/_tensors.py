"""Reading a tensor of any library, and the objects that stand for tensors."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

from .. import _core
from .._frontend import dtype
from . import _interchange
from ._interchange import Bounds, View, element_signature
from ._interchange import Layout as Layout

_FIRST_PAGE = 4096  # No memory lies below this address.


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


def _storage_of(tensor: Any) -> Bounds:
    storage = tensor.untyped_storage()
    begin = storage.data_ptr()
    return begin, begin + storage.nbytes()


def _read_torch(tensor: Any, name: str) -> View:
    torch = sys.modules["torch"]
    device, bounds = tensor.device, None
    if device.type != "meta" and not isinstance(tensor, torch._subclasses.FakeTensor):
        try:
            address, bounds = tensor.data_ptr(), _storage_of(tensor)
        except RuntimeError:
            bounds = None
    if bounds is None or (bounds[0] == 0 and tensor.numel()):
        kind = "ZeroTensor" if tensor._is_zerotensor() else type(tensor).__name__
        raise ValueError(
            f"argument '{name}' is a tensor without storage ({kind}, {tensor.layout}, on "
            f"{device}), so a kernel cannot run on it"
        )
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"argument '{name}' is on {device}, and tegula runs on cuda or cpu")
    element = element_signature(tensor.dtype, name)  # It refuses all that can be conjugated.
    if tensor.is_neg():
        # Resolving it here would change its strides, which the caller has already taken.
        raise ValueError(
            f"argument '{name}' is negated lazily, so its memory holds the opposite values: "
            "pass its resolve_neg()"
        )
    if device.type == "cuda":
        return View(address, device.index, element, bounds=bounds)
    return View(address, _core.HOST, element, tensor.is_pinned(), bounds=bounds)


def _read_pointer(tensor: Any, name: str) -> View:
    address = tensor.data_ptr()
    element = element_signature(getattr(tensor, "dtype", None), name)
    if str(getattr(tensor, "device", None)) == "cpu":  # Asking the driver would initialize it.
        return View(address, _core.HOST, element)
    if address < _FIRST_PAGE:  # Warm-up code gives such addresses, to choose an alignment.
        return View(address, _core.ANY_DEVICE, element, bounds=(address, address))
    try:
        device = _core.pointer_device(address)
    except RuntimeError:  # Without a driver, all memory is the host's.
        device = _core.HOST
    return View(address, device, element)


def _with_owners(view: View, array: Any) -> View:
    """Adds the bounds of the array, and of the arrays that it is a view of."""
    bounds = view.layout.bounds if view.layout else view.bounds
    is_pinned = view.is_pinned
    while array is not None:
        outer = None
        if hasattr(array, "untyped_storage"):
            outer = _storage_of(array)
            is_pinned = is_torch(array) and array.is_pinned()
            array = None
        elif (array := getattr(array, "base", None)) is not None and not is_torch(array):
            interface, _ = _interchange.find_interface(array)
            outer = _interchange.interface_layout(interface).bounds if interface else None
        if outer and outer[0] <= view.address <= outer[1]:
            bounds = (min(bounds[0], outer[0]), max(bounds[1], outer[1])) if bounds else outer
    return view._replace(bounds=bounds, is_pinned=is_pinned)


def read_tensor(tensor: Any, name: str) -> View:
    """Reads any tensor, or says why a kernel cannot take it. `name` is its parameter's."""
    if isinstance(tensor, MockTensor):
        return View(0, _core.ANY_DEVICE, element_signature(tensor.dtype, name))
    if isinstance(tensor, TensorWrapper):
        element = element_signature(tensor.dtype, name)
        return read_tensor(tensor.base, name)._replace(element=element)
    if is_torch(tensor):
        return _read_torch(tensor, name)
    interface, on_gpu = _interchange.find_interface(tensor)
    if interface is not None:
        view = _interchange.read_interface(tensor, interface, on_gpu, name)
    elif hasattr(tensor, "__dlpack__"):
        view = _interchange.read_dlpack(tensor, name)
    elif hasattr(tensor, "data_ptr"):
        view = _read_pointer(tensor, name)
    else:
        raise TypeError(f"argument '{name}' has the unsupported type {type(tensor).__name__}")
    return _with_owners(view, tensor)


def is_read_only(tensor: Any) -> bool:
    return read_tensor(tensor, "tensor").is_read_only


def layout_of(tensor: Any) -> Layout | None:
    """Returns where a tensor's elements are, unless it shows only a pointer."""
    tensor = unwrap(tensor)
    if not is_torch(tensor):
        return read_tensor(tensor, "tensor").layout
    size = tensor.element_size()
    strides = tuple(size * stride for stride in tensor.stride())
    return Layout(tensor.data_ptr(), tuple(tensor.shape), strides, size)


def storage_bounds(tensor: Any) -> tuple[int, int] | None:
    """Returns the address and size of the allocation that a tensor is a view of."""
    bounds = read_tensor(tensor, "tensor").bounds
    return bounds and (bounds[0], bounds[1] - bounds[0])
