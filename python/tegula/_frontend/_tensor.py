"""The run-time value of the language, and constants of it."""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import _types
from ._builder import current
from ._ir import Attributes, Value
from ._limits import MAX_TILE_ELEMENTS

if TYPE_CHECKING:
    from ._methods import Methods
else:
    Methods = object

Shape = tuple[int, ...]
Number = bool | int | float
_Function = TypeVar("_Function", bound=Callable[..., Any])

# The operators and methods of `tensor`, filled in by the modules that implement them.
# _methods.pyi lists the methods for type checkers.
METHODS: dict[str, Callable[..., Any]] = {}


def method(function: _Function, name: str | None = None) -> _Function:
    """Lets `function(x, ...)` also be written `x.function(...)`."""
    name = name or function.__name__
    METHODS[name] = function
    setattr(tensor, name, function)
    return function


def _operator(name: str) -> Callable[[tensor, Any], tensor]:
    return lambda *operands: METHODS[name](*operands)


def _unary(name: str) -> Callable[[tensor], tensor]:
    return lambda x: METHODS[name](x)


def _reflected(name: str) -> Callable[[tensor, Any], tensor]:
    return lambda right, left: METHODS[name](left, right)


class Sign(enum.IntEnum):
    """What is plain to see about an integer. It spares a loop the test of its step's sign."""

    UNKNOWN = 0
    NONNEGATIVE = 1
    POSITIVE = 2


