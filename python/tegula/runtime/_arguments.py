"""A launch's arguments as the native launcher describes them, and the rare cases that it leaves."""

from __future__ import annotations

import enum
import math
import numbers
import struct
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from .. import _core
from .._frontend import JitCallable, constexpr, did_you_mean
from ..compiler._program import Storages
from ..tools.tensor_descriptor import TensorDescriptor
from . import _tensors
from ._interchange import Bounds, View

_INTERFACES = ("__cuda_array_interface__", "__array_interface__")
_TENSOR_PROTOCOLS = ("data_ptr", *_INTERFACES, "__dlpack__")


class Kind(enum.IntEnum):
    """How the values of a type are passed. Matches `Kind` in launcher/Tensors.h."""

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
    divisor: int = 1  # The greatest of 1, 4, 8 and 16 that the bits are known to be a multiple of.
    nonnegative: bool = False
    equals_one: bool = False
    storage: int | None = None  # The same for pointers whose storages overlap. None if unknown.
    bounds: Bounds | None = None  # Of the storage.
    view: View | None = None  # If Python read the tensor.


class Node(NamedTuple):
    """A constant, or a tuple or a descriptor with the trees of its parts."""

    kind: int  # A `Kind`.
    value: Any
    children: list[Leaf | Node]


class Arguments(NamedTuple):
    """A launch, bound and flattened."""

    trees: list[Leaf | Node]  # One for each parameter of the jit function.
    leaves: list[Leaf]
    options: dict[str, Any]

    @property
    def storages(self) -> Storages:
        """The storages of the pointers, numbered from 0 in the order of their first use."""
        given = [leaf.storage for leaf in self.leaves if leaf.is_pointer]
        numbers = {storage: number for number, storage in enumerate(dict.fromkeys(given))}
        return tuple(None if storage is None else numbers[storage] for storage in given)

    @property
    def divisors(self) -> tuple[int, ...]:
        return tuple(leaf.divisor for leaf in self.leaves)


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


def kind_of_value(value: Any) -> Kind:
    """Also knows the arrays that set their interface on each instance, as the launcher does."""
    kind = kind_of(type(value))
    if kind is not Kind.OTHER or not type(value).__dictoffset__ or isinstance(value, type):
        return kind
    return Kind.TENSOR if any(name in vars(value) for name in _INTERFACES) else kind


def classify(value: Any) -> tuple[int, object, int]:
    """Returns the kind of a value's type, and for torch what launcher/Torch.h asks for."""
    cls: Any = type(value)
    if _tensors.is_torch(value):
        torch = sys.modules["torch"]
        # Subclasses that dispatch, such as FakeTensor, may have no memory.
        if cls.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
            exchange = getattr(cls, "__dlpack_c_exchange_api__", None)
            with torch._C.DisableTorchFunction():
                return Kind.TENSOR, exchange, value._cdata
    return kind_of(cls), None, 0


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
    message = f"{kernel}() has no parameter or launch option '{name}'"
    raise _UnknownKeyword(message + did_you_mean(name, known))


def find_tensors(arguments: Mapping[str, Any]) -> list[Leaf]:
    """Returns the tensors among some arguments, those in tuples and descriptors too."""
    return _core.find_tensors(dict(arguments))
