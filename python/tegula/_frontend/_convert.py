"""The one conversion routine, which serves casts, stores, fill values and promotion."""

from __future__ import annotations

from typing import Any

from . import _types
from ._broadcast import expand
from ._ir import Attributes
from ._tensor import E4B15_SCALE, Number, Shape, constant, emit, literal_type, tensor

NOT_EQUAL: Attributes = {"predicate": "1 : i64"}
UNORDERED_OR_NOT_EQUAL: Attributes = {"predicate": "13 : i64"}


def filled(shape: Shape, number: Number, dtype: _types.dtype) -> tensor:
    if dtype.is_ptr():
        return expand(convert(constant(number, _types.int64), dtype), shape)
    return expand(constant(number, dtype), shape)


def convert(x: Any, to: _types.dtype, toward_zero: bool = False) -> tensor:
    """Converts a run-time value or a Python number to the element type `to`."""
    if not isinstance(x, tensor):
        own = literal_type(x)
        if not toward_zero and not to.is_ptr():
            return constant(x, to)
        x = constant(x, _types.int64 if to.is_ptr() and own.is_int() else own)
    source: _types.dtype = x.dtype
    if source is to or source == to:
        return x  # type: ignore[no-any-return]
    if source.is_ptr() or to.is_ptr():
        return _convert_pointer(x, to)
    if source.is_fp8e4b15():
        return convert(_from_e4b15(x), to)
    if to.is_fp8e4b15():
        wide = convert(x, _types.float64 if source.is_fp64() else _types.float32)
        return reinterpret(convert(wide * E4B15_SCALE, _types.float8e4nv, toward_zero), to)
    if to.is_bool():
        return _is_nonzero(x)
    if source.is_int() and to.is_int():
        return _convert_integer(x, to)
    if source.is_bool():
        return emit(
            "arith.select", (x, filled(x.shape, 1, to), filled(x.shape, 0, to)), to, x.shape
        )
    unsigned = source.is_int_unsigned() or to.is_int_unsigned()
    return emit(
        "tile.cast", (x,), to, x.shape, {"is_unsigned": unsigned, "toward_zero": toward_zero}
    )


def _from_e4b15(x: tensor) -> tensor:
    """fp16 has the same bias, and one more bit of exponent, which the mask clears."""
    bits = convert(reinterpret(x, _types.int8), _types.int16)
    return reinterpret((bits << 7) & ~0x4000, _types.float16)


def _is_nonzero(x: tensor) -> tensor:
    if x.dtype.is_fp8():
        x = convert(x, _types.float16)
    operands = x, filled(x.shape, 0, x.dtype)
    if x.dtype.is_floating():
        return emit("arith.cmpf", operands, _types.int1, x.shape, UNORDERED_OR_NOT_EQUAL)
    return emit("arith.cmpi", operands, _types.int1, x.shape, NOT_EQUAL)


def _convert_integer(x: tensor, to: _types.dtype) -> tensor:
    if x._literal is not None:
        return constant(x._literal, to)
    growth = to.primitive_bitwidth - x.dtype.primitive_bitwidth
    if growth == 0:
        return tensor(x.handle, to, x.shape)
    if growth < 0:
        return emit("arith.trunci", (x,), to, x.shape)
    result = emit("arith.extsi" if x.dtype.is_int_signed() else "arith.extui", (x,), to, x.shape)
    result._sign = x._sign
    return result


def _convert_pointer(x: tensor, to: _types.dtype) -> tensor:
    source: _types.dtype = x.dtype
    if source.is_ptr() and to.is_ptr():
        if source._mlir == to._mlir:
            return tensor(x.handle, to, x.shape)
        return emit("tile.ptr_cast", (x,), to, x.shape)
    if source.is_ptr() and (to.is_bool() or (to.is_int() and to.primitive_bitwidth == 64)):
        return convert(emit("tile.ptr_to_int", (x,), _types.int64, x.shape), to)
    if source.is_int() and source.primitive_bitwidth == 64:
        return emit("tile.int_to_ptr", (x,), to, x.shape)
    raise TypeError(
        f"cannot convert {source} to {to}: a pointer converts to and from 64-bit integers"
    )


def reinterpret(x: tensor, to: _types.dtype) -> tensor:
    """Reads the bits of `x` as the type `to`."""
    source: _types.dtype = x.dtype
    if source.primitive_bitwidth != to.primitive_bitwidth:
        raise TypeError(
            f"cannot bitcast {source} ({source.primitive_bitwidth} bits) "
            f"to {to} ({to.primitive_bitwidth} bits)"
        )
    if source.is_fp8() and source._mlir == to._mlir:
        return tensor(x.handle, to, x.shape)
    if source.is_ptr() or to.is_ptr() or source._mlir == to._mlir:
        return convert(x, to)
    return emit("arith.bitcast", (x,), to, x.shape)
