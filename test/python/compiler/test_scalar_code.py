"""Arithmetic at the edges of its domain, and the instructions that it becomes."""

import re

import numpy as np
import pytest
from numpy_launch import launch

import tegula
import tegula.language as tl


@tegula.jit
def integer_edges(x_ptr, y_ptr, out, N: tl.constexpr):
    i = tl.arange(0, N)
    x, y = tl.load(x_ptr + i), tl.load(y_ptr + i)
    tl.store(out + i, x << y)
    tl.store(out + N + i, x >> y)
    tl.store(out + 2 * N + i, tl.where(y == 0, 5, x // y))
    tl.store(out + 3 * N + i, tl.where(y == 0, 5, x % y))


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint8", "uint32"])
def test_wide_shifts_and_bad_divisors_are_harmless(device, dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.max, 0, 1, 7, limits.bits - 1, limits.bits, 100]
    values += [-1, -7] * (limits.min < 0)
    pairs = [(x, y) for x in values for y in values]
    x, y = np.array(pairs, dtype).T.copy()
    out = np.zeros((4, len(pairs)), dtype)
    launch(integer_edges, device, (1,), x, y, out, len(pairs))

    def expect(x, y):
        shift = min(y % (1 << limits.bits), limits.bits)
        quotient = y and abs(x) // abs(y) * (1 if x * y > 0 else -1)
        results = [x << shift, x >> shift, *([quotient, x - quotient * y] if y else [5, 5])]
        return [(result - limits.min) % (1 << limits.bits) + limits.min for result in results]

    assert out.T.tolist() == [expect(*pair) for pair in pairs]


@tegula.jit
def divide_rows(x_ptr, y_ptr, out, R: tl.constexpr, C: tl.constexpr):
    i = tl.arange(0, R)[:, None] * C + tl.arange(0, C)
    tl.store(out + i, tl.load(x_ptr + i) / tl.load(y_ptr + tl.arange(0, R))[:, None])


def test_a_shared_divisor_keeps_the_whole_range(device):
    y = np.float32([3, -1e-3, 1e-42, -2e-39, 3e38, 1e38, 0, np.inf])
    x = np.float32(np.linspace(-1, 1, 33)) * np.where(np.isfinite(y) & (y != 0), y, 1)[:, None]
    out = np.zeros_like(x)
    launch(divide_rows, device, (1,), x, y, out, *x.shape)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out, x / y[:, None], rtol=2**-22)


@tegula.jit
def count_indices(counts, indices, N: tl.constexpr):
    tl.atomic_add(counts.to(tl.pointer_type(tl.bfloat16)) + tl.load(indices + tl.arange(0, N)), 1.0)


def test_bfloat16_atomics_survive_contention(device):
    # On sm_80 they are a loop around a compare-and-swap.
    indices = np.random.default_rng(0).integers(0, 7, 100, "int32")
    counts = np.zeros(7, "int16")
    launch(count_indices, device, (3,), counts, indices, len(indices))
    np.testing.assert_array_equal(
        (counts.astype("int32") << 16).view("float32"), 3 * np.bincount(indices)
    )


@tegula.jit
def show(x_ptr):
    x = tl.load(x_ptr + tl.arange(0, 3)[:, None] * 11 + tl.arange(0, 11))
    tl.device_print('100%s "%n" $0', x)


def test_print_shows_each_element_once_and_its_prefix_as_text(device, capfd):
    x = np.arange(-16, 17, dtype="int8").reshape(3, 11)
    launch(show, device, (1,), x)
    want = [
        f'pid (0, 0, 0) idx ({i}, {j:2}) 100%s "%n" $0: {x[i, j]}' for i, j in np.ndindex(x.shape)
    ]
    assert sorted(capfd.readouterr().out.splitlines()) == want


def compile_ptx(kernel, *arguments, target="sm_90a", **options):
    return kernel.warmup(*arguments, grid=(1,), target=target, **options).asm["ptx"]


def count(ptx, instruction):
    return len(re.findall(rf"\s{re.escape(instruction)}[.\s]", ptx))


@tegula.jit
def multiply_add(x_ptr, y_ptr, out):
    i = tl.arange(0, 1024)
    x, y = tl.load(x_ptr + i), tl.load(y_ptr + i)
    tl.store(out + i, x * y + x)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
@pytest.mark.parametrize(("dtype", "suffix"), [(tl.bfloat16, "bf16x2"), (tl.float16, "f16x2")])
def test_16_bit_arithmetic_stays_packed_from_load_to_store(target, dtype, suffix):
    ptx = compile_ptx(multiply_add, dtype, dtype, dtype, target=target)
    assert count(ptx, f"fma.rn.{suffix}") and not count(ptx, f"mul.rn.{suffix}")
    assert ".b16" not in ptx and "prmt" not in ptx


@tegula.jit
def exponentials(x, out, N: tl.constexpr, TYPE: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, (tl.exp(tl.load(x + i)) * 0.5).to(TYPE))


def test_an_exponential_that_is_rounded_keeps_its_range_without_tests(device):
    x = np.array([-np.inf, -200, -100, -90, -87, -1, 0, 1, 88, 89, 200, np.inf, np.nan], np.float32)
    out = np.zeros_like(x)
    compiled = launch(exponentials, device, (1,), x, out, len(x), tl.bfloat16)
    with np.errstate(over="ignore"):
        want = np.exp(x.astype(np.float64)).astype(np.float32) * np.float32(0.5)
    np.testing.assert_allclose(out, want, rtol=2**-8, atol=2.0**-134)
    assert "ex2.approx.f32" not in compiled.asm["ptx"]
    precise = launch(exponentials, device, (1,), x, out, len(x), tl.float32)
    assert "ex2.approx.f32" in precise.asm["ptx"]


def test_fusion_can_be_turned_off():
    ptx = compile_ptx(multiply_add, tl.float32, tl.float32, tl.float32, enable_fp_fusion=False)
    assert (count(ptx, "fma"), count(ptx, "mul.rn.f32"), count(ptx, "add.rn.f32")) == (0, 8, 8)


@tegula.jit
def sum_of_squares(x_ptr):
    i = tl.arange(0, 32)
    x = tl.load(x_ptr + i)
    tl.store(x_ptr + i, x - tl.sum(x * x))


def test_partners_in_a_sum_do_not_fuse_their_own_products():
    # Each would round differently, and the lanes would disagree about the sum.
    ptx = compile_ptx(sum_of_squares, tl.float32, num_warps=1)
    assert (count(ptx, "fma"), count(ptx, "add.rn.f32")) == (0, 5)


@pytest.mark.parametrize(
    ("dtype", "instruction", "times"),
    [
        (tl.bfloat16, "cvt.rn.bf16x2.f32", 4),
        (tl.float16, "cvt.rn.f16x2.f32", 4),
        (tl.float8e4nv, "cvt.rn.satfinite.e4m3x2.f32", 4),
        (tl.int32, "cvt.rzi.s32.f32", 8),
    ],
)
def test_a_conversion_is_one_instruction(dtype, instruction, times):
    ptx = compile_ptx(multiply_add, tl.float32, tl.float32, dtype)
    assert (count(ptx, instruction), count(ptx, "selp")) == (times, 0)


@tegula.jit
def accumulate(x_ptr, out):
    i = tl.arange(0, 1024)
    tl.atomic_add(out + i, tl.load(x_ptr + i))


@pytest.mark.parametrize(("target", "times"), [("sm_90a", 2), ("sm_80", 8)])
def test_an_unused_atomic_is_a_reduction_behind_one_fence(target, times):
    ptx = compile_ptx(accumulate, tl.float32, tl.float32, target=target)
    assert (count(ptx, "red"), count(ptx, "atom"), count(ptx, "fence")) == (times, 0, 1)


@tegula.jit
def run_assembly(x_ptr, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr):
    p = x_ptr + tl.arange(0, 1000)
    x = tl.load(p)
    tl.store(p, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [x], x.dtype, True, PACK))


def test_inline_assembly_packs_narrow_elements():
    assert count(compile_ptx(run_assembly, tl.int8, "brev.b32 $0, $1;", "=r,r", 4), "brev") == 2


@pytest.mark.parametrize(
    ("text", "constraints", "pack", "message"),
    [
        ("brev.b32 $0, $2;", "=r,r", 4, r"mentions \$2"),
        ("brev.b32 $0, $1;", "=r,r,r", 4, "3 constraints"),
        ("brev.b32 $0, $1;", "=r,z", 4, "unsupported constraint"),
        ("brev.b32 $0, $1;", "=h,h", 4, "cannot hold"),
        ("brev.b32 $0, $1;", "=r,r", 6, "pack=6"),
        ("brev.b32 $0, $1;", "=r,r", 2**30, "too few constraints"),
    ],
)
def test_bad_inline_assembly_is_an_error(text, constraints, pack, message):
    with pytest.raises(tegula.CompilationError, match=message):
        compile_ptx(run_assembly, tl.int8, text, constraints, pack)
