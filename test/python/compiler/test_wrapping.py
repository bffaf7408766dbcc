"""Integers wrap on the way to an address, and the kernels in which none does lose nothing."""

import re

import pytest
import torch

import tegula
import tegula.language as tl

INT_MAX = 2**31 - 1


def wrapped(number):
    return (number + 2**31) % 2**32 - 2**31


@tegula.jit
def sum_wrapped_columns(x_ptr, out_ptr, rows, n, dividend, divisor, BLOCK: tl.constexpr):
    columns = (dividend // divisor * BLOCK + tl.arange(0, BLOCK)) % n
    total = tl.zeros([BLOCK], tl.float32)
    for row in range(1, rows):
        total += tl.load(x_ptr + row * n + columns)
    tl.store(out_ptr + tl.arange(0, BLOCK), total)


@pytest.mark.parametrize("divisor", [3, -3])
def test_both_signs_give_the_truncated_remainder(device, divisor):
    x = torch.arange(4 * 64.0, device=device)
    out = torch.empty(512, device=device)
    kernel = sum_wrapped_columns[(1,)](x, out, 4, 64, -6, divisor, 512)

    columns = torch.fmod(-6 // divisor * 512 + torch.arange(512, device=device), 64)
    assert torch.equal(out, sum(x[row * 64 + columns] for row in range(1, 4)))
    assert re.search(r"cp\.async\.cg.*, 16", kernel.asm["ptx"])


@tegula.jit
def hashed(table, out, seed, N: tl.constexpr):
    i = tl.arange(0, 512)
    key = (seed + tl.program_id(0)) * 1103515248
    tl.store(out + tl.program_id(0) * 512 + i, tl.load(table + N + (key + i) % N))


@pytest.mark.parametrize("seed, programs", [(0, 2), (2, 1), (0, 4)])
def test_a_dividend_that_wraps_is_negative(device, seed, programs):
    table, out = torch.arange(128.0, device=device), torch.empty(programs, 512, device=device)
    hashed[(programs,)](table, out, seed, 64)
    keys = wrapped((seed + torch.arange(programs, device=device)) * 1103515248)
    assert torch.equal(out, 64.0 + (keys[:, None] + torch.arange(512, device=device)).fmod(64))


@tegula.jit
def tile_vector(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i % n))


def test_the_common_remainder_has_vectors_and_one_version():
    ptx = tile_vector.warmup(tl.float32, tl.float32, 64, 512, target="sm_80").asm["ptx"]
    loads = re.findall(r"ld\.global\S*", ptx)
    assert len(loads) == 1 and "v4" in loads[0]


@tegula.jit
def read_far(x, out, far, start, starts):
    i = tl.arange(0, 1024)
    if starts is not None:
        start = tl.load(starts)
    offsets = start + 100 + i
    tl.store(out + i, tl.load(x + far + offsets, offsets < 0, -1))


@pytest.mark.parametrize("loaded", [False, True])
def test_an_offset_wraps_between_the_elements_of_a_thread(device, loaded):
    x, out = torch.arange(1024.0, device=device), torch.empty(1024, device=device)
    start = INT_MAX - 400
    starts = torch.tensor([start], dtype=torch.int32, device=device) if loaded else None
    read_far[(1,)](x, out, 2**31, start, starts)
    assert out.tolist() == [-1] * 301 + list(range(723))


@tegula.jit
def multiply_far(a, b, out, far, start, starts, a_row, rows, steps):
    i, k = tl.arange(0, 64), tl.arange(0, 32)
    if starts is not None:
        start = tl.load(starts)
    acc = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        at = step * 32 + k
        offsets = start * 32 + i[:, None] * a_row + at[None, :]
        left = tl.load(a + far + offsets, i[:, None] < rows, 0.0)
        acc = tl.dot(left, tl.load(b + at[:, None] * 64 + i[None, :]), acc)
    tl.store(out + i[:, None] * 64 + i[None, :], acc)


@pytest.mark.parametrize(
    "start, loaded, a_row, rows",
    [(2**26, False, 96, 64), (2**26, True, 96, 64), (0, False, 2**39, 1), (0, False, 2**30, 1)],
    ids=["wraps", "loaded start wraps", "stride beyond TMA", "masked rows wrap"],
)
def test_blocks_that_tma_would_miss(device, start, loaded, a_row, rows):
    a = torch.randint(1, 4, (64, 96), device=device).half()
    b = torch.randint(1, 4, (96, 64), device=device).half()
    starts = torch.tensor([start], dtype=torch.int32, device=device) if loaded else None
    out, want = torch.zeros(2, 64, 64, device=device)
    multiply_far[(1,)](a, b, out, -wrapped(start * 32), start, starts, a_row, rows, 3)
    want[:rows] = a[:rows].float() @ b.float()
    assert torch.equal(out, want)


@tegula.jit
def copy_described(x, out, far, left, right):
    base = x + far + left * right
    block = tl.make_tensor_descriptor(base, [16, 32], [32, 1], [16, 32]).load([0, 0])
    tl.store(out + tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)[None, :], block)


