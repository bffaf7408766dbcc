"""Type promotion, and Python's operators on run-time values."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any

from . import _types
from ._broadcast import expand, expand_together
from ._convert import convert, filled
from ._ir import Attributes
from ._tensor import METHODS, Sign, describe, dtype_of, emit, method, tensor, to_tensor
from ._types import dtype

APPROXIMATE: Attributes = {"fastmath": "#arith.fastmath<afn>"}


def promote(a: dtype, b: dtype, dividing: bool = False) -> dtype:
    """Returns the type in which an operator combines run-time values of types `a` and `b`."""
    if a is b and not dividing and not a.is_ptr():
        return a
    if a.is_ptr() or b.is_ptr():
        raise TypeError(f"this operation does not take pointers, but got {a} and {b}")
    if a.is_int() and b.is_int():
        if dividing and a.is_int_signed() != b.is_int_signed():
            raise TypeError(f"cannot divide {a} by {b}, as only one is signed; cast one of them")
        return max(a, b, key=lambda type: (type.primitive_bitwidth, type.is_int_unsigned()))
    pair = a, b
    if _types.float64 in pair:
        return _types.float64
    if _types.float32 in pair or dividing:
        return _types.float32
    if a == b:
        return a
    if _types.float16 in pair or (a.is_fp8() and b.is_fp8()):
        return _types.float16
    if _types.bfloat16 in pair:
        return _types.float32
    raise TypeError(f"{a} and {b} have no common type; cast one of them")


def adopts(number: Any, type: dtype) -> bool:
    """Says whether a Python number takes `type` when it meets a run-time value of that type."""
    if type.is_floating():
        return True
    return (
        type.is_int()
        and not isinstance(number, float)
        and (isinstance(number, bool) or not type.is_bool())
    )


def _operands(a: Any, b: Any, weak: bool = True, dividing: bool = False) -> list[tensor]:
    """Brings two operands to one type and shape. A `weak` Python number follows the other."""
    left, right = dtype_of(a), dtype_of(b)
    if weak and isinstance(a, tensor) != isinstance(b, tensor):
        number, type = (b, left) if isinstance(a, tensor) else (a, right)
        if adopts(number, type):
            left = right = type
            if type.is_int() and not type.get_int_min_value() <= number <= type.get_int_max_value():
                raise ValueError(f"{number} is out of range for {type}; cast the other operand")
    type = promote(left, right, dividing)
    return expand_together(convert(a, type), convert(b, type))


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_FOLDERS: dict[str, Callable[[int, int], int]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.divsi": _truncated,
    "arith.remsi": lambda a, b: a - _truncated(a, b) * b,
}


def _folded(name: str, operands: tuple[tensor, ...]) -> int | None:
    """Computes with variables that hold constant integers, so that the result can be an extent."""
    # Another type was asked for, and a constexpr variable would lose it if it were a constant.
    if name not in _FOLDERS or any(x._literal is None or x.dtype != _types.int32 for x in operands):
        return None
    with contextlib.suppress(ZeroDivisionError):
        return _FOLDERS[name](*(x.__index__() for x in operands))
    return None


def elementwise(name: str, *operands: tensor, attributes: Attributes | None = None) -> tensor:
    """Applies an op to operands of one type and shape. fp8 has no arithmetic of its own."""
    first = operands[0]
    if (number := _folded(name, operands)) is not None:
        return convert(number, first.dtype)
    if not first.dtype.is_fp8():
        return emit(name, operands, first.dtype, first.shape, attributes)
    wide = [convert(operand, _types.float32) for operand in operands]
    return convert(emit(name, wide, _types.float32, first.shape, attributes), first.dtype)


def _pick(type: dtype, floating: str, signed: str, unsigned: str) -> str:
    return floating if type.is_floating() else signed if type.is_int_signed() else unsigned


def _is_pointer(x: Any) -> bool:
    return isinstance(x, tensor) and x.dtype.is_ptr()


def _offset(pointer: tensor, offset: Any, backwards: bool = False) -> tensor:
    type = dtype_of(offset)
    if not type.is_int():
        raise TypeError(f"a pointer can only be offset by an integer, not by {type}")
    narrow = type.primitive_bitwidth < 32 or type == _types.int32
    offset = convert(offset, _types.int32 if narrow else _types.int64)
    operands = expand_together(pointer, negate(offset) if backwards else offset)
    return emit("tile.addptr", operands, pointer.dtype, operands[0].shape)


def add(a: Any, b: Any) -> tensor:
    if _is_pointer(a):
        return _offset(a, b)
    if _is_pointer(b):
        return _offset(b, a)
    a, b = _operands(a, b)
    result = elementwise("arith.addf" if a.dtype.is_floating() else "arith.addi", a, b)
    result._sign = min(a._sign, b._sign)
    return result


def subtract(a: Any, b: Any) -> tensor:
    if _is_pointer(a):
        return _offset(a, b, backwards=True)
    a, b = _operands(a, b)
    return elementwise("arith.subf" if a.dtype.is_floating() else "arith.subi", a, b)


def multiply(a: Any, b: Any) -> tensor:
    a, b = _operands(a, b)
    result = elementwise("arith.mulf" if a.dtype.is_floating() else "arith.muli", a, b)
    result._sign = min(a._sign, b._sign)
    return result


def divide(a: Any, b: Any, exactly: bool = False) -> tensor:
    a, b = _operands(a, b, dividing=True)
    if a.dtype.is_int():
        a, b = convert(a, _types.float32), convert(b, _types.float32)
    approximate = a.dtype.is_fp32() and not exactly
    return elementwise("arith.divf", a, b, attributes=APPROXIMATE if approximate else None)


def _quotient(a: Any, b: Any) -> tensor:
    a, b = _operands(a, b, dividing=True)
    if a.dtype.is_floating():
        raise TypeError("// takes integers at run time; for floats write tl.floor(a / b)")
    return elementwise("arith.divsi" if a.dtype.is_int_signed() else "arith.divui", a, b)


def _remainder(a: Any, b: Any) -> tensor:
    a, b = _operands(a, b, dividing=True)
    return elementwise(_pick(a.dtype, "arith.remf", "arith.remsi", "arith.remui"), a, b)


def _power(base: Any, exponent: Any) -> tensor:
    if not isinstance(exponent, int) or exponent < 0 or _is_pointer(base):
        raise TypeError(
            "** takes a constant exponent of 0, 1, 2, ...; use libdevice.pow for others"
        )
    result = base if exponent else filled(base.shape, 1, base.dtype)
    for bit in f"{exponent:b}"[1:]:
        result = multiply(result, result)
        if bit == "1":
            result = multiply(result, base)
    return result


def _bitwise(name: str, symbol: str, a: Any, b: Any) -> tensor:
    if not (dtype_of(a).is_int() and dtype_of(b).is_int()):
        raise TypeError(f"{symbol} takes integers, not {dtype_of(a)} and {dtype_of(b)}")
    return elementwise(name, *_operands(a, b))


def _shift(symbol: str, a: Any, b: Any) -> tensor:
    if not (dtype_of(a).is_int() and dtype_of(b).is_int()):
        raise TypeError(f"{symbol} takes integers, not {dtype_of(a)} and {dtype_of(b)}")
    count = b._literal if isinstance(b, tensor) else b
    x, y = _operands(a, b)
    # A constant has the signedness of the type that it takes.
    is_signed = (a if isinstance(a, tensor) else x).dtype.is_int_signed()
    name = "arith.shli" if symbol == "<<" else "arith.shrsi" if is_signed else "arith.shrui"
    if count is not None and count < 0:
        raise ValueError("negative shift count")
    if count is not None and count >= x.dtype.primitive_bitwidth:
        # The op would leave the result undefined.
        if name != "arith.shrsi":
            return filled(x.shape, 0, x.dtype)
        y = filled(x.shape, x.dtype.primitive_bitwidth - 1, x.dtype)
    return elementwise(name, x, y)


def negate(x: tensor) -> tensor:
    if x.dtype.is_floating():
        return elementwise("arith.negf", x)
    if x.dtype.is_ptr():
        raise TypeError("a pointer cannot be negated")
    if x._literal is not None:
        return convert(-x._literal, x.dtype)
    return elementwise("arith.subi", filled(x.shape, 0, x.dtype), x)


def _invert(x: tensor) -> tensor:
    if not x.dtype.is_int():
        raise TypeError(f"~ takes integers, not {x.dtype}")
    return elementwise("arith.xori", x, filled(x.shape, -1, x.dtype))


# The numbers of arith's predicates for floats, signed integers and unsigned integers.
_PREDICATES = {
    "eq": (1, 0, 0),
    "ne": (13, 1, 1),
    "lt": (4, 2, 6),
    "le": (5, 3, 7),
    "gt": (2, 4, 8),
    "ge": (3, 5, 9),
}


def _compare(relation: str, a: Any, b: Any) -> Any:
    if not isinstance(b, (tensor, int, float)):
        return NotImplemented
    if _is_pointer(a) and _is_pointer(b):
        a, b = convert(a, _types.uint64), convert(b, _types.uint64)
    a, b = _operands(a, b, weak=False)
    if a.dtype.is_int() and a._literal is not None and b._literal is not None:
        # Containers need an answer now, when they look for a variable that holds a constant.
        return to_tensor(getattr(operator, relation)(a._literal, b._literal))
    if a.dtype.is_fp8():
        a, b = convert(a, _types.float16), convert(b, _types.float16)
    floating, signed, unsigned = _PREDICATES[relation]
    if a.dtype.is_floating():
        name, predicate = "arith.cmpf", floating
    else:
        name, predicate = "arith.cmpi", signed if a.dtype.is_int_signed() else unsigned
    return emit(name, (a, b), _types.int1, a.shape, {"predicate": f"{predicate} : i64"})


def truth(x: Any) -> tensor:
    return convert(x, _types.int1)


def select(condition: Any, a: Any, b: Any) -> tensor:
    if _is_pointer(a) or _is_pointer(b):
        if dtype_of(a) != dtype_of(b):
            raise TypeError(f"cannot choose between {describe(a)} and {describe(b)}")
    else:
        a, b = _operands(a, b)
    operands = expand_together(truth(condition), a, b)
    return emit("arith.select", operands, a.dtype, operands[0].shape)


def widen_bfloat16(x: Any) -> tensor:
    value = to_tensor(x)
    return convert(value, _types.float32) if value.dtype.is_bf16() else value


def extremum(which: str, a: Any, b: Any, propagate_nan: bool = False) -> tensor:
    """Returns the "min" or the "max" of two values."""
    a, b = _operands(widen_bfloat16(a), widen_bfloat16(b))
    suffix = _pick(a.dtype, "imumf" if propagate_nan else "numf", "si", "ui")
    result = elementwise(f"arith.{which}{suffix}", a, b)
    if not a.dtype.is_floating():
        result._sign = Sign((max if which == "max" else min)(a._sign, b._sign))
    return result


def index_range(start: int, extent: int, axis: int = 0, rank: int = 1) -> tensor:
    """Returns `extent` integers from `start`, along `axis` of a tile whose other extents are 1."""
    numbers = emit("tile.range", (), _types.int32, (extent,), {"start": f"{start} : i32"})
    if rank == 1:
        return numbers
    shape = (1,) * axis + (extent,) + (1,) * (rank - axis - 1)
    return emit("tile.reshape", (numbers,), _types.int32, shape)


def positions(shape: tuple[int, ...], axis: int) -> tensor:
    """Returns a tile that holds each element's index along `axis`."""
    return expand(index_range(0, shape[axis], axis, len(shape)), shape)


METHODS.update(
    {f"__{relation}__": functools.partial(_compare, relation) for relation in _PREDICATES},
    __add__=add,
    __sub__=subtract,
    __mul__=multiply,
    __truediv__=divide,
    __floordiv__=_quotient,
    __mod__=_remainder,
    __pow__=_power,
    __and__=functools.partial(_bitwise, "arith.andi", "&"),
    __or__=functools.partial(_bitwise, "arith.ori", "|"),
    __xor__=functools.partial(_bitwise, "arith.xori", "^"),
    __lshift__=functools.partial(_shift, "<<"),
    __rshift__=functools.partial(_shift, ">>"),
    __neg__=negate,
    __pos__=to_tensor,
    __invert__=_invert,
)
method(lambda a, b: truth(a) & truth(b), "logical_and")
method(lambda a, b: truth(a) | truth(b), "logical_or")
