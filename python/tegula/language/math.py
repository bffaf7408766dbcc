"""Mathematical functions. All but `fast_tanh` and `fast_sigmoid` are in `tl` as well."""

from __future__ import annotations

from typing import Any

from .._frontend import _types
from .._frontend._arithmetic import APPROXIMATE, divide, elementwise, promote
from .._frontend._broadcast import expand_together
from .._frontend._builder import current
from .._frontend._convert import convert, reinterpret
from .._frontend._tensor import dtype_of, method, tensor, to_tensor

__all__ = [
    "abs",
    "ceil",
    "cos",
    "div_rn",
    "erf",
    "exp",
    "exp2",
    "fast_sigmoid",
    "fast_tanh",
    "fdiv",
    "floor",
    "fma",
    "log",
    "log2",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "sqrt_rn",
    "umulhi",
]


def _wide_float(x: Any, name: str) -> tensor:
    value = to_tensor(float(x) if isinstance(x, int) else x)
    if not (value.dtype.is_fp32() or value.dtype.is_fp64()):
        raise TypeError(
            f"{name} takes fp32 or fp64, not {value.dtype}; convert with .to(tl.float32)"
        )
    return value


def _unary(name: str, x: Any, approximate: bool = False) -> tensor:
    value = _wide_float(x, name)
    flags = APPROXIMATE if approximate and value.dtype.is_fp32() else None
    return elementwise(f"math.{name}", value, attributes=flags)


def _promoted(*values: Any) -> list[tensor]:
    type = dtype_of(values[0])
    for value in values[1:]:
        type = promote(type, dtype_of(value))
    return expand_together(*(convert(value, type) for value in values))


@method
def exp(x: Any) -> tensor:
    """Returns e to the power `x`. It takes fp32, where it is approximate, or fp64."""
    return _unary("exp", x, approximate=True)


@method
def exp2(x: Any) -> tensor:
    """Returns 2 to the power `x`. It takes fp32, where it is approximate, or fp64."""
    return _unary("exp2", x, approximate=True)


@method
def log(x: Any) -> tensor:
    """Returns the natural logarithm of fp32 or fp64 values."""
    return _unary("log", x)


@method
def log2(x: Any) -> tensor:
    """Returns the base-2 logarithm of fp32 or fp64 values."""
    return _unary("log2", x)


@method
def sin(x: Any) -> tensor:
    """Returns the sine of fp32 or fp64 values."""
    return _unary("sin", x)


@method
def cos(x: Any) -> tensor:
    """Returns the cosine of fp32 or fp64 values."""
    return _unary("cos", x)


@method
def sqrt(x: Any) -> tensor:
    """Returns the square root. It takes fp32, where it is approximate, or fp64."""
    return _unary("sqrt", x, approximate=True)


@method
def sqrt_rn(x: Any) -> tensor:
    """Returns the correctly rounded square root of fp32 or fp64 values."""
    return _unary("sqrt", x)


@method
def rsqrt(x: Any) -> tensor:
    """Returns `1 / sqrt(x)`. It takes fp32, where it is approximate, or fp64."""
    return _unary("rsqrt", x, approximate=True)


@method
def erf(x: Any) -> tensor:
    """Returns the error function of fp32 or fp64 values."""
    return _unary("erf", x)


@method
def floor(x: Any) -> tensor:
    """Rounds fp32 or fp64 values down to whole numbers."""
    return _unary("floor", x)


@method
def ceil(x: Any) -> tensor:
    """Rounds fp32 or fp64 values up to whole numbers."""
    return _unary("ceil", x)


@method
def abs(x: Any) -> tensor:
    """Returns the absolute value of any type of number."""
    value = to_tensor(x)
    if value.dtype.is_ptr():
        raise TypeError("abs takes numbers, not pointers")
    if value.dtype.is_fp8():
        return reinterpret(reinterpret(value, _types.int8) & 0x7F, value.dtype)
    if value.dtype.is_int_unsigned():
        return value
    return elementwise("math.absf" if value.dtype.is_floating() else "math.absi", value)


@method
def sigmoid(x: Any) -> tensor:
    """Returns `1 / (1 + exp(-x))` for fp32 or fp64 values."""
    return divide(1, 1 + exp(-_wide_float(x, "sigmoid")))


def fast_tanh(x: Any) -> tensor:
    """Returns tanh by one instruction for fp32, with a relative error of up to 2**-11."""
    return _unary("tanh", x, approximate=True)


def fast_sigmoid(x: Any) -> tensor:
    """Returns `0.5 * fast_tanh(0.5 * x) + 0.5`, within 2**-12 of the sigmoid.

    It takes one special-function instruction, where `sigmoid` takes two. The error is absolute, so
    results near zero are not accurate relative to their size.
    """
    return fma(fast_tanh(0.5 * _wide_float(x, "fast_sigmoid")), 0.5, 0.5)


def fdiv(x: Any, y: Any, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    """Divides floats. In fp32 it is within 2 ulp, as `/` is, unless `ieee_rounding` is set.

    `approx` allows that error too, so it changes nothing.
    """
    if ieee_rounding and approx:
        raise ValueError("give either ieee_rounding or approx, not both")
    if not (dtype_of(x).is_floating() or dtype_of(y).is_floating()):
        raise TypeError(f"fdiv takes floats, not {dtype_of(x)} and {dtype_of(y)}")
    quotient = divide(x, y, exactly=bool(ieee_rounding))
    return convert(quotient, promote(dtype_of(x), dtype_of(y)))


def div_rn(x: Any, y: Any) -> tensor:
    """Returns the correctly rounded quotient of fp32 or fp64 values."""
    return divide(_wide_float(x, "div_rn"), _wide_float(y, "div_rn"), exactly=True)


def fma(x: Any, y: Any, z: Any) -> tensor:
    """Returns `x * y + z`, rounded once."""
    a, b, c = _promoted(x, y, z)
    return elementwise("math.fma", a, b, c) if a.dtype.is_floating() else a * b + c


def umulhi(x: Any, y: Any) -> tensor:
    """Returns the high half of the product of 32-bit or 64-bit integers, taken as unsigned."""
    a, b = _promoted(x, y)
    if not a.dtype.is_int() or a.dtype.primitive_bitwidth < 32:
        raise TypeError(f"umulhi takes 32-bit or 64-bit integers, not {a.dtype}")
    halves = current().op("arith.mului_extended", (a.handle, b.handle), (a.handle.type,) * 2)
    return tensor(halves[1], a.dtype, a.shape)