def test_the_base_of_a_descriptor_wraps(device):
    x, out = torch.rand(16, 32, device=device), torch.empty(16, 32, device=device)
    copy_described[(1,)](x, out, 2**31, 2**16, 2**15)
    assert torch.equal(out, x)


@tegula.jit(do_not_specialize=["start", "end", "step"])
def record_trips(x, out, start, end, step, FACTOR: tl.constexpr):
    i, count = tl.arange(0, 128), 0
    for index in tl.range(start, end, step, num_stages=3, loop_unroll_factor=FACTOR):
        tl.store(out + count * 128 + i, tl.load(x + count * 128 + i) + index)
        count += 1


@pytest.mark.parametrize("factor", [1, 2, 3])
@pytest.mark.parametrize("bits", [32, 64])
def test_unrolled_and_pipelined_loops_keep_their_trips(device, bits, factor):
    most = 2 ** (bits - 1) - 1
    x = torch.zeros(8, 128, dtype=torch.int64, device=device)
    for bounds in [
        (0, most, (most + 1) // 2),
        (most - 20, most, 3),
        (-most - 1, most, most),
        (-most - 1, most, most // 3),
        (most, -most - 1, 5),
        (-most - 1, -most, 7),
        (most - 2, -most + 2, -(most // 2)),
    ]:
        out = torch.full_like(x, 77)
        record_trips[(1,)](x, out, *bounds, factor)
        assert out[:, 5].tolist() == [*range(*bounds), *[77] * 8][:8], bounds


@tegula.jit
def remainder_of_a_sum(x, out, trips):
    i = tl.arange(0, 64)
    total = tl.zeros([64], tl.int32)
    for _ in range(trips):
        total += tl.load(x + i)
    tl.store(out + i, total % 13)


def test_what_a_loop_carries_may_be_negative(device):
    x = torch.arange(-32, 32, dtype=torch.int32, device=device)
    remainder_of_a_sum[(1,)](x, out := torch.empty_like(x), 3)
    assert torch.equal(out, (3 * x).fmod(13))


@tegula.jit
def record_indices(out, START: tl.constexpr, END: tl.constexpr, STEP: tl.constexpr):
    for index in range(START, END, STEP):
        tl.store(out, index)
        out += 1


@pytest.mark.parametrize("bits", [32, 64])
def test_constant_bounds_may_be_further_apart_than_their_type_holds(device, bits):
    limit = 2 ** (bits - 1)
    for bounds in [(-limit, 1, limit // 4 * 3), (limit - 1, 9 - limit, -limit // 2)]:
        out = torch.zeros(6, dtype=torch.int64, device=device)
        record_indices[(1,)](out, *bounds)
        assert out.tolist() == [*range(*bounds), 0, 0, 0, 0, 0, 0][:6]
