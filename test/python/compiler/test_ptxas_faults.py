"""Kernels whose plain PTX some version of ptxas assembles wrongly.

Only a GPU would show the wrong result, so these tests also read the machine code.
"""

import re
import subprocess

import numpy as np
import pytest
from fuzz.check import Array, check

import tegula
import tegula.language as tl
from tegula.compiler import _toolchain

pytestmark = pytest.mark.slow  # The disassembler takes half a second to start.

OPERAND = Array("float16", 4 * 64 * 64, -3, 3)


def ptxas_version():
    text = subprocess.check_output([_toolchain.find().ptxas, "--version"], text=True)
    return tuple(map(int, re.search(r"release (\d+)\.(\d+)", text).groups()))


def find_operands(compiled, opcode):
    """The operands of each machine instruction whose opcode contains `opcode`."""
    sass = compiled.asm["sass"]
    return [found.split(", ") for found in re.findall(rf"{opcode}\S* +(.*?) *;", sass)]


def keeps_each_wgmma(compiled):
    """Whether the PTX has wgmma, and ptxas neither dropped nor repeated one."""
    return len(find_operands(compiled, "GMMA")) == compiled.asm["ptx"].count("wgmma.mma_async") > 0


@tegula.jit
def tile(pointer, rows: tl.constexpr = 64):
    return pointer + tl.arange(0, rows)[:, None] * 64 + tl.arange(0, 64)[None, :]


@tegula.jit
def small(x):
    return (x.to(tl.int32) % 7).to(tl.float16)


@tegula.jit
def wait_between_dots(a, b, c, out, n):
    held = small(tl.load(tile(a)))
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.range(n, warp_specialize=True):
        scores = small(tl.dot(held, tl.load(tile(b + step * 4096))))
        total = tl.dot(scores, tl.load(tile(c + step * 4096)), total)
    tl.store(tile(out), total)


@tegula.jit
def branch_between_dots(a, b, c, out, n):
    held = small(tl.load(tile(a)))
    total = tl.zeros((64, 64), tl.float32)
    for step in range(n):
        scores = tl.dot(held, tl.load(tile(b + step * 4096)))
        if step != 1:
            total = tl.dot(small(scores), tl.load(tile(c + step * 4096)), total)
    tl.store(tile(out), total)


@tegula.jit
def loop_between_dots(a, b, c, out, n):
    held = small(tl.load(tile(a)))
    total = tl.zeros((64, 64), tl.float32)
    for _ in range(n):
        scores = tl.zeros((64, 64), tl.float32)
        for step in range(n):
            scores = tl.dot(held, tl.load(tile(b + step * 4096)), scores)
        total = tl.dot(small(scores), tl.load(tile(c)), total)
    tl.store(tile(out), total)


@tegula.jit
def break_between_dots(a, b, c, out, n):
    held = small(tl.load(tile(a)))
    total = tl.zeros((64, 64), tl.float32)
    for step in range(4):
        scores = tl.dot(held, tl.load(tile(b + step * 4096)))
        if step == n:
            break
        total = tl.dot(small(scores), tl.load(tile(c + step * 4096)), total)
    tl.store(tile(out), total)


@tegula.jit
def half_of_the_operand_held(a, b, c, out, n):
    half = a + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 32)[None, :]
    held = small(tl.load(half))
    total = tl.zeros((64, 64), tl.float32)
    for step in range(n):
        lhs = tl.cat(held, small(tl.load(half + 32 + step * 4096)), dim=1)
        scores = tl.dot(lhs, tl.load(tile(b + step * 4096)))
        if step != 1:
            total = tl.dot(small(scores), tl.load(tile(c + step * 4096)), total)
    tl.store(tile(out), total)


@tegula.jit
def half_of_the_operand_carried(a, b, c, out, n):
    lhs = -tl.load(tile(a))
    total = tl.zeros((64, 64), tl.float32)
    for step in range(n):
        scores = tl.dot(lhs, tl.load(tile(b + step * 4096)))
        lhs = tl.where(tl.arange(0, 64)[None, :] < 32, lhs, -lhs)
        if step != 1:
            total = tl.dot(small(scores), tl.load(tile(c + step * 4096)), total)
    tl.store(tile(out), total)


