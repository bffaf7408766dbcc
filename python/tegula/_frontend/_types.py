"""The types of run-time values: numbers, pointers and tiles."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple


class _Format(NamedTuple):
    export: str  # The name in tegula.language.
    signature: str
    mlir: str
    bits: int
    mantissa: int = 0
    bias: int = 0


_FORMATS = {
    "void": _Format("void", "void", "none", 0),
    "int1": _Format("int1", "u1", "i1", 1),
    **{f"int{n}": _Format(f"int{n}", f"i{n}", f"i{n}", n) for n in (8, 16, 32, 64)},
    **{f"uint{n}": _Format(f"uint{n}", f"u{n}", f"i{n}", n) for n in (8, 16, 32, 64)},
    "fp8e4nv": _Format("float8e4nv", "fp8e4nv", "f8E4M3FN", 8, 3, 7),
    "fp8e5": _Format("float8e5", "fp8e5", "f8E5M2", 8, 2, 15),
    "fp16": _Format("float16", "fp16", "f16", 16, 10, 15),
    "bf16": _Format("bfloat16", "bf16", "bf16", 16, 7, 127),
    "fp32": _Format("float32", "fp32", "f32", 32, 23, 127),
    "fp64": _Format("float64", "fp64", "f64", 64, 52, 1023),
    # The IR has no such type. It gets that with the same fields, and `convert` minds the bias.
    "fp8e4b15": _Format("float8e4b15", "fp8e4b15", "f8E4M3FN", 8, 3, 15),
    # Kernels compare against these two, so they have names. No value can have them.
    "fp8e4b8": _Format("float8e4b8", "fp8e4b8", "", 8, 3, 8),
    "fp8e5b16": _Format("float8e5b16", "fp8e5b16", "", 8, 2, 16),
}


def _is_named(name: str) -> Callable[[dtype], bool]:
    def test(self: dtype) -> bool:
        return self.name == name

    return test


class dtype:
    """The type of a number, such as `tl.float32`.

    `str` gives the short name (`fp32`), and `repr` an expression that evaluates to the type.
    Types hash, compare and pickle. The tests `is_floating()`, `is_int()`, `is_int_signed()`,
    `is_int_unsigned()`, `is_bool()`, `is_fp8()`, `is_ptr()`, `is_block()` and one for each type
    (`is_fp16()`, `is_uint8()`, ...) are constants in a kernel, as is `primitive_bitwidth`.
    """

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(enum.Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    SINT_TYPES: ClassVar = ["int8", "int16", "int32", "int64"]
    UINT_TYPES: ClassVar = ["int1", "uint8", "uint16", "uint32", "uint64"]
    FP_TYPES: ClassVar = [name for name, format in _FORMATS.items() if format.mantissa]
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]

    element_ty: dtype  # Only the types of pointers and tiles have one.
    _floating = _signed = _unsigned = False

    def __init__(self, name: str) -> None:
        format = _FORMATS.get(name)
        if format is None:
            raise ValueError(f"there is no dtype called {name!r}")
        self.name = name
        self.signature = format.signature
        self.primitive_bitwidth = format.bits
        self.itemsize = (format.bits + 7) // 8
        self._mlir = format.mlir
        self._floating = format.mantissa > 0
        self._signed = name.startswith("int") and format.bits > 1
        self._unsigned = name.startswith("uint") or format.bits == 1
        if self._floating:
            self.fp_mantissa_width = format.mantissa
            self.exponent_bias = format.bias
        elif format.bits:
            self.int_bitwidth = format.bits
            self.int_signedness = dtype.SIGNEDNESS(int(self._unsigned))

    is_void = _is_named("void")
    is_bool = is_int1 = _is_named("int1")
    is_int8 = _is_named("int8")
    is_int16 = _is_named("int16")
    is_int32 = _is_named("int32")
    is_int64 = _is_named("int64")
    is_uint8 = _is_named("uint8")
    is_uint16 = _is_named("uint16")
    is_uint32 = _is_named("uint32")
    is_uint64 = _is_named("uint64")
    is_fp8e4nv = _is_named("fp8e4nv")
    is_fp8e4b8 = _is_named("fp8e4b8")
    is_fp8e4b15 = _is_named("fp8e4b15")
    is_fp8e5 = _is_named("fp8e5")
    is_fp8e5b16 = _is_named("fp8e5b16")
    is_fp16 = _is_named("fp16")
    is_bf16 = _is_named("bf16")
    is_fp32 = _is_named("fp32")
    is_fp64 = _is_named("fp64")

    def is_fp8(self) -> bool:
        return self._floating and self.primitive_bitwidth == 8

    def is_floating(self) -> bool:
        return self._floating

    def is_standard_floating(self) -> bool:
        return self._floating and self.primitive_bitwidth > 8

    def is_int_signed(self) -> bool:
        return self._signed

    def is_int_unsigned(self) -> bool:
        return self._unsigned

    def is_int(self) -> bool:
        return self._signed or self._unsigned

    def is_ptr(self) -> bool:
        return False

    def is_block(self) -> bool:
        return False

    def is_const(self) -> bool:
        return False

    @staticmethod
    def is_dtype(name: str) -> bool:
        return name in _FORMATS

    def kind(self) -> dtype.KIND:
        if self._floating:
            return dtype.KIND.FLOATING
        return dtype.KIND.BOOLEAN if self.is_bool() else dtype.KIND.INTEGRAL

    def get_int_min_value(self) -> int:
        return -(1 << self.int_bitwidth - 1) if self._signed else 0

    def get_int_max_value(self) -> int:
        return (1 << self.int_bitwidth - self._signed) - 1

    @property
    def scalar(self) -> dtype:
        """The type of one element."""
        return self

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return element_ty

    def __eq__(self, other: object) -> bool:
        return self.name == other.name if isinstance(other, dtype) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"tegula.language.{_FORMATS[self.name].export}"


class pointer_type(dtype):
    """The type of a pointer to `element_ty`. Nothing can be stored through a `const` pointer."""

    def __init__(
        self, element_ty: dtype, address_space: int | str = 1, const: bool = False
    ) -> None:
        if not isinstance(element_ty, dtype):
            raise TypeError(f"a pointer needs a dtype to point to, not {element_ty!r}")
        if address_space not in (1, "global"):
            raise ValueError("pointers lead to global memory, which is address space 1 or 'global'")
        self.element_ty = element_ty
        self.address_space = 1
        self.const = const
        self.name = f"{'const_' if const else ''}pointer<{element_ty}>"
        self.signature = f"*{'k' if const else ''}{element_ty.signature}"
        self.primitive_bitwidth = 64
        self.itemsize = 8
        # A bool takes a byte in memory.
        pointee = "i8" if element_ty.is_bool() else element_ty._mlir
        self._mlir = pointee and f"!tile.ptr<{pointee}>"

    def is_ptr(self) -> bool:
        return True

    def is_const(self) -> bool:
        return self.const

    def __repr__(self) -> str:
        const = ", const=True" if self.const else ""
        return f"tegula.language.pointer_type({self.element_ty!r}{const})"


class block_type(dtype):
    """The type of a tile: `shape` elements of `element_ty`."""

    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty = element_ty
        self.shape = tuple(shape)
        self.numel = math.prod(self.shape)
        self.nbytes = self.numel * element_ty.itemsize
        self.name = f"<{self.shape}, {element_ty}>"
        self.signature = f"{element_ty.signature}{list(self.shape)}"
        self._mlir = ""

    def is_block(self) -> bool:
        return True

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, self.shape)

    def __repr__(self) -> str:
        return f"tegula.language.block_type({self.element_ty!r}, {self.shape})"

    def __reduce__(self) -> tuple[Any, ...]:
        return block_type, (self.element_ty, self.shape)


class const:
    """As a parameter's annotation, makes it a pointer that the kernel cannot store through."""


