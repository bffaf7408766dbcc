"""The element types, and how arrays of them are laid out in memory."""

from typing import NamedTuple

import numpy as np


class Type(NamedTuple):
    name: str  # As `tl` spells it.
    bytes: int
    exact: int  # It holds every whole number of this magnitude or less.

    def __str__(self):
        return f"tl.{self.name}"

    @property
    def is_float(self):
        return "float" in self.name

    @property
    def is_fp8(self):
        return self.name.startswith("float8")

    @property
    def is_unsigned(self):
        return self.name.startswith("uint") or self.name == "int1"

    @property
    def numpy(self):
        """What the twin computes in. Its floats are small whole numbers, so nothing rounds."""
        return np.dtype("float64" if self.is_float else "bool" if self == BOOL else self.name)


BOOL = Type("int1", 1, 1)
I8, I16, I32, I64 = (Type(f"int{8 * n}", n, 2 ** (8 * n - 1) - 1) for n in (1, 2, 4, 8))
U8, U16, U32, U64 = (Type(f"uint{8 * n}", n, 2 ** (8 * n) - 1) for n in (1, 2, 4, 8))
E4M3, E5M2 = Type("float8e4nv", 1, 16), Type("float8e5", 1, 8)
F16, BF16 = Type("float16", 2, 2**11), Type("bfloat16", 2, 2**8)
F32, F64 = Type("float32", 4, 2**24), Type("float64", 8, 2**30)

TYPES = (I32, F32, F16, BF16, I8, I16, I64, U8, U16, U32, U64, F64, E4M3, E5M2, BOOL)
BY_NAME = {type.name: type for type in TYPES}


def _fp8_values(type):
    """The value of each of the 256 codes."""
    codes = np.arange(256)
    if type == E5M2:
        return (codes << 8).astype(np.uint16).view(np.float16).astype(np.float64)
    exponent, fraction = (codes >> 3) & 15, (codes & 7) / 8
    size = np.where(exponent == 0, fraction * 2.0**-6, (1 + fraction) * 2.0 ** (exponent - 7))
    return np.where(codes & 127 == 127, np.nan, np.where(codes < 128, size, -size))


def encode(values, type):
    """The bytes of `values`, all of which `type` holds exactly."""
    if type.is_fp8:
        codes = np.searchsorted(_fp8_values(type)[:120], np.abs(values))
        return (codes + 128 * (values < 0)).astype(np.uint8)
    if type == BF16:
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)
    return values.astype(type.name if type.is_float else type.numpy).view(np.uint8)


def decode(data, type):
    with np.errstate(invalid="ignore"):
        if type.is_fp8:
            return _fp8_values(type)[data]
        if type == BF16:
            return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(float)
        return data.view(type.name if type.is_float else type.numpy).astype(type.numpy)
