"""The rare cases of reading a launch's arguments, which the native launcher leaves to Python."""

from __future__ import annotations

import enum
import math
import numbers
import operator
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from .. import _core
from .._frontend import MISSING, JitCallable, constexpr
from ..tools.tensor_descriptor import TensorDescriptor
from . import _devices, _tensors
from ._tensors import read_tensor

# The native module looks these up by name.
__all__ = [
    "MISSING",
    "Leaf",
    "classify",
    "narrow_float",
    "place",
    "read_grid",
    "read_number",
    "read_tensor",
    "refuse_keyword",
]

_GRID_LIMITS = (2**31 - 1, 65535, 65535)
_TENSOR_PROTOCOLS = ("data_ptr", "__cuda_array_interface__", "__array_interface__", "__dlpack__")


class Kind(enum.IntEnum):
    """How the values of a type are passed. Matches `TypeClass::Kind`."""

    TENSOR = 0
    NUMBER = 1
    TUPLE = 2
    DESCRIPTOR = 3
    CONSTANT = 4
    OTHER = 5


class Leaf(NamedTuple):
    """One parameter of a compiled kernel, and the value that a launch gives it."""

    name: str  # Of the argument that holds it.
    source: Any
    bits: int
    device: int
    type: str  # For a pointer, of its elements.
    is_pointer: bool = True
    divisible: bool = False
    nonnegative: bool = False
    equals_one: bool = False


class _UnknownKeyword(KeyError, TypeError):
    """Triton raises KeyError for this, and Python TypeError."""

    __str__ = TypeError.__str__


def is_numpy_scalar(cls: type) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(cls, (numpy.integer, numpy.floating, numpy.bool_))


def kind_of(cls: type) -> Kind:
    if issubclass(cls, numbers.Real) or is_numpy_scalar(cls):
        return Kind.NUMBER
    if issubclass(cls, tuple):
        return Kind.TUPLE
    if issubclass(cls, (constexpr, JitCallable, type(None))):
        return Kind.CONSTANT
    # Triton's own class serves as well, for code that imports only some names from tegula.
    if issubclass(cls, TensorDescriptor) or cls.__name__ == "TensorDescriptor":
        return Kind.DESCRIPTOR
    if issubclass(cls, str | bytes):  # NumPy's have an array interface.
        return Kind.OTHER
    if issubclass(cls, _tensors.TensorWrapper) or any(hasattr(cls, p) for p in _TENSOR_PROTOCOLS):
        return Kind.TENSOR
    return Kind.OTHER


def classify(cls: Any) -> tuple[int, object]:
    """Returns the kind of a type, and the DLPack table through which to read its values."""
    torch = sys.modules.get("torch")
    exchange = getattr(cls, "__dlpack_c_exchange_api__", None)
    if torch and issubclass(cls, torch.Tensor):
        # Such subclasses (FakeTensor) may have no memory, and object when asked for it.
        if cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            exchange = None
    return int(kind_of(cls)), exchange


def read_number(value: Any) -> int | float:
    """Returns the plain Python number for a NumPy scalar, an IntEnum or their like."""
    if is_numpy_scalar(type(value)) and value.dtype.kind == "b":
        return bool(value)
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def narrow_float(value: float, type: str, argument: str) -> int:
    """Returns the bits of the fp16 or bf16 nearest to `value`."""
    if type not in ("fp16", "bf16"):
        raise TypeError(f"{argument} cannot be a scalar of {type}: pass a float, and cast it")
    precision, least_exponent, largest = (11, -24, 65504.0)
    if type == "bf16":
        precision, least_exponent, largest = (8, -133, math.ldexp(255, 120))
    if math.isfinite(value):
        step = math.ldexp(1, max(math.frexp(value)[1] - precision, least_exponent))
        rounded = abs(round(value / step) * step)
        value = math.copysign(rounded if rounded <= largest else math.inf, value)
    packed = struct.pack("<e", value) if type == "fp16" else struct.pack("<f", value)[2:]
    return int.from_bytes(packed, "little")


def refuse_keyword(kernel: str, name: str, known: Sequence[str]) -> NoReturn:
    import difflib

    message = f"{kernel}() has no parameter or launch option '{name}'"
    for close in difflib.get_close_matches(str(name), known, 1):
        message += f". Did you mean '{close}'?"
    raise _UnknownKeyword(message)


def read_grid(kernel: str, grid: Any) -> tuple[int, ...]:
    """Returns the grid as a tuple of ints, or says what is wrong with it."""
    try:
        extents = tuple(operator.index(extent) for extent in grid)
    except TypeError:
        raise TypeError(
            f"{kernel}(): the grid must be a tuple of 1 to 3 integers, or a function that returns "
            f"one, not {grid!r}"
        ) from None
    if not 1 <= len(extents) <= len(_GRID_LIMITS):
        raise ValueError(f"{kernel}(): the grid {extents} must have 1 to 3 axes")
    for axis, (extent, limit) in enumerate(zip(extents, _GRID_LIMITS, strict=False)):
        if not 0 <= extent <= limit:
            raise ValueError(
                f"{kernel}(): axis {axis} of the grid is {extent}, and must be from 0 to {limit}"
            )
    return tuple(map(int, extents))


def find_tensors(arguments: Mapping[str, Any]) -> Iterator[Leaf]:
    """Yields the tensors among some arguments, those in tuples and descriptors too."""
    for name, value in arguments.items():
        kind = kind_of(type(value))
        if kind is Kind.TENSOR:
            yield Leaf(name, value, *read_tensor(value, name))
        elif kind is Kind.DESCRIPTOR:
            yield from find_tensors({name: value.base})
        elif kind is Kind.TUPLE:
            for item in value:
                yield from find_tensors({name: item})


def _device_name(device: int) -> str:
    return "cpu" if device == _core.HOST else f"cuda:{device}"


def choose_device(kernel: str, leaves: Sequence[Leaf]) -> int:
    """Returns the device of the tensors, or the current one if there are none."""
    tensors = [leaf for leaf in leaves if leaf.device != _core.ANY_DEVICE]
    # An empty tensor may be a placeholder from any device, and a GPU can reach pinned memory.
    tensors = [leaf for leaf in tensors if leaf.bits] or tensors
    if not tensors:
        return _devices.current_device() if _devices.is_available() else _core.HOST
    first = next((leaf for leaf in tensors if leaf.device != _core.HOST), tensors[0])
    for leaf in tensors:
        if leaf.device != first.device and leaf.bits and not _tensors.is_pinned(leaf.source):
            raise ValueError(
                f"{kernel}(): argument '{first.name}' is on {_device_name(first.device)}, but "
                f"'{leaf.name}' is on {_device_name(leaf.device)}"
            )
    return first.device


def place(kernel: str, leaves: Sequence[Leaf]) -> tuple[int, int]:
    """Returns the device and the stream of a launch."""
    for leaf in leaves:
        if isinstance(leaf.source, _tensors.MockTensor):
            raise TypeError(f"{kernel}(): argument '{leaf.name}' is a MockTensor: use warmup")
    device = choose_device(kernel, leaves)
    if device == _core.HOST:
        return device, 0
    for leaf in leaves:
        if leaf.device == device and (stream := _tensors.stream_of(leaf.source, device)):
            return device, stream
    return device, _devices.current_stream(device)
