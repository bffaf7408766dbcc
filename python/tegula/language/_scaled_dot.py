"""Matrix products of microscaled operands, which are unpacked to 16-bit floats in registers."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._frontend._tensor import describe, tensor
from .._frontend._types import (
    bfloat16,
    dtype,
    float8e4nv,
    float8e5,
    float16,
    float32,
    uint8,
    uint16,
    uint32,
)
from ._combining import tile_argument
from ._dot import dot
from ._elementwise import maximum, where
from ._shapes import interleave

_FORMATS = {"e2m1": uint8, "e4m3": float8e4nv, "e5m2": float8e5, "bf16": bfloat16, "fp16": float16}
# One wgmma instruction takes this many rows of its left operand.
_WGMMA_ROWS = 64


def _from_e2m1(packed: Any, to: dtype, transpose: bool) -> Any:
    """Unpacks two values from each byte along the result's last axis, the low half first.

    Both are worked on at once, in the halves of a word. Exponent and mantissa go where they lie in
    `to`, which gives each value, subnormal or not, divided by a power of two.
    """
    halves = (packed.to(uint32) * 0x1001) & 0x000F000F
    place = to.fp_mantissa_width - 1
    if place + 4 <= 12:  # The two shifted copies do not overlap, so one product makes both.
        bits = (halves * (1 << 12 | 1 << place)) & ((0x8000 | 7 << place) * 0x10001)
    else:
        bits = ((halves << 12) & 0x80008000) | ((halves << place) & ((7 << place) * 0x10001))
    # Arithmetic before the transposition keeps the bytes in the layout that the dot wants.
    bits = bits.T if transpose else bits
    small = interleave(bits.to(uint16), (bits >> 16).to(uint16)).to(to, bitcast=True)
    return small * 2.0 ** (to.exponent_bias - 1)


def _from_e8m0(scale: Any, to: dtype) -> Any:
    """Returns `2 ** (scale - 127)`, or NaN for 255."""
    exponent = scale.to(uint8, bitcast=True).to(uint32)
    bits = where(exponent == 255, 0x7FC0, maximum(exponent << 7, 0x40))
    return bits.to(uint16).to(bfloat16, bitcast=True).to(to)


class _Operand(NamedTuple):
    """One side of the product. Once unpacked its last axis is K, on the right side too."""

    side: str
    values: Any
    scale: Any
    format: str
    packs_k: bool

    @property
    def shape(self) -> tuple[int, ...]:
        *batch, rows, depth = self.values.shape
        if self.side == "rhs":
            rows, depth = depth, rows
        if self.format != "e2m1":
            return *batch, rows, depth
        return (*batch, rows, 2 * depth) if self.packs_k else (*batch, 2 * rows, depth)

    def is_plain(self, to: dtype) -> bool:
        return self.scale is None and self.values.dtype == to

    def unpacked(self, to: dtype) -> Any:
        is_right = self.side == "rhs"
        if self.format != "e2m1":
            values = (self.values.T if is_right else self.values).to(to)
        elif self.packs_k:
            values = _from_e2m1(self.values, to, is_right)
        else:
            values = _from_e2m1(self.values, to, not is_right).T
        return values if self.scale is None else values * self._factors(to)

    def _factors(self, to: dtype) -> Any:
        scale, shape = self.scale, self.shape
        if not isinstance(scale, tensor) or not (
            scale.dtype == float8e4nv or (scale.dtype.is_int() and scale.dtype.int_bitwidth == 8)
        ):
            raise TypeError(
                f"{self.side}_scale must be None, or a tile of uint8 (e8m0) or fp8e4nv, "
                f"not {describe(scale)}"
            )
        if scale.shape[:-1] != shape[:-1] or shape[-1] not in (
            group * scale.shape[-1] for group in (16, 32)
        ):
            raise ValueError(
                f"{self.side}_scale must have shape {[*shape[:-1], max(shape[-1] // 32, 1)]}, one "
                f"for each 32 (or 16) of the {shape[-1]} values along K, not {list(scale.shape)}"
            )
        factors = _from_e8m0(scale, to) if scale.dtype.is_int() else scale.to(to)
        group = shape[-1] // scale.shape[-1]
        return factors[..., None].broadcast_to(*scale.shape, group).reshape(shape)


def _operand(side: str, values: Any, scale: Any, format: Any, packs_k: Any) -> _Operand:
    if format not in _FORMATS:
        raise ValueError(f"{side}_format must be one of {', '.join(_FORMATS)}, not {format!r}")
    x, element = tile_argument(values), _FORMATS[format]
    if len(x.shape) < 2:
        raise ValueError(f"{side} must be a matrix, not {x}")
    holds_bits = x.dtype.is_int() and x.dtype.int_bitwidth == element.primitive_bitwidth
    if x.dtype != element and not holds_bits:
        raise TypeError(f"{side} is {x.dtype}, which cannot hold {format}; use {element}")
    if not packs_k and format != "e2m1":
        raise ValueError(f"{side}_k_pack=False is for e2m1, the only format that is packed")
    return _Operand(side, x.to(element, bitcast=True), scale, format, bool(packs_k))


def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: str,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: str,
    acc: Any = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: Any = float32,
) -> tensor:
    """Like `dot`, in fp32, for operands in the OCP's microscaling formats.

    A format is "e2m1", "e4m3", "e5m2", "bf16" or "fp16". An operand has that type, or is integers
    that hold its bits. e2m1 has two values in each uint8, the first in the low half: neighbours
    along K, or along M or N if `lhs_k_pack` or `rhs_k_pack` is false.

    A scale is None, or has a factor for each 32 (or 16) values along K. Its shape is [M, K / 32]
    on the left, and [N, K / 32] on the right. A uint8 `s` stands for `2 ** (s - 127)`, and 255 for
    NaN; fp8e4nv stands for itself.

    On every GPU the scaled values are formed in bf16, or in fp16 if an operand is "fp16". Factors
    and scaled values must then lie within fp16's range. `fast_math` changes nothing.
    """
    if out_dtype != float32:
        raise TypeError(f"dot_scaled gives fp32, not {out_dtype}; convert the result with .to()")
    a = _operand("lhs", lhs, lhs_scale, lhs_format, lhs_k_pack)
    b = _operand("rhs", rhs, rhs_scale, rhs_format, rhs_k_pack)
    if a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-1]:
        right = [*b.shape[:-2], b.shape[-1], b.shape[-2]]
        raise ValueError(f"cannot multiply matrices that unpack to {list(a.shape)} and {right}")
    shape = (*a.shape[:-1], b.shape[-2])
    if acc is not None and (tile_argument(acc).shape != shape or acc.dtype != float32):
        raise TypeError(f"the accumulator must be fp32{list(shape)}, not {acc}")

    # fp16 holds every unscaled fp8 value, and takes fewer instructions to reach.
    only_fp8 = all(x.scale is None and x.values.dtype.is_fp8() for x in (a, b))
    to = float16 if only_fp8 or "fp16" in (a.format, b.format) else bfloat16
    left, right = a.unpacked(to), b.unpacked(to)
    # wgmma takes only its left operand from registers, so that side gets the most unpacking.
    rows, columns = shape[-2:]
    if not b.is_plain(to) and columns % _WGMMA_ROWS == 0 and (a.is_plain(to) or columns > rows):
        return dot(right, left.T, None if acc is None else acc.T).T
    return dot(left, right.T, acc)