@pytest.mark.parametrize(
    ("kernel", "dtype", "held_fragments"),
    [
        (wait_between_dots, "float16", 4),
        (branch_between_dots, "float16", 4),
        (loop_between_dots, "float16", 4),
        (break_between_dots, "float16", 4),
        (half_of_the_operand_held, "float16", 2),
        (half_of_the_operand_carried, "bfloat16", 2),
        (half_of_the_operand_carried, "float32", 4),
    ],
)
def test_an_operand_from_before_a_loop_keeps_its_registers(
    kernel, dtype, held_fragments, device, target
):
    first = OPERAND._replace(dtype=dtype)
    arguments = {"a": first, "b": first, "c": OPERAND, "out": Array("float32", 4096), "n": 3}
    compiled = check(kernel, arguments, 1, device)
    # A later ptxas may share the registers, and refill them in each iteration.
    if target == "sm_90a" and ptxas_version() < (13, 1):
        lhs = [operands[1] for operands in find_operands(compiled, "GMMA")]
        assert len(lhs) >= 8
        assert all(re.fullmatch(r"R\d+", register) for register in lhs)
        # A peeled iteration repeats the first dot.
        held, dots = lhs[:held_fragments], [lhs[i : i + 4] for i in range(0, len(lhs), 4)]
        others = [dot for dot in dots if dot[:held_fragments] != held]
        assert others and not any(set(held) & set(dot) for dot in others)


@tegula.jit
def rows_of_ones(a, b, out):
    tl.store(tile(out, 128), tl.dot(tl.full((128, 64), 1.0, tl.float16), tl.load(tile(b))))


@tegula.jit
def one_row_repeated(a, b, out):
    rows = tl.broadcast_to(small(tl.load(a + tl.arange(0, 64)))[None, :], (128, 64))
    tl.store(tile(out, 128), tl.dot(rows, tl.load(tile(b))))


@tegula.jit
def rows_of_ones_in_a_loop(a, b, out):
    peak = tl.zeros((256, 64), tl.float32)
    for step in tl.range(4, warp_specialize=True):
        sums = tl.dot(tl.full((256, 64), 1.0, tl.float16), tl.load(tile(b + step * 4096)))
        peak = tl.maximum(peak, sums)
    tl.store(tile(out, 256), peak)


@tegula.jit
def four_blocks_of_ones(a, b, out):
    tl.store(tile(out, 256), tl.dot(tl.full((256, 64), 1.0, tl.float16), tl.load(tile(b))))


@pytest.mark.parametrize(
    "kernel", [rows_of_ones, one_row_repeated, rows_of_ones_in_a_loop, four_blocks_of_ones]
)
def test_equal_blocks_of_rows_each_keep_their_wgmma(kernel, device, target):
    arguments = {"a": OPERAND, "b": OPERAND, "out": Array("float32", 256 * 64)}
    compiled = check(kernel, arguments, 1, device)
    if target == "sm_90a":
        assert compiled.asm["ptx"].count("wgmma.mma_async") >= 8
        assert keeps_each_wgmma(compiled)


@tegula.jit
def loop_without_iterations(a, b, out, n):
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.range(0):
        total = tl.dot(tl.load(tile(a)), tl.load(tile(b + step * 4096)), total)
        if step == n:
            break
    tl.store(tile(out), total)


def test_an_unreachable_wgmma_leaves_its_accumulator_zero(device, target):
    arguments = {"a": OPERAND, "b": OPERAND, "out": Array("float32", 4096), "n": 3}
    compiled = check(loop_without_iterations, arguments, 1, device)
    if target == "sm_90a":
        assert keeps_each_wgmma(compiled)


@tegula.jit
def dead_cases(a, b, out, n, first: tl.constexpr, second: tl.constexpr):
    # LLVM does not find that `steps` stays zero, but ptxas does.
    steps = n * 0
    for step in tl.range(0):
        steps += 1
        if step == n:
            break
    total = tl.zeros((64, 64), tl.float32)
    if steps == first:
        total = tl.dot(tl.load(tile(a)), tl.load(tile(b)), total)
    elif steps == second:
        total = tl.dot(tl.load(tile(a)), tl.load(tile(b + 4096)), total)
    tl.store(tile(out), total)


@pytest.mark.parametrize(("first", "second"), [(2, 4), (256, -7), (2**24, 2**30)])
def test_dead_cases_of_a_switch_leave_their_accumulator_zero(first, second, device, target):
    arguments = {"a": OPERAND, "b": OPERAND, "out": Array("float32", 4096), "n": 3}
    compiled = check(dead_cases, {**arguments, "first": first, "second": second}, 1, device)
    if target == "sm_90a":
        assert "switch " in compiled.asm["llir"]
        assert keeps_each_wgmma(compiled)


@tegula.jit
def short_loop(a, b, out):
    total = tl.zeros((64, 64), tl.int32)
    for step in tl.range(3, num_stages=1):
        total += tl.dot(tl.load(tile(a)), tl.load(tile(b + step * 4096))).to(tl.int32)
    tl.store(tile(out), total)


def test_each_iteration_of_a_short_loop_reads_its_own_product(device, target):
    arguments = {"a": OPERAND, "b": OPERAND, "out": Array("int32", 4096)}
    compiled = check(short_loop, arguments, 1, device)
    if target == "sm_90a":
        assert keeps_each_wgmma(compiled)


