"""Type objects, and the type that each expression has."""

import copy
import pickle

import numpy as np
import pytest
import torch
from translating import INTEGER, translated

import tegula
import tegula.language as tl
from tegula._frontend import Scalar, dtype_from_signature

NUMBERS = [value for value in vars(tl).values() if type(value) is tl.dtype]
TYPES = [
    *NUMBERS,
    *map(tl.pointer_type, NUMBERS),
    tl.pointer_type(tl.float16, const=True),
    tl.pointer_type(tl.pointer_type(tl.int8)),
    tl.block_type(tl.float32, [3, 4]),
]


def test_types_survive_repr_pickle_and_copy():
    for type in TYPES:
        for twin in (eval(repr(type)), pickle.loads(pickle.dumps(type)), copy.deepcopy(type)):
            assert twin == type
            assert hash(twin) == hash(type)
    assert len(set(TYPES)) == len(TYPES)


def test_a_tile_can_be_remade_from_its_handle_and_methods_come_from_its_class():
    @tegula.jit
    def kernel(out):
        x = tl.arange(0, 6)
        twin = tl.tensor(x.handle, x.type)
        tl.store(out + twin, tl.tensor.to(twin, tl.float32) / 2 + tl.tensor.sum(x))

    kernel[(1,)](out := np.zeros(6, np.float32))
    assert out.tolist() == [15, 15.5, 16, 16.5, 17, 17.5]


def test_the_dtype_of_another_library_is_named_as_such():
    @tegula.jit
    def kernel(out):
        tl.store(out, tl.load(out).to(torch.float16))

    with pytest.raises(tegula.CompilationError, match="not a dtype of torch"):
        kernel[(1,)](np.zeros(1, np.float32))


def test_names_of_types():
    some = tl.float32, tl.bfloat16, tl.float8e4nv, tl.int1, tl.uint8, tl.pointer_type(tl.float16)
    assert list(map(str, some)) == ["fp32", "bf16", "fp8e4nv", "int1", "uint8", "pointer<fp16>"]
    assert [type.signature for type in some] == ["fp32", "bf16", "fp8e4nv", "u1", "u8", "*fp16"]
    assert repr(tl.float32) == "tegula.language.float32"
    assert tl.float32 != "fp32"
    assert tl.dtype("fp32") == tl.float32


def test_a_constexpr_computes_like_its_value_and_cannot_change():
    block = tl.constexpr(64)
    assert (block * 2 - 1, 100 // block, block > 3, list(range(block))[-1]) == (127, 1, True, 63)
    assert pickle.loads(pickle.dumps(block)).value == 64
    with pytest.raises(AttributeError, match="cannot change"):
        block.value = 32


# The variables are tiles, named by their signatures.
PROMOTIONS = """
    fp16 * 2.0: fp16; i8 + 1: i8; i32 * 2.0: fp32; u1 + 1: i32; u1 + u1: u1; u1 & True: u1
    fp16 * tl.to_tensor(2.0): fp32; fp64 + fp32: fp64; fp16 + bf16: fp16; fp16 + i64: fp16
    bf16 + i8: fp32; bf16 * bf16: bf16; fp8e4nv + fp8e5: fp16; fp8e5 + fp8e5: fp8e5
    fp16 / fp16: fp32; bf16 % 2: fp32; i64 / i64: fp32; i8 // i16: i16; fp64 / 3: fp64
    i8 + u8: u8; i32 + u32: u32; i64 + u32: i64; u8 + i16: i16; i8 >> u32: u32
    tl.maximum(fp16, 0.0): fp32; tl.minimum(bf16, bf16): fp32; tl.maximum(i8, 0): i32
    tl.where(u1, fp16, 0.0): fp16; tl.where(u1, 1, 2.0): fp32; i8 < 1000: u1
    tl.to_tensor(2**31): u32; tl.to_tensor(-2**31 - 1): i64; tl.to_tensor(2**63): u64
    tl.to_tensor(1e-40): fp64; tl.to_tensor(1e39): fp64; tl.to_tensor(float("inf")): fp32
    tl.sum(fp16): fp16; tl.sum(bf16): bf16; tl.sum(i8): i32; tl.sum(u1): u32; tl.sum(u16): u32
    tl.cumsum(bf16): fp32; tl.max(fp16): fp32; tl.min(u8): i32; tl.max(fp16, 0, True)[0]: fp16
    tl.dot(i8, i8): i32; tl.dot(bf16, bf16): fp32; tl.dot(fp64, fp64): fp64
    tl.dot(fp16, fp16, out_dtype=tl.float16): fp16; tl.extra.libdevice.pow(fp64, 0.5): fp64
"""


@pytest.mark.parametrize("line", PROMOTIONS.strip().split("\n"), ids=lambda line: line.strip()[:20])
def test_promotion(line):
    @tegula.constexpr_function
    def verify():
        usable = [type for type in NUMBERS if type._mlir not in ("", "none")]
        tiles = {type.signature: tl.zeros((2, 2), type) for type in usable}
        for case in line.split(";"):
            expression, _, signature = case.strip().rpartition(": ")
            found.append((expression, eval(expression, {"tl": tl}, tiles).dtype, signature))

    def kernel():
        verify()

    found = []
    translated(kernel)
    assert found
    for expression, type, signature in found:
        assert type == dtype_from_signature(signature), expression


def test_assignment_makes_a_scalar_and_annotation_keeps_a_constant():
    def kernel(N: tl.constexpr):
        x = tl.zeros((4,), tl.float16)
        strong = 2.0
        weak: tl.constexpr = 2.0
        tl.static_assert((x * strong).dtype == tl.float32 and (x * weak).dtype == tl.float16)
        tl.static_assert(-7 // 2 == -4 and N.value == 12 and isinstance(N, tl.constexpr))
        half = N // 2
        tl.static_assert(isinstance(half, tl.tensor) and tl.arange(0, half).shape == [6])
        tl.static_assert(N.to(tl.int64).dtype.is_int64() and tegula.cdiv(N, 5) == 3)

    assert translated(kernel, 12).parameters == ()


def test_an_argument_equal_to_one_is_a_scalar_of_its_type():
    def kernel(m, n):
        tl.static_assert(m.dtype == tl.int32 and m.to(tl.int64).dtype == tl.int64)
        for _ in range(n):
            m += 2

    def misuse(m):
        tl.arange(0, m)

    one = Scalar(tl.int32, nonnegative=True, equals_one=True)
    assert translated(kernel, one, INTEGER).parameters == (("m", tl.int32), ("n", tl.int32))
    with pytest.raises(tegula.CompilationError, match="run-time value"):
        translated(misuse, one)