class tensor(Methods):
    """A run-time value: a tile, or a scalar if its `shape` is `()`.

    `dtype` is the type of one element; `shape`, `numel` and `type` are constants too. `x.T` swaps
    the last two axes. Python's operators work element by element and broadcast as in NumPy, and
    `@` is `dot`. An index is made of constants: `None`, integers, slices and `...`. Functions that
    take a tile first are also methods, as in `x.sum(0)`.
    """

    __slots__ = ("_literal", "_sign", "dtype", "handle", "shape")

    def __init__(self, handle: Value, type: _types.dtype, shape: Shape = ()) -> None:
        if isinstance(type, _types.block_type):
            shape, type = type.shape, type.element_ty
        self.handle = handle
        self.dtype: _types.dtype = type
        self.shape = shape
        self._literal: Number | None = None  # Set for a scalar made from a constant.
        self._sign = Sign.UNKNOWN

    @property
    def type(self) -> Any:
        return _types.block_type(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> tensor:
        return self.trans()

    if not TYPE_CHECKING:  # Type checkers would take it to mean that every attribute exists.

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"a run-time value ({self}) has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape) if self.shape else ''}"

    def __bool__(self) -> bool:
        if self._literal is None:
            raise TypeError(f"a constant is needed here, but this is a run-time value ({self})")
        return bool(self._literal)

    def __index__(self) -> int:
        return constant_int(self, "an index")

    def __iter__(self) -> Any:
        raise TypeError(f"a run-time value ({self}) cannot be unpacked or iterated over")

    def __hash__(self) -> int:
        # Hashing by identity would make a dict or a set miss a key of equal value.
        if self._literal is None:
            raise TypeError(f"a key must be a constant, but this is a run-time value ({self})")
        return hash(self._literal)

    def __eq__(self, other: object) -> tensor:  # type: ignore[override]
        return METHODS["__eq__"](self, other)  # type: ignore[no-any-return]

    def __ne__(self, other: object) -> tensor:  # type: ignore[override]
        return METHODS["__ne__"](self, other)  # type: ignore[no-any-return]

    __add__, __radd__ = _operator("__add__"), _reflected("__add__")
    __sub__, __rsub__ = _operator("__sub__"), _reflected("__sub__")
    __mul__, __rmul__ = _operator("__mul__"), _reflected("__mul__")
    __truediv__, __rtruediv__ = _operator("__truediv__"), _reflected("__truediv__")
    __floordiv__, __rfloordiv__ = _operator("__floordiv__"), _reflected("__floordiv__")
    __mod__, __rmod__ = _operator("__mod__"), _reflected("__mod__")
    __pow__, __rpow__ = _operator("__pow__"), _reflected("__pow__")
    __and__, __rand__ = _operator("__and__"), _reflected("__and__")
    __or__, __ror__ = _operator("__or__"), _reflected("__or__")
    __xor__, __rxor__ = _operator("__xor__"), _reflected("__xor__")
    __lshift__, __rlshift__ = _operator("__lshift__"), _reflected("__lshift__")
    __rshift__, __rrshift__ = _operator("__rshift__"), _reflected("__rshift__")
    __lt__, __le__ = _operator("__lt__"), _operator("__le__")
    __gt__, __ge__ = _operator("__gt__"), _operator("__ge__")
    __neg__, __pos__ = _unary("__neg__"), _unary("__pos__")
    __invert__, __abs__ = _unary("__invert__"), _unary("abs")
    __matmul__ = _operator("__matmul__")
    __getitem__ = _operator("__getitem__")


@functools.lru_cache(maxsize=1024)
def _tile_type(element: str, shape: Shape) -> str:
    if math.prod(shape) > MAX_TILE_ELEMENTS:
        raise ValueError(
            f"a tile of shape {list(shape)} has {math.prod(shape)} elements, "
            f"and the limit is {MAX_TILE_ELEMENTS}"
        )
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def mlir_type(dtype: _types.dtype, shape: Shape = ()) -> str:
    if not dtype._mlir or dtype is _types.void:
        raise TypeError(f"values of type {dtype} are not supported")
    return _tile_type(dtype._mlir, shape) if shape else dtype._mlir


def emit(
    name: str,
    operands: Sequence[tensor],
    dtype: _types.dtype,
    shape: Shape,
    attributes: Attributes | None = None,
) -> tensor:
    """Appends an op with one result."""
    handles = [operand.handle for operand in operands]
    result = current().op(name, handles, (mlir_type(dtype, shape),), attributes)
    return tensor(result[0], dtype, shape)


def placeholder(dtype: _types.dtype, shape: Shape = ()) -> tensor:
    """Returns a value for the caller to make an argument of a block."""
    return tensor(current().value(mlir_type(dtype, shape)), dtype, shape)


def constant_int(value: Any, what: str) -> int:
    if isinstance(value, tensor):
        if not isinstance(value._literal, int):
            raise TypeError(
                f"{what} must be a constant integer, but is a run-time value ({value}); "
                "annotate what it is computed from with tl.constexpr"
            )
        return int(value._literal)
    try:
        return int(operator.index(value))
    except TypeError:
        raise TypeError(f"{what} must be a constant integer, not {value!r}") from None


def literal_type(number: Any) -> _types.dtype:
    """Returns the type that a Python number takes when nothing else decides it."""
    if isinstance(number, bool):
        return _types.int1
    if isinstance(number, int):
        if -(2**31) <= number < 2**32:
            return _types.int32 if number < 2**31 else _types.uint32
        if -(2**63) <= number < 2**64:
            return _types.int64 if number < 2**63 else _types.uint64
        raise ValueError(f"an integer of {number.bit_length()} bits does not fit any type")
    if isinstance(number, float):
        size = abs(number)
        fits = 2.0**-126 <= size <= (2 - 2.0**-23) * 2.0**127 or not 0 < size < math.inf
        return _types.float32 if fits else _types.float64
    raise TypeError(f"expected a tile, a scalar or a number, not {describe(number)}")


def describe(value: Any) -> str:
    """Names a value in an error message."""
    if isinstance(value, tuple):
        return f"({', '.join(map(describe, value))})"
    if value is None or isinstance(value, (tensor, str, int, float, _types.dtype)):
        return repr(value)
    kind = type(value)
    if kind.__name__ == "dtype":
        return f"a dtype of {kind.__module__.partition('.')[0]}"
    return f"a {kind.__name__}"


_LARGEST_FP8 = {"f8E4M3FN": 448.0, "f8E5M2": 57344.0}
# The same bits are this much more as fp8e4nv than as fp8e4b15.
E4B15_SCALE = 2.0 ** (_types.float8e4b15.exponent_bias - _types.float8e4nv.exponent_bias)


def _float_literal(number: float, dtype: _types.dtype) -> str:
    bits, mantissa = dtype.primitive_bitwidth, dtype.fp_mantissa_width
    if math.isnan(number):
        return hex((1 << bits - 1) - 1)
    if dtype.is_fp8e4b15():
        number *= E4B15_SCALE
    if dtype.is_fp8():
        number = math.copysign(min(abs(number), _LARGEST_FP8[dtype._mlir]), number)
    if math.isinf(number):
        return hex((number < 0) << bits - 1 | (1 << bits - 1) - (1 << mantissa))
    return f"{number:.17e}"  # MLIR rounds it to the type.


def constant(number: Number, dtype: _types.dtype) -> tensor:
    """Returns a scalar, converted as `cast` would convert it at run time."""
    type = mlir_type(dtype)
    if dtype.is_floating():
        number = float(number)
        result = tensor(current().constant(_float_literal(number, dtype), type), dtype)
        if dtype.primitive_bitwidth >= 32:  # A narrower type changes the value too much.
            result._literal = number
        return result
    if not dtype.is_int():
        raise TypeError(f"the number {number} cannot stand for a value of type {dtype}")
    low, high = dtype.get_int_min_value(), dtype.get_int_max_value()
    if dtype.is_bool():
        number = bool(number)
    elif isinstance(number, float):
        number = 0 if math.isnan(number) else int(min(max(number, low), high))
    else:
        number = (number - low) % (high - low + 1) + low
    result = tensor(current().constant(str(int(number)), type), dtype)
    result._literal = number
    result._sign = Sign((number >= 0) + (number > 0))
    return result


def to_tensor(x: Any) -> tensor:
    """Returns a number as a run-time scalar. A run-time value is returned as it is."""
    return x if isinstance(x, tensor) else constant(x, literal_type(x))


def dtype_of(x: Any) -> _types.dtype:
    return x.dtype if isinstance(x, tensor) else literal_type(x)


def is_integer_scalar(x: Any) -> bool:
    return (not x.shape and x.dtype.is_int()) if isinstance(x, tensor) else isinstance(x, int)