_BY_SIGNATURE = {format.signature: dtype(name) for name, format in _FORMATS.items()}
_BY_SIGNATURE["i1"] = _BY_SIGNATURE["u1"]


def dtype_from_signature(text: str) -> dtype:
    """Returns the type that a signature writes as `text`: `i32`, `u1`, `*fp16`, `*kbf16`."""
    if text.startswith("*k"):
        return pointer_type(dtype_from_signature(text[2:]), const=True)
    if text.startswith("*"):
        return pointer_type(dtype_from_signature(text[1:]))
    if text not in _BY_SIGNATURE:
        raise ValueError(f"{text!r} is not the signature of a type")
    return _BY_SIGNATURE[text]


void = _BY_SIGNATURE["void"]
int1 = _BY_SIGNATURE["u1"]
int8 = _BY_SIGNATURE["i8"]
int16 = _BY_SIGNATURE["i16"]
int32 = _BY_SIGNATURE["i32"]
int64 = _BY_SIGNATURE["i64"]
uint8 = _BY_SIGNATURE["u8"]
uint16 = _BY_SIGNATURE["u16"]
uint32 = _BY_SIGNATURE["u32"]
uint64 = _BY_SIGNATURE["u64"]
float8e4nv = _BY_SIGNATURE["fp8e4nv"]
float8e4b8 = _BY_SIGNATURE["fp8e4b8"]
float8e4b15 = _BY_SIGNATURE["fp8e4b15"]
float8e5 = _BY_SIGNATURE["fp8e5"]
float8e5b16 = _BY_SIGNATURE["fp8e5b16"]
float16 = _BY_SIGNATURE["fp16"]
bfloat16 = _BY_SIGNATURE["bf16"]
float32 = _BY_SIGNATURE["fp32"]
float64 = _BY_SIGNATURE["fp64"]

BY_EXPORTED_NAME = {format.export: _BY_SIGNATURE[format.signature] for format in _FORMATS.values()}


def integer_type(bits: int, signed: bool) -> dtype:
    return dtype_from_signature(f"{'i' if signed else 'u'}{bits}")
