"""Kernels that the compiler once got wrong. Each is checked against its NumPy twin."""

import pytest
from fuzz.check import Array, check

import tegula
import tegula.language as tl


@tegula.jit
def unrolled_dots(a, b, out):
    i = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.static_range(20):
        total = tl.dot(tl.load(a + step * 64 + i), tl.load(b + step * 64 + i), total)
    tl.store(out + i, total)


@tegula.jit
def unrolled_descriptor_loads(a, b, out):
    lhs = tl.make_tensor_descriptor(a, [84, 64], [64, 1], [64, 64])
    rhs = tl.make_tensor_descriptor(b, [84, 64], [64, 1], [64, 64])
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.static_range(20):
        total = tl.dot(lhs.load([step, 0]), rhs.load([step, 0]), total)
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], total)


@tegula.jit
def descriptor_loops_in_a_loop(a, b, out):
    lhs = tl.make_tensor_descriptor(a, [84, 64], [64, 1], [64, 64])
    rhs = tl.make_tensor_descriptor(b, [84, 64], [64, 1], [64, 64])
    total = tl.zeros((64, 64), tl.float32)
    for outer in range(2):
        for step in tl.static_range(6):
            for k in range(4):
                total = tl.dot(lhs.load([step + k, 0]), rhs.load([outer + k, 0]), total)
        total = tl.flip(total, 0)
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], total)


@pytest.mark.parametrize(
    "kernel", [unrolled_dots, unrolled_descriptor_loads, descriptor_loops_in_a_loop]
)
def test_work_in_sequence_shares_its_buffers(kernel, device):
    operand = Array("float16", 84 * 64, -3, 3)
    compiled = check(kernel, {"a": operand, "b": operand, "out": Array("float32", 4096)}, 1, device)
    assert compiled.metadata.shared <= 64 * 1024


@tegula.jit
def mask_from_earlier_loads(x, out):
    i = tl.arange(0, 16)
    total = tl.zeros((16,), tl.float32)
    for step in tl.range(4, num_stages=2, loop_unroll_factor=1):
        total += tl.load(x + step * 16 + i, mask=tl.sum(total, 0) < 100.0, other=0.0)
    tl.store(out + i, total)


@tegula.jit
def address_from_earlier_loads(x, out):
    i = tl.arange(0, 16)
    total = tl.zeros((16,), tl.float32)
    for _ in tl.range(4, num_stages=2, loop_unroll_factor=1):
        tile = tl.load(x + i)
        total += tile
        if tl.sum(tile, 0) > 0.0:
            x += 16
    tl.store(out + i, total)


@pytest.mark.parametrize("kernel", [mask_from_earlier_loads, address_from_earlier_loads])
def test_a_load_that_depends_on_itself_is_not_pipelined(kernel, device, decided):
    compiled = check(
        kernel, {"x": Array("float32", 64, 0, 9), "out": Array("float32", 16)}, 1, device
    )
    assert decided(compiled, "not-pipelined")
    assert not decided(compiled, "pipelined")
    assert not decided(compiled, "register-prefetch")


@tegula.jit
def recurrence_with_hints(x, y, out, n):
    i = tl.arange(0, 64)
    state = tl.zeros((64, 64), tl.float32)
    for step in tl.range(n, num_stages=2):
        row = tl.load(x + step * 64 + i, eviction_policy="evict_last")
        column = tl.load(y + step * 64 + i, eviction_policy="evict_first")
        state += row[None, :] * column[:, None]
        tl.store(out + step * 64 + i, tl.sum(state, 1), eviction_policy="evict_first")


def test_a_pipelined_load_has_no_eviction_hint(device):
    """With one, ptxas made an illegal instruction."""
    operand = Array("float32", 5 * 64, -3, 3)
    arguments = {"x": operand, "y": operand, "out": Array("float32", 5 * 64), "n": 5}
    ptx = check(recurrence_with_hints, arguments, 1, device).asm["ptx"]
    copies = [line for line in ptx.splitlines() if "cp.async.cg" in line]
    assert copies
    assert not any("cache_hint" in line for line in copies)
