"""Matrix multiplication."""

from __future__ import annotations

import os
from typing import Any

from .._frontend._builder import current
from .._frontend._convert import convert, filled
from .._frontend._tensor import METHODS, emit, tensor
from .._frontend._types import bfloat16, dtype, float16, float32, float64, int8, int32
from ._combining import tile_argument
from ._elementwise import maximum
from .math import fma

_PRECISIONS = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
# One tensor-core instruction adds up this many fp8 products.
_FP8_INSTRUCTION_DEPTH = 32
_LOWEST_FLOAT32 = -(2 - 2**-23) * 2.0**127


def _precision(input_precision: str | None, allow_tf32: bool | None, operand: dtype) -> str:
    if input_precision is not None and allow_tf32 is not None:
        raise ValueError("give either input_precision or allow_tf32, not both")
    if input_precision is None and operand == float32:
        # The launcher checks a dict's item natively, and this is the dict behind os.environ.
        current().reads.item(os.environ._data, b"TRITON_F32_DEFAULT")  # type: ignore[attr-defined]
        default = os.environ.get("TRITON_F32_DEFAULT")
        input_precision = default or ("tf32" if allow_tf32 is None or allow_tf32 else "ieee")
    precision = str(input_precision or "ieee").lower()
    if precision not in _PRECISIONS:
        raise ValueError(f"input_precision must be one of {_PRECISIONS}, not {input_precision!r}")
    return precision if operand == float32 else "ieee"


def _types_for(a: dtype, b: dtype, out_dtype: Any) -> tuple[dtype, dtype]:
    """Returns the types of the accumulator and of the result."""
    if a != b and not (a.is_fp8() and b.is_fp8()):
        raise TypeError(f"dot needs operands of one type, but got {a} and {b}")
    if a == int8:
        return int32, int32
    if not a.is_floating():
        raise TypeError(f"dot takes floats or int8, not {a}")
    if a == float64:
        return float64, float64
    if out_dtype not in (float32, float16):
        raise TypeError(f"dot cannot give {out_dtype}; convert its fp32 result with .to()")
    return float32, out_dtype if a == float16 or a.is_fp8() else float32


def _product(a: tensor, b: tensor, acc: tensor, tf32: bool = False) -> tensor:
    return emit("tile.dot", (a, b, acc), acc.dtype, acc.shape, {"tf32": tf32})


def _tf32_pieces_of_half(x: Any) -> list[tensor]:
    """Splits `x / 2`, which cannot round up to infinity, into two values for the tensor cores."""
    # Growing by about half of tf32's last place turns the cut into a rounding. Unlike an addition
    # to the bits, that needs no test for infinity and NaN.
    grown = x * ((1 + 2**-11.5) / 2)
    high = (grown.to(int32, bitcast=True) & -0x2000).to(float32, bitcast=True)
    return [high, fma(x, 0.5, -high)]


def _bf16_pieces(x: Any, count: int) -> list[tensor]:
    """Splits `x` into a sum of values that the tensor cores take exactly, the largest first."""
    pieces = [x.to(bfloat16)]
    for _ in range(count - 1):
        x -= pieces[-1]
        pieces.append(x.to(bfloat16))
    return pieces


def _split_product(a: tensor, b: tensor, acc: tensor, precision: str) -> tensor:
    tf32, count = precision == "tf32x3", 3 if precision == "bf16x6" else 2
    left, right = (_tf32_pieces_of_half(x) if tf32 else _bf16_pieces(x, count) for x in (a, b))
    small = filled(acc.shape, 0, float32)
    for order in range(len(left) - 1, 0, -1):
        for i in range(order + 1):
            small = _product(left[i], right[order - i], small, tf32)
    # An infinite operand leaves NaN in the corrections. The main product is then not finite
    # either, and has the right answer, so any finite number can take the NaN's place.
    product = _product(left[0], right[0], maximum(small, _LOWEST_FLOAT32), tf32)
    return fma(product, 4.0, acc) if tf32 else product + acc


def _limited_product(a: tensor, b: tensor, acc: tensor, limit: int) -> tensor:
    """Multiplies fp8 tiles, with at most `limit` products in any sum of reduced precision."""
    if limit < 0:
        raise ValueError(f"max_num_imprecise_acc cannot be negative, but is {limit}")
    step = limit - limit % _FP8_INSTRUCTION_DEPTH
    if step == 0:
        # Every fp8 value is an fp16 value, and products of those are added in fp32.
        return _product(convert(a, float16), convert(b, float16), acc)
    for start in range(0, a.shape[-1], step):
        part = slice(start, start + step)
        acc += _product(a[..., part], b[..., part, :], filled(acc.shape, 0, acc.dtype))
    return acc


def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: Any = None,
) -> tensor:
    """Returns `input @ other + acc`, for shapes [M, K] and [K, N] of any size.

    Leading axes, equal in both, are a batch. The operands have one type (the fp8 types may
    mix). int8 gives int32, fp64 gives fp64, and the rest give fp32; for fp16 and fp8,
    `out_dtype=tl.float16`, or an `acc` of that type, rounds that result.

    `input_precision` applies to fp32: "tf32" (the default) uses 10 bits of each mantissa, "tf32x3",
    "bf16x3" and "bf16x6" add up several tensor-core products to recover more, and "ieee" uses no
    tensor core. `allow_tf32=False` means "ieee". The variable `TRITON_F32_DEFAULT` applies when
    `input_precision` is not given.

    Tensor cores add fp8 products with less than fp32's precision. `max_num_imprecise_acc` limits
    how many they add up before the sum moves to a full fp32 accumulator; by default there is no
    limit. Any value below 32, such as 0, is the most precise: the operands are widened to fp16.
    """
    a, b = tile_argument(input), tile_argument(other)
    if (
        len(a.shape) < 2
        or len(a.shape) != len(b.shape)
        or a.shape[:-2] != b.shape[:-2]
        or a.shape[-1] != b.shape[-2]
    ):
        raise ValueError(f"cannot multiply matrices of shapes {list(a.shape)} and {list(b.shape)}")
    shape = (*a.shape[:-1], b.shape[-1])
    if out_dtype is None:
        out_dtype = float16 if getattr(acc, "dtype", None) == float16 else float32
    wide, result = _types_for(a.dtype, b.dtype, out_dtype)
    precision = _precision(input_precision, allow_tf32, a.dtype)
    if acc is None:
        acc = filled(shape, 0, wide)
    elif tile_argument(acc).shape != shape or acc.dtype != result:
        raise TypeError(f"the accumulator must be {result}{list(shape)}, not {acc}")
    acc = convert(acc, wide)
    if a.dtype.is_fp8e4b15() or b.dtype.is_fp8e4b15():  # No tensor core takes it.
        a, b = convert(a, float16), convert(b, float16)
    if len(shape) > 3:
        a, b, acc = (x.reshape(-1, *x.shape[-2:]) for x in (a, b, acc))
    if a.dtype.is_fp8() and max_num_imprecise_acc is not None:
        acc = _limited_product(a, b, acc, max_num_imprecise_acc)
    elif precision in ("tf32", "ieee"):
        acc = _product(a, b, acc, precision == "tf32")
    else:
        acc = _split_product(a, b, acc, precision)
    return convert(acc.reshape(shape), result)


METHODS["__matmul__"] = dot