@tegula.jit
def before_and_after_a_dot(a, b, out, n):
    lhs, rhs = tl.load(tile(a)), tl.load(tile(b))
    first = tl.dot(lhs, rhs)
    before = first.to(tl.int32)
    tl.store(tile(out), tl.dot(-lhs, rhs * 3, first).to(tl.int32) ^ before)


@tegula.jit
def before_and_after_in_a_loop(a, b, out, n):
    lhs, rhs = tl.load(tile(a)), tl.load(tile(b))
    total, changes = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.int32)
    for _ in range(n):
        before = total.to(tl.int32)
        total = tl.dot(lhs, rhs, total)
        changes += total.to(tl.int32) ^ before
    tl.store(tile(out), changes)


@tegula.jit
def after_each_unrolled_dot(a, b, out, n):
    lhs, rhs = tl.load(tile(a)), tl.load(tile(b))
    total, bits = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.int32)
    for _ in tl.static_range(4):
        total = tl.dot(lhs, rhs, total)
        bits = bits * 3 + total.to(tl.int32)
    tl.store(tile(out), bits)


@tegula.jit
def carried_product_made_anew(a, b, out, n):
    lhs, rhs = tl.load(tile(a)), tl.load(tile(b))
    last, changes = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.int32)
    for _ in range(n):
        before = last.to(tl.int32)
        last = tl.dot(lhs, rhs)
        changes += last.to(tl.int32) ^ before
        lhs = -lhs
    tl.store(tile(out), changes)


@pytest.mark.parametrize(
    "kernel",
    [
        before_and_after_a_dot,
        before_and_after_in_a_loop,
        after_each_unrolled_dot,
        carried_product_made_anew,
    ],
)
def test_a_sum_is_read_anew_after_a_dot_changes_it(kernel, device, target):
    arguments = {"a": OPERAND, "b": OPERAND, "out": Array("int32", 4096), "n": 3}
    compiled = check(kernel, arguments, 1, device)
    if target == "sm_90a":
        conversions = compiled.asm["ptx"].count("cvt.rzi.s32.f32")
        assert len(find_operands(compiled, "F2I")) == conversions >= 64


@tegula.jit
def rescaled_sum(a, b, out, n):
    total = tl.zeros((64, 64), tl.float32)
    for step in range(n):
        total = tl.dot(tl.load(tile(a)), tl.load(tile(b + step * 4096)), total * 2)
        total = tl.dot(tl.load(tile(a)), tl.load(tile(a + step * 4096)), total * 2)
    tl.store(tile(out), total)


def test_reads_with_a_wait_between_them_need_no_trap(device, target):
    arguments = {"a": OPERAND, "b": OPERAND, "out": Array("float32", 4096), "n": 3}
    ptx = check(rescaled_sum, arguments, 1, device).asm["ptx"]
    assert "trap" not in ptx


@tegula.jit
def masked_off_fp8(x, out):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i, mask=i >= 4096, other=1.0).to(tl.float32))


@pytest.mark.parametrize(("dtype", "ones"), [("float8e4nv", 0x3838), ("float8e5", 0x3C3C)])
def test_fp8_that_only_ptxas_finds_constant_is_widened_right(dtype, ones, device, target):
    arguments = {"x": Array(dtype, 1024), "out": Array("float32", 1024)}
    compiled = check(masked_off_fp8, arguments, 1, device)
    if target == "sm_90a":
        # The disassembler prints an immediate as a float.
        pairs = np.float32([source for _, source in find_operands(compiled, "UNPACK_B")])
        assert set(pairs.view(np.uint32) & 0xFFFF) == {ones}


@tegula.jit
def padded_fp8_dot(a, b, out):
    i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + i, tl.dot(tl.load(a + i), tl.load(b + i)))


@pytest.mark.parametrize("dtype", ["float8e4nv", "float8e5"])
def test_the_padding_of_a_small_fp8_dot_stays_zero(dtype, device, target):
    operand = Array(dtype, 256, -3, 3)
    arguments = {"a": operand, "b": operand, "out": Array("float32", 256)}
    compiled = check(padded_fp8_dot, arguments, 1, device)
    if target == "sm_90a":
        sources = [source for _, source in find_operands(compiled, "UNPACK_B")]
        assert sources
        assert all(re.match(r"U?R\d", source) for source in sources)


@tegula.jit
def widen(x, out):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i).to(tl.float16))


def test_fp8_from_memory_is_widened_in_place():
    compiled = widen.warmup(tl.float8e4nv, tl.float16, grid=(1,), target="sm_90a")
    sources = [source for _, source in find_operands(compiled, "UNPACK_B")]
    assert sum(source.endswith(".H1") for source in sources) == len(sources) // 2 == 2
